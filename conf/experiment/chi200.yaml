# @package _global_
# Fig 8.
defaults:
  - override /ensemble: paper
  - override /chi: "200"
