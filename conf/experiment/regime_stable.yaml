# @package _global_
# Fig 19: a flow regime.
defaults:
  - override /ensemble: paper
  - override /chi: "-100"
  - override /initial_state: jump
