seed: 0
plots: false
field:
  name: settling
  from_zero: true
  sign: -1
  slows: true
  settles: true
  walls: true
  core: false
  laws:
  - vesilind
  - richardson_zaki
  quantities:
  - settling_velocity
  - max_flux
  - compression_from
law: free
prior:
  fixed: []
  monotone: false
  concave: false
  convex: false
  name: adaptive
  nodes: 49
  modes: 20
  degree: null
  breadth: 1.4
  speed: null
initial_state:
  levels: null
  edges: null
boundary:
  left: auto
  right: auto
solver:
  name: auto
method:
  name: smc
  moves: 3
ensemble:
  size: 16
  steps: 16
  ratio: 0.35
file: /data/settling/kept_input/curves.csv
positions: null
missing: []
measures: null
level: null
columns:
  t: null
  x: null
  c: null
  sigma: null
  run: null
  flow: null
  speed: null
  injected: null
  rate: null
  fraction: null
  produced: null
  pressure_drop: null
table:
  sheet: null
  decimal: null
  dates: null
  clock: null
  timezone: null
  repeats: null
  only: null
diffusion: auto
source_term: auto
domain: null
c_range: null
start: null
train_until: null
observations:
  width: null
noise:
  sigma: null
  model_error: true
