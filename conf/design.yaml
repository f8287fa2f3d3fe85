# fluxid design: propose the initial state and the sensor positions.
defaults:
  - run
  - _self_

source: null  # a finished run or fit, whose posterior is the starting point

design:
  sensors: 4
  sensor_range: null  # the allowed sensor positions; the whole domain by default
  sensor_gap: null    # the minimum distance between two sensors; 1% of their range by default
  states: 2           # the number of intermediate states
  edge_range: null    # the allowed positions of the initial state's edges; the whole domain by default
  edge_gap: null      # the minimum distance between two edges; 1% of their range by default
  ordered: false      # true makes the levels monotone between the two end states
  duration: null      # the duration of the baseline experiment by default
  fixed: []           # any of sensors, levels and edges, to exclude from the search
  focus: null         # the range of c to optimise for; the whole range by default
  candidates: 1200    # the number of layouts to evaluate
