# @package _global_
# Figs 2, 3 and 5: a single jump, with no intermediate states.
defaults:
  - override /ensemble: paper
  - override /chi: "120"
  - override /initial_state: jump
