# fluxid run: simulate noisy data from a known flux, identify the flux, and score it.
defaults:
  - twin
  - chi: "200"
  - truth: displacement
  - initial_state: c0_06_03
  - boundary: open
  - observations: full
  - noise: 3pct
  - prior: gaussian
  - solver: rusanov
  - method: esmda
  - ensemble: default
  - _self_
  - experiment: null
