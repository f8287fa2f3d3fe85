"""Write the tutorial's simulated measurements: column.csv and dilute.csv.

Sludge settles in a closed column 1 m tall, with z upward.
"""

import numpy as np

from fluxid_cli import solve

MAX_CONCENTRATION = 12.0  # g/L
INITIAL_CONCENTRATIONS = {"column.csv": 3.0, "dilute.csv": 1.0}  # g/L
NOISE_STD = 0.3  # g/L

nodes = np.linspace(0, MAX_CONCENTRATION, 241)
flux = -1.2e-3 * nodes * (1 - nodes / MAX_CONCENTRATION) ** 3
times = np.arange(0, 1801, 60.0)
heights = np.linspace(0, 1, 21)
rng = np.random.default_rng(1)

for file_name, initial_c in INITIAL_CONCENTRATIONS.items():
    # The column is the middle metre of an open domain. The flux is zero in the packed sludge below
    # it and in the clear water above it, so these act as walls.
    c0 = np.repeat([MAX_CONCENTRATION, initial_c, 0.0], 100)
    sensors = 1 + heights.clip(0.002, 0.998)
    readings = solve(nodes, [flux], c0, 0.01, times, sensors, solver="exact").ravel()
    readings += rng.normal(0, NOISE_STD, readings.size)
    rows = np.column_stack([times.repeat(heights.size), np.tile(heights, times.size), readings])
    np.savetxt(file_name, rows, "%.4g", ",", header="t [s],z [m],c [g/L]", comments="")
