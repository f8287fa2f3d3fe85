# @package _global_
# Section 4.2.
defaults:
  - override /ensemble: paper
  - override /chi: "120"
  - override /initial_state: c0_08_02
