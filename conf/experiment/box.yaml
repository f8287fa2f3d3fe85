# @package _global_
# Fig 14: shocks make the middle of the range of c unidentifiable. The paper does not fit this case.
defaults:
  - override /truth: corey
  - override /initial_state: box
  - override /observations: sensors_only
  - override /prior: adaptive
  - override /solver: exact
  - override /method: smc

domain: [-1, 3]
initial_state:
  edges: [0, 1]
train_until: 0.5
observations:
  sensors: [0.25, 0.5, 1.25, 1.5]
  interval: 0.025
  horizon: 1
