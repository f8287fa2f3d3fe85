# @package _global_
# Fig 9.
defaults:
  - override /ensemble: paper
  - override /chi: "200"
  - override /initial_state: c0_07_04
