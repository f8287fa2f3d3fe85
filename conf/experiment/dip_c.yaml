# @package _global_
# Figs 12 and 13: a convex dip, with data set C.
defaults:
  - override /ensemble: paper
  - override /chi: "-200"
  - override /observations: no_rates
