"""Simulated batch settling curves of compressible sludges, from an independent solver."""

import numba
import numpy as np

CELL_COUNT = 300
COURANT_NUMBER = 0.9
CONCENTRATIONS = np.linspace(0, 30, 3001)  # g/L
# The initial concentrations, as fractions of the concentration at which compression begins.
INITIAL_FRACTIONS = np.array([1.5, 2.5, 3.5, 4.5, 5.5]) / 6
TIMES = np.array([1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 18, 20, 25, 30, 35, 40, 50, 60.0])  # min


@numba.njit(cache=True, fastmath=True)
def _simulate_interface_heights(c0, flux, potential, times):
    """Return the interface height at `times` in a closed column of height 1 (Engquist-Osher).

    `flux` and `potential`, the integral of D over c, are tabulated on `CONCENTRATIONS`.
    """
    dc = CONCENTRATIONS[1]
    dx = 1 / CELL_COUNT
    decreasing_part = np.append(0, np.cumsum(np.minimum(flux[1:] - flux[:-1], 0)))
    # The flow across a face is `below` at the lower cell's c, plus `above` at the upper cell's.
    below = flux - decreasing_part + potential / dx
    above = decreasing_part - potential / dx
    max_dt = COURANT_NUMBER * dx * dc / np.max(below[1:] - below[:-1] - above[1:] + above[:-1])

    c = np.full(CELL_COUNT, c0)
    face_flows = np.zeros(CELL_COUNT + 1)
    heights = np.empty(times.size)
    t = 0.0
    for i in range(times.size):
        step_count = int((times[i] - t) / max_dt) + 1
        for _ in range(step_count):
            face_flows[:] = 0
            for j in range(CELL_COUNT):
                index = int(c[j] / dc)
                weight = c[j] / dc % 1
                face_flows[j + 1] += below[index] + weight * (below[index + 1] - below[index])
                face_flows[j] += above[index] + weight * (above[index + 1] - above[index])
            face_flows[0] = face_flows[-1] = 0
            c -= (times[i] - t) / step_count / dx * (face_flows[1:] - face_flows[:-1])
        # Replace the smeared interface by a sharp one that holds the same mass.
        top_cell = np.flatnonzero(c > c0 / 2)[-1] - 2
        heights[i] = (top_cell + c[top_cell:].sum() / c[top_cell - 1]) * dx
        t = times[i]
    return heights


def simulate_settling_curves(velocity, compression_onset, rng, noise_std=0.003):
    """Return rows of c0 (g/L), t (min) and interface height (m).

    Args:
        velocity: The hindered settling velocity on `CONCENTRATIONS`, in m/min.
        compression_onset: The concentration above which the sludge compresses, in g/L.
        rng: Draws the stiffness of the bed and the noise.
        noise_std: The standard deviation of a height, in m.
    """
    relative_excess = np.maximum(CONCENTRATIONS / compression_onset - 1, 0)
    stiffness = rng.uniform(0.7, 2) / (1 + rng.uniform(0, 2) * relative_excess)
    diffusion = np.where(compression_onset < CONCENTRATIONS, velocity * stiffness, 0)
    potential = np.cumsum(diffusion) * CONCENTRATIONS[1]
    flux = -CONCENTRATIONS * velocity

    initial_c = (compression_onset * INITIAL_FRACTIONS).round(1)
    heights = np.concatenate(
        [_simulate_interface_heights(c0, flux, potential, TIMES) for c0 in initial_c]
    )
    heights += noise_std * rng.standard_normal(heights.size)
    return np.column_stack([initial_c.repeat(TIMES.size), np.tile(TIMES, initial_c.size), heights])
