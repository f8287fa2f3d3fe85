# @package _global_
defaults:
  - override /truth: triangular

vary: [[truth.peak, 0.2, 0.6]]
