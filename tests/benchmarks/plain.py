"""Untuned parallel Numba solvers, which are the baselines of docs/speed.md.

Run as a script, this module does the paper's 600 solves: the baseline process for whole commands.
The solvers take the arguments of `fluxid_cli.solve`, and return c with shape (members, times,
sensors).
"""

import numba
import numpy as np


@numba.njit(fastmath=True, cache=True)
def advance_rusanov(c, work, flux, flux_increments, first_node, spacing, max_speed, dt_over_dx):
    """Take one step in place. The rows of `work` hold the cell fluxes and the face fluxes."""
    for j in range(c.size):
        position = (c[j] - first_node) / spacing
        segment = max(0, min(flux_increments.size - 1, int(position)))
        work[0, j] = flux[segment] + flux_increments[segment] * (position - segment)
    for j in range(1, c.size):
        work[1, j] = (work[0, j - 1] + work[0, j] - max_speed * (c[j] - c[j - 1])) * 0.5
    for j in range(1, c.size - 1):
        c[j] += dt_over_dx * (work[1, j] - work[1, j + 1])
    c[0], c[-1] = c[1], c[-2]


@numba.njit(parallel=True, fastmath=True, cache=True)
def solve_baseline_rusanov(nodes, fluxes, c0, dx, times, sensors):
    """Solve by the paper's Rusanov scheme, at a Courant number of 0.75."""
    readings = np.empty((fluxes.shape[0], times.size, sensors.size))
    spacing = nodes[1] - nodes[0]
    x = dx * np.arange(c0.size) + dx / 2
    first_segment = np.searchsorted(nodes, c0.min(), side="right") - 1
    end_segment = np.searchsorted(nodes, c0.max())
    for member in numba.prange(fluxes.shape[0]):
        flux = fluxes[member]
        c = c0.copy()
        work = np.empty((2, c0.size))
        flux_increments = np.diff(flux)
        max_speed = np.max(np.abs(flux_increments[first_segment:end_segment])) / spacing
        for index in range(times.size):
            interval = times[index] - (times[index - 1] if index else 0.0)
            step_count = int(np.ceil(interval * max_speed / (0.75 * dx)))
            for _ in range(step_count):
                dt_over_dx = interval / step_count / dx
                advance_rusanov(
                    c, work, flux, flux_increments, nodes[0], spacing, max_speed, dt_over_dx
                )
            readings[member, index] = np.interp(sensors, x, c)
    return readings


@numba.njit(parallel=True, fastmath=True, cache=True)
def solve_baseline_viscous(nodes, fluxes, diffusion, c0, dx, times, sensors):
    """Solve by explicit central differences, which are second order where the grid resolves D."""
    readings = np.empty((len(fluxes), times.size, sensors.size))
    spacing = nodes[1] - nodes[0]
    x = dx * np.arange(c0.size) + dx / 2
    for member in numba.prange(len(fluxes)):
        flux = fluxes[member]
        c = c0.copy()
        work = np.empty((3, c0.size))  # the cell fluxes, the cell potentials and the face flows
        flux_increments = np.diff(flux)
        potential_increments = spacing * (diffusion[1:] + diffusion[:-1]) / 2
        potential = np.cumsum(potential_increments) - potential_increments
        max_speed = np.abs(flux_increments).max() / spacing
        max_dt = 0.9 / (max_speed / dx + 2 * diffusion.max() / dx**2)
        for index in range(times.size):
            interval = times[index] - (times[index - 1] if index else 0.0)
            step_count = int(np.ceil(interval / max_dt))
            for _ in range(step_count):
                for j in range(c.size):
                    position = (c[j] - nodes[0]) / spacing
                    segment = max(0, min(flux_increments.size - 1, int(position)))
                    weight = position - segment
                    work[0, j] = flux[segment] + flux_increments[segment] * weight
                    work[1, j] = potential[segment] + potential_increments[segment] * weight
                for j in range(1, c.size):
                    advective_flow = (work[0, j - 1] + work[0, j]) / 2
                    work[2, j] = advective_flow - (work[1, j] - work[1, j - 1]) / dx
                for j in range(1, c.size - 1):
                    c[j] += interval / step_count / dx * (work[2, j] - work[2, j + 1])
                c[0], c[-1] = c[1], c[-2]
            readings[member, index] = np.interp(sensors, x, c)
    return readings


def build_ensemble_case(member_count=100, cell_count=1000, is_smooth=False, seed=0):
    """Return the arguments of a solve, for fluxes scattered about the paper's at χ = 200.

    The initial condition is the paper's piecewise constant one or, if `is_smooth`, a sine wave,
    for which every cell changes in every step.
    """
    nodes = np.linspace(-0.1, 1.1, 105)[1::2]
    x = np.linspace(0, 10, 2 * cell_count + 1)[1::2]
    flux = 1.5 * nodes - nodes**3 / 2 + 200 / 48 * nodes**2 * (1 - nodes) ** 3 * (3 + nodes)
    coefficients = np.random.default_rng(seed).normal(0, 0.005, (member_count, 4))
    fluxes = flux + coefficients @ np.sin(np.arange(1, 5)[:, None] * np.pi * nodes)
    if is_smooth:
        c0 = 0.5 + 0.45 * np.sin(3 * x)
    else:
        c0 = np.select([x < 4.5, x < 5, x < 5.5], [1, 0.6, 0.3], 0.0)
    times = np.linspace(0.05, 1, 20)
    sensors = np.linspace(4.25, 5.75, 4)
    return nodes, fluxes, c0, 10 / cell_count, times, sensors


if __name__ == "__main__":
    for iteration in range(6):
        solve_baseline_rusanov(*build_ensemble_case(seed=iteration))
