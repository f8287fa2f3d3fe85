# @package _global_
defaults:
  - override /truth: displacement

vary: [[chi.value, -200, 300]]
