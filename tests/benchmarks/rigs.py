"""Simulated rigs with the non-ideal effects of real ones, from an independent solver.

Each has 11 sensors on [0, 1], read 41 times up to t = 1, and a time-varying inlet. The names in
`FLUX_FAMILIES` and `RIG_TYPES` seed the random draws, so changing one changes the data.
"""

from typing import NamedTuple

import numba
import numpy as np

INVISCID_CELL_COUNT = 1600
VISCOUS_CELL_COUNT = 400
OPEN_BOUNDARY = -9.0  # a sentinel in place of a boundary value
NOISE_STD = 0.015
LOW_NOISE_STD = 0.001
SENSOR_ERROR_STDS = [[0.015], [0.02], [0.008]]  # of the offset, the gain and the position
NODES = np.linspace(-0.5, 1.5, 4001)  # the values of c at which f and D are tabulated
CLIPPED_NODES = NODES.clip(0, 1)

# Each maps `NODES` and two uniform variates u to a flux with wave speeds of up to about 1.
FLUX_FAMILIES = {
    "convex": lambda c, u: (0.15 + 0.3 * u[0]) * c + (0.25 + 0.3 * u[1]) * c**2,
    "traffic": lambda c, u: (0.7 + 0.5 * u[0]) * c * (1 - c / (0.9 + 0.5 * u[1])),
    "s_shaped": lambda c, u: (
        0.5 * CLIPPED_NODES**2 / (CLIPPED_NODES**2 + (0.4 + 1.2 * u[0]) * (1 - CLIPPED_NODES) ** 2)
        + 0.1 * u[1] * c
    ),
    "sorbing": lambda c, u: 0.2 * c + (0.6 + 0.4 * u[0]) * c / (1 + (0.5 + u[1]) * abs(c)),
    "settling": lambda c, u: -(0.9 + 0.4 * u[0]) * c * np.exp(-(0.8 + 1.2 * u[1]) * CLIPPED_NODES),
    "kinked": lambda c, u: np.minimum((0.6 + 0.4 * u[0]) * c, 0.1 + 0.2 * u[1] + 0.25 * c),
    "hindered": lambda c, u: (
        -(0.9 + 0.3 * u[0]) * c * (1 - 0.45 * CLIPPED_NODES) ** (2.5 + 2 * u[1]) - 0.1 * c
    ),
    "wavy": lambda c, u: 0.6 * c + (0.03 + 0.03 * u[0]) * np.sin(7 * c + 6.3 * u[1]),
}
# The effects that each type of rig has.
RIG_TYPES = {
    "none": (),
    "hidden jump": ("jump",),
    "constant D": ("constant_diffusion",),
    "humped D": ("humped_diffusion",),
    "sensor errors": ("sensor_errors",),
    "low noise": ("low_noise",),
    "local source": ("source",),
    "several": ("jump", "constant_diffusion", "sensor_errors", "source"),
}
# Outside the fitted model: the flux varies along x by about 9%.
MISSPECIFIED_RIG_TYPES = {"uneven": ("varying_flux", "constant_diffusion", "low_noise")}
# The true conditions of `simulate_stated_rig`.
STATED_OVERRIDES = [
    "domain=[0,1]",
    "c_range=[0,1]",
    "boundary=open",
    "initial_state.levels=[1,0.75,0.5,0.25,0]",
    "initial_state.edges=[0.41,0.47,0.53,0.59]",
]


class Rig(NamedTuple):
    readings: np.ndarray  # rows of t, x and c
    flux: np.ndarray  # on NODES
    diffusion: np.ndarray  # on NODES


@numba.njit(cache=True, fastmath=True)
def _integrate_profiles(c, flux, diffusion, source, boundaries, times, flux_factors):
    """Solve on [0, 1] by minmod reconstruction, local Lax–Friedrichs fluxes and Heun's method.

    Args:
        c: The initial cell averages, shape (cells,).
        flux: f on `NODES`.
        diffusion: D on `NODES`.
        source: s in each cell.
        boundaries: c at each boundary at evenly spaced times from 0 to the last of `times`, or
            `OPEN_BOUNDARY`; shape (2, samples).
        times: The output times.
        flux_factors: The multiplier of f at each face, shape (cells + 1,).

    Returns:
        The cell averages, shape (times, cells).
    """
    cell_count = c.size
    dc = NODES[1] - NODES[0]
    dx = 1 / cell_count
    wave_speeds = np.abs(flux[1:] - flux[:-1]) / dc
    potential = np.cumsum(diffusion) * dc - diffusion * dc / 2

    def interpolate_table(table, value):
        position = (value - NODES[0]) / dc
        index = int(position)
        return table[index] + (position % 1) * (table[index + 1] - table[index])

    def compute_minmod(a, b):
        return max(0.0, min(a, b)) + min(0.0, max(a, b))

    def compute_time_derivative(c, t):
        position = min(t / times[-1], 1 - 1e-9) * (boundaries.shape[1] - 1)
        index = int(position)
        weight = position % 1
        boundary_c = boundaries[:, index] * (1 - weight) + boundaries[:, index + 1] * weight
        padded = np.empty(cell_count + 4)
        padded[2:-2] = c
        padded[:2] = c[0] if boundaries[0, 0] == OPEN_BOUNDARY else boundary_c[0]
        padded[-2:] = c[-1] if boundaries[1, 0] == OPEN_BOUNDARY else boundary_c[1]
        face_flows = np.empty(cell_count + 1)
        for j in range(cell_count + 1):
            left_cell, right_cell = padded[j + 1], padded[j + 2]
            jump = right_cell - left_cell
            left = left_cell + compute_minmod(left_cell - padded[j], jump) / 2
            right = right_cell - compute_minmod(jump, padded[j + 3] - right_cell) / 2
            speed = max(
                interpolate_table(wave_speeds, left),
                interpolate_table(wave_speeds, right),
                interpolate_table(wave_speeds, (left + right) / 2),
            )
            flux_sum = interpolate_table(flux, left) + interpolate_table(flux, right)
            face_flows[j] = (flux_sum - speed * (right - left)) / 2 * flux_factors[j]
            left_potential = interpolate_table(potential, left_cell)
            gradient = (interpolate_table(potential, right_cell) - left_potential) / dx
            # A boundary value is half a cell from the nearest cell centre.
            face_flows[j] -= gradient * (2 if j in (0, cell_count) else 1)
        return source - (face_flows[1:] - face_flows[:-1]) / dx

    profiles = np.empty((times.size, cell_count))
    max_dt = 0.6 / (flux_factors.max() * wave_speeds.max() / dx + 2.5 * diffusion.max() / dx**2)
    t = 0.0
    for i in range(times.size):
        step_count = int(np.ceil((times[i] - t) / max_dt))
        dt = (times[i] - t) / max(step_count, 1)
        for k in range(step_count):
            predictor = c + dt * compute_time_derivative(c, t + k * dt)
            c = (c + predictor + dt * compute_time_derivative(predictor, t + (k + 1) * dt)) / 2
        profiles[i] = c
        t = times[i]
    return profiles


def simulate_profiles(
    initial_profile, flux, diffusion, source, boundaries, times, flux_factor=np.ones_like
):
    """Return the cell centres and c at `times`, on a grid that is finer if D is zero.

    `initial_profile`, `source` and `flux_factor` are functions of x. The other arguments are those
    of `_integrate_profiles`.
    """
    cell_count = INVISCID_CELL_COUNT if diffusion.max() == 0 else VISCOUS_CELL_COUNT
    x = (np.arange(cell_count) + 0.5) / cell_count
    flux_factors = flux_factor(np.linspace(0, 1, cell_count + 1))
    return x, _integrate_profiles(
        initial_profile(x), flux, diffusion, source(x), boundaries, times, flux_factors
    )


def simulate_rig(flux_family, rig_type, seed):
    """Simulate a rig whose initial and boundary conditions a fit must take from the readings."""
    rng = np.random.default_rng([seed, *f"{flux_family} {rig_type}".encode()])
    effects = (RIG_TYPES | MISSPECIFIED_RIG_TYPES)[rig_type]
    flux = FLUX_FAMILIES[flux_family](NODES, rng.random(2))
    flows_left = flux[3000] < flux[1000] - 0.1  # f(1) against f(0)
    inlet_side = 1 if flows_left else 0  # both its x and its row in `boundaries`

    initial_profile, boundaries = _draw_conditions(rng, effects, inlet_side)
    diffusion = _draw_diffusion(rng, effects)
    source = _draw_source(rng, effects)
    flux_factor = _draw_flux_factor(rng) if "varying_flux" in effects else np.ones_like
    times = np.linspace(0, 1, 41)
    x, profiles = simulate_profiles(
        initial_profile, flux, diffusion, source, boundaries, times, flux_factor
    )
    if diffusion.max():  # c is then continuous up to the inlet
        index = x.size if flows_left else 0
        x = np.insert(x, index, inlet_side)
        profiles = np.insert(profiles, index, boundaries[inlet_side, ::50], axis=1)

    sensors = np.linspace(0, 1, 11)
    sensor_errors = rng.normal(0, SENSOR_ERROR_STDS, (3, sensors.size))
    if "sensor_errors" not in effects:
        sensor_errors[:] = 0
    offsets, gain_errors, shifts = sensor_errors
    c = np.array([np.interp(sensors + shifts, x, profile) for profile in profiles])
    noise_std = LOW_NOISE_STD if "low_noise" in effects else NOISE_STD
    c = c * (1 + gain_errors) + offsets + rng.normal(0, noise_std, c.shape)
    return Rig(_build_rows(times, sensors, c), flux, diffusion)


def simulate_stated_rig(flux_family, diffusivity, seed):
    """Simulate the conditions of `STATED_OVERRIDES`, with 10 sensors and noise of 0.01."""
    rng = np.random.default_rng([seed, *f"{flux_family} {diffusivity}".encode()])
    flux = FLUX_FAMILIES[flux_family](NODES, rng.random(2))
    diffusion = np.full(NODES.size, float(diffusivity))
    times = np.linspace(0.005, 0.2, 40)
    sensors = np.linspace(0.32, 0.68, 10)

    def compute_initial_profile(x):
        return 1 - np.searchsorted([0.41, 0.47, 0.53, 0.59], x) / 4

    boundaries = np.full((2, 2), OPEN_BOUNDARY)
    x, profiles = simulate_profiles(
        compute_initial_profile, flux, diffusion, np.zeros_like, boundaries, times
    )
    c = np.array([np.interp(sensors, x, profile) for profile in profiles])
    c += rng.normal(0, 0.01, c.shape)
    return Rig(_build_rows(times, sensors, c), flux, diffusion)


def _draw_conditions(rng, effects, inlet_side):
    """Return the initial profile as a function of x, and the boundary values at 2001 times."""
    inlet_signal = _draw_sine_sum(rng, amplitudes=[0.3, 0.1])
    smooth_profile = _draw_sine_sum(rng, amplitudes=[0.3])
    jump_distance = rng.uniform(0.25, 0.75)
    jump_states = rng.permutation([0.15, 0.85]) + rng.normal(0, 0.03, 2)

    def compute_initial_profile(x):
        distance = abs(x - inlet_side)
        if "jump" in effects:
            return np.where(distance < jump_distance, *jump_states)
        return smooth_profile(0.6 * distance)

    # The inlet starts at the initial value, and relaxes to its signal.
    t = np.linspace(0, 1, 2001)
    mismatch = compute_initial_profile(np.array([float(inlet_side)])) - inlet_signal(t[:1])
    boundaries = np.full((2, t.size), OPEN_BOUNDARY)
    boundaries[inlet_side] = (inlet_signal(t) + mismatch * np.exp(-t / 0.1)).clip(0.02, 0.98)
    return compute_initial_profile, boundaries


def _draw_sine_sum(rng, amplitudes):
    frequencies = rng.uniform(3, 14, (len(amplitudes), 1))
    phases = rng.uniform(0, 7, (len(amplitudes), 1))
    return lambda s: 0.5 + np.array(amplitudes) @ np.sin(frequencies * s + phases)


def _draw_diffusion(rng, effects):
    diffusivity = rng.choice([0.002, 0.005, 0.01, 0.02])
    if "humped_diffusion" in effects:
        return rng.uniform(0.01, 0.03) * 4 * CLIPPED_NODES * (1 - CLIPPED_NODES)
    return np.full(NODES.size, diffusivity if "constant_diffusion" in effects else 0.0)


def _draw_source(rng, effects):
    centre = rng.uniform(0.3, 0.7)
    amplitude = rng.choice([-1, 1]) * rng.uniform(0.3, 0.7)
    if "source" not in effects:
        return np.zeros_like
    return lambda x: amplitude * np.exp(-(((x - centre) / 0.05) ** 2))


def _draw_flux_factor(rng):
    wavenumbers = np.array([[7], [13], [23]])
    phases = rng.uniform(0, 7, (3, 1))
    return lambda x: 1 + 0.07 * np.sin(wavenumbers * x + phases).sum(axis=0)


def _build_rows(times, sensors, c):
    return np.column_stack([times.repeat(sensors.size), np.tile(sensors, times.size), c.ravel()])
