# @package _global_
# Fig 19: a flow regime.
defaults:
  - override /ensemble: paper
  - override /chi: backflow_onset
  - override /initial_state: jump
