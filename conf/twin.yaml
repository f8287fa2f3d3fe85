# Keys of a simulated experiment, shared by `run`, `calibrate` and `design`.
defaults:
  - inference
  - _self_

domain: [0, 10]
c_range: [0, 1]
train_until: 1       # later readings are held out and scored
truth_solver: same   # or exact: simulate the data by front tracking on a much finer flux table

diffusion: none      # the diffusion model to infer: none, auto, constant or free
source_term: none    # none or auto

truth:
  diffusion: 0       # D, or a list of its values across c_range
  source: 0          # s, or a list of its values across the domain

prior:
  speed: 1           # a typical wave speed; it scales the prior and the true flux laws

observations:
  sensors: [4.25, 4.75, 5.25, 5.75]
  width: 0           # each sensor averages over this length
  interval: 0.05
  horizon: 2
  sensor_weight: 1   # the paper's λ₁
  mixing_zone_margin: 0.025  # the paper's ε

noise:
  infer: false       # true infers sigma instead of treating it as known
  applies_to: data_vector  # as in the paper; or readings, as with real instruments
