# The viscous solver, or the exact one if the initial and boundary conditions are given in the
# config and the data show neither diffusion nor a source.
name: auto
