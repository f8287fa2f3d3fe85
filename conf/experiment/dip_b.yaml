# @package _global_
# Figs 12 and 13: a convex dip, with data set B.
defaults:
  - override /ensemble: paper
  - override /chi: "-200"
  - override /observations: no_mixing_zone
