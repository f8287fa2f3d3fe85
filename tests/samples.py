"""Simulated measurements in physical units, and the fluxes that generate them."""

import numpy as np

from fluxid_cli import solve

# Overrides that trade accuracy for speed.
QUICK_FIT = ["ensemble.size=120", "method.moves=15", "plots=false"]
QUICK_RUN = "ensemble=smoke plots=false"

COLUMN_LEVELS = np.array([5, 3.5, 1.5, 0])  # initial concentrations, in g/L
COLUMN_EDGES = [0.8, 1.0, 1.2]  # positions of the jumps between them, in m
# Overrides that give `fit` the column's true domain, initial and boundary conditions.
COLUMN_SETUP = [
    "domain=[0,2]",
    "c_range=[0,5]",
    "boundary=open",
    f"initial_state.levels={COLUMN_LEVELS.tolist()}",
    f"initial_state.edges={COLUMN_EDGES}",
]


def compute_column_flux(c):
    """Return the column's true flux, in (g/L) m/s, at the concentration `c`, in g/L."""
    return 5e-4 * c * (1 - c / 6)


def simulate_column(seed=0, levels=COLUMN_LEVELS, noise_std=0.08, time_count=30):
    """Simulate 8 sensors in the column, sampled `time_count` times over 900 s.

    Args:
        seed: Seed of the measurement noise.
        levels: Initial concentrations between `COLUMN_EDGES`, in g/L.
        noise_std: Standard deviation of the measurement noise, in g/L.
        time_count: Number of readings per sensor.

    Returns:
        t in s, x in m and c in g/L, each of shape (8 * time_count,), sorted by time.
    """
    nodes = np.linspace(0, 5, 401)
    positions = 0.65 + 0.11 * np.arange(8)
    times = np.arange(1, time_count + 1) * 900 / time_count
    c0 = levels[np.searchsorted(COLUMN_EDGES, (np.arange(200) + 0.5) / 100)]
    c = solve(nodes, [compute_column_flux(nodes)], c0, 0.01, times, positions, "exact")[0].ravel()
    c += noise_std * np.random.default_rng(seed).standard_normal(c.size)
    return times.repeat(8), np.tile(positions.round(2), times.size), c.round(4)


def compute_road_flux(c):
    """Return the road's true flux, in m/s, at the normalized density `c`."""
    return -5 * c - 2.5 * (c - 0.75) ** 2


def simulate_road(seed=0):
    """Simulate 6 detectors on a congested road, where waves travel upstream at 4 to 6 m/s.

    Returns:
        t in s, x in m and the normalized density c, each of shape (360,), sorted by time.
    """
    nodes = np.linspace(0, 1, 201)
    times = np.arange(0, 300, 5.0)
    positions = 2000 + 60.0 * np.arange(6)
    x = np.arange(5000) + 0.5
    c0 = 0.75 + 0.12 * np.sin(x / 70) + 0.08 * np.sin(x / 41)
    c = solve(nodes, [compute_road_flux(nodes)], c0, 1.0, times, positions, "exact")[0].ravel()
    c += 0.005 * np.random.default_rng(seed).standard_normal(c.size)
    return times.repeat(6), np.tile(positions, times.size), c


def write_csv(path, header, *columns):
    """Write `columns` to a CSV file whose first line is `header`."""
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")
