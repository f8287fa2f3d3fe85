# Keys that every command has.
seed: 0
plots: true  # false; or pdf or svg, in addition to PNG

# Empty means a new timestamped directory under outputs/.
hydra:
  run:
    dir: ""
  sweep:
    dir: ""
