# @package _global_
# Fig 11: fewer intermediate states.
defaults:
  - override /ensemble: paper
  - override /chi: "200"
  - override /initial_state: c0_05
