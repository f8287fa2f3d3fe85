# Keys that `run` and `fit` share.
defaults:
  - job
  - field: none
  - _self_

law: free  # or a named law, whose parameters are then fitted

# Constraints on the flux. They apply to every prior.
prior:
  fixed: []        # [[c, f], ...], where f is zero at the low end of the range of c
  monotone: false  # increasing, decreasing or false
  concave: false
  convex: false
