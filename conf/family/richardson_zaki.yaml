# @package _global_
defaults:
  - override /truth: richardson_zaki

vary: [[truth.exponent, 1, 8]]
