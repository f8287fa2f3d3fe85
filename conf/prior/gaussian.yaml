# The paper's prior: γ times a Gaussian process.
name: paper
kernel: gaussian
nodes: 52
sigma: 0.25
length: 20     # in node spacings
gamma: [0, 2]  # the bounds of γ's uniform prior; [1, 1] fixes γ
