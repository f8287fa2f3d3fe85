# @package _global_
# Data simulated on a finer flux table than the fitted model's, with noise on the readings only.
defaults:
  - override /observations: no_rates
  - override /prior: adaptive
  - override /solver: exact
  - override /method: smc

truth_solver: exact
observations:
  width: 0.02
noise:
  applies_to: readings
