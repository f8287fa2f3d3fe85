# @package _global_
# Fig 10: more intermediate states.
defaults:
  - override /ensemble: paper
  - override /chi: "200"
  - override /initial_state: c0_08_06_04_02
