# The displacement flux. Its parameter χ is set by the group `chi`.
law: displacement
viscosity_ratio: 1  # M
