# @package _global_
# Fig 15: a rougher prior.
defaults:
  - override /ensemble: paper
  - override /chi: "300"
  - override /prior: matern32

prior:
  gamma: [1, 1]
