# @package _global_
# Figs 4 to 6: two intermediate states.
defaults:
  - override /ensemble: paper
  - override /chi: "120"
