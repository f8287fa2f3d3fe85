# fluxid calibrate: repeat a run over many truths, and measure the coverage of the 90% bands.
defaults:
  - run
  - _self_
  - family: prior

trials: 200
vary: []  # [[key, low, high], ...]: each trial draws these keys uniformly
