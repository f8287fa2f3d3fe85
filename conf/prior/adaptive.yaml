# A Gaussian process whose amplitude and length scale are inferred.
name: adaptive
nodes: 49
modes: 20
degree: 1   # of the polynomial part; each degree above 1 adds a mode
breadth: 1  # multiplies the log standard deviation of each scale's hyperprior
