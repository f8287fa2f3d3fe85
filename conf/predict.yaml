# fluxid predict: forecast from a stored posterior. A null key keeps the source's value.
defaults:
  - job
  - initial_state: measured
  - boundary: unchanged
  - _self_

source: null
like: 0  # the zero-based index of the case's experiment to start from
start: null  # forecast from the state at this time; `last` is the time of the last reading
domain: null
rate: null      # for a core flood: a value, or {times: [...], values: [...]}
fraction: null  # the injected fluid's fraction of that rate

observations:
  sensors: null
  interval: null
  horizon: null  # the end time
