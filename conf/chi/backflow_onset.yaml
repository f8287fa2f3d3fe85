# The rear shock is stationary at this value, and moves backwards above it.
value: 117.77
