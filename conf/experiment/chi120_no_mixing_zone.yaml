# @package _global_
# Fig 7.
defaults:
  - override /ensemble: paper
  - override /chi: "120"
  - override /observations: no_mixing_zone
