# fluxid fit: identify the flux from measurements. A null key is derived from the data.
defaults:
  - inference
  - initial_state: measured
  - boundary: auto
  - prior: adaptive_broad
  - solver: auto
  - method: smc
  - ensemble: lean
  - _self_

file: null
positions: null  # the sensor positions, if the file does not give them
missing: []      # missing-value sentinels, in addition to the common ones
measures: null   # value, flow, passed, mean or front; null is value, unless the header says otherwise
level: null      # the c that marks a front; null is halfway across it

# Needed only if a file is ambiguous; the message then names the key.
# A column is a header, or a one-based index.
columns: {t: null, x: null, c: null, sigma: null, run: null, flow: null, speed: null,
          injected: null, rate: null, fraction: null, produced: null, pressure_drop: null}
table:
  sheet: null
  decimal: null   # '.' or ','
  dates: null     # day_first, month_first or year_first
  clock: null     # hh:mm or mm:ss, for elapsed times
  timezone: null  # of local dates, such as Europe/Berlin
  repeats: null   # keep: use every value that shares a time and position
  only: null      # {column: value}: read only the matching rows

diffusion: auto    # selected from the data; or none, constant, free
source_term: auto  # a steady source, selected from the data; or none

domain: null
c_range: null
start: null        # the time of the initial state
train_until: null  # later readings are held out and scored

prior:
  speed: null      # a typical wave speed

observations:
  width: null      # the length over which a sensor averages

noise:
  sigma: null      # the standard deviation of the sensor noise
  model_error: true  # also model outliers, sensor errors and correlated errors
