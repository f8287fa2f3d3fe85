# @package _global_
defaults:
  - override /truth: corey

vary: [[truth.exponent, 1.5, 4], [truth.viscosity_ratio, 0.3, 5]]
