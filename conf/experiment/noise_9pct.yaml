# @package _global_
# Fig 17: more noise.
defaults:
  - override /ensemble: paper
  - override /chi: "300"
  - override /noise: 9pct

prior:
  gamma: [1, 1]
