field: coreflood
core:
  length: 8 cm
  diameter: 4 cm
  porosity: 0.25
  permeability: 100 mD
viscosity:
  injected: 1 cP
  displaced: 5 cP
capillary_pressure: 1/pc.csv
experiments:
- file: 0/history.csv
  initial_state:
    levels:
    - 0.2
