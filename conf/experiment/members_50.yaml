# @package _global_
# Fig 16: a smaller ensemble.
defaults:
  - override /ensemble: paper
  - override /chi: "300"

prior:
  gamma: [1, 1]
ensemble:
  size: 50
