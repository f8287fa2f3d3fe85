# @package _global_
defaults:
  - override /truth: prior
