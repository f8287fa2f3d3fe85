# @package _global_
# Section 5 and Fig 16: the base case of that section's variations.
defaults:
  - override /ensemble: paper
  - override /chi: "300"

prior:
  gamma: [1, 1]
ensemble:
  size: 100
