# Buckley–Leverett with Corey exponents.
law: corey
exponent: 2
viscosity_ratio: 1
