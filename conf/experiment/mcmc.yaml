# @package _global_
# Fig 18: random-walk Metropolis.
defaults:
  - override /ensemble: paper
  - override /chi: "300"
  - override /method: mcmc

prior:
  gamma: [1, 1]
