# For smoke tests only: too small for usable results.
size: 40
steps: 6
ratio: 0.25
