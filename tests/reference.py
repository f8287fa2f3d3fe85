"""Reference implementations and closed forms against which the optimised code is tested."""

import numpy as np

from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.prior import ParameterBlock, Prior

# A test problem on 0 <= x <= 10, with a decreasing initial condition.
NODES = -0.1 + (np.arange(52) + 0.5) * 1.2 / 52
INITIAL_VALUES = np.array([1, 0.6, 0.3, 0])
BREAKPOINTS = np.array([4.5, 5, 5.5])
SENSORS = np.array([4.25, 4.75, 5.25, 5.75])
TIMES = np.arange(1, 21) / 20


def build_nonconvex_fluxes(member_count, seed=0, nodes=NODES, amplitude=0.15):
    """Return random fluxes with wave speeds of both signs, shape (member_count, nodes)."""
    modes = np.arange(1, 6)
    weights = np.random.default_rng(seed).standard_normal((member_count, modes.size)) / modes
    return 0.4 * nodes + amplitude * weights @ np.sin(np.pi * modes[:, None] * nodes)


def build_piecewise_cells(
    cell_count=1000, values=INITIAL_VALUES, breakpoints=BREAKPOINTS, length=10
):
    """Return a piecewise constant function at the centres of `cell_count` cells."""
    centres = (np.arange(cell_count) + 0.5) * length / cell_count
    return values[np.searchsorted(breakpoints, centres)]


def solve_rusanov_numpy(nodes, flux, c0, dx, times):
    """Return the Rusanov solution for one flux with open boundaries, shape (times, cells)."""
    courant_number = 0.75
    slopes = np.diff(flux) / np.diff(nodes)
    max_speed = np.abs(slopes[(nodes[1:] > c0.min()) & (nodes[:-1] < c0.max())]).max()
    c = c0.astype(float)
    profiles = []
    for interval in np.diff(times, prepend=0):
        step_count = int(np.ceil(interval * max_speed / (courant_number * dx)))
        for _ in range(step_count):
            f = np.interp(c, nodes, flux)
            face_fluxes = (f[1:] + f[:-1] - max_speed * np.diff(c)) / 2
            c[1:-1] -= interval / step_count / dx * np.diff(face_fluxes)
            c[[0, -1]] = c[[1, -2]]
        profiles.append(c.copy())
    return np.array(profiles)


def solve_hopf(nodes, flux, values, breakpoints, x, t):
    """Return the entropy solution for decreasing piecewise constant data, by Hopf's formula."""
    states = np.union1d(values, nodes[(nodes > values.min()) & (nodes < values.max())])
    cumulative_mass = np.cumsum(values[:-1] * np.diff(breakpoints, prepend=0))
    conjugate = (np.outer(states, breakpoints) - cumulative_mass).min(axis=1)
    objective = np.outer(x, states) - conjugate - t * np.interp(states, nodes, flux)
    return states[objective.argmin(axis=1)]


def build_linear_posterior(parameter_count, observation_count, sigma=0.5):
    """Return the posterior of y = A θ + N(0, sigma² I) with θ ~ N(0, I), and the random A."""
    rng = np.random.default_rng(parameter_count * observation_count)
    matrix = rng.standard_normal((observation_count, parameter_count))
    true_theta = rng.standard_normal(parameter_count)
    observations = matrix @ true_theta + sigma * rng.standard_normal(observation_count)
    prior = Prior(ParameterBlock("x", (), parameter_count))
    likelihood = Likelihood(np.full(observation_count, sigma))
    return Posterior(prior, lambda theta: theta @ matrix.T, observations, likelihood), matrix


def compute_kalman_update(mean, covariance, matrix, posterior):
    """Return the mean and covariance of a Gaussian, conditioned on `posterior.observations`."""
    innovation = posterior.observations - matrix @ mean
    innovation_covariance = matrix @ covariance @ matrix.T + np.diag(posterior.likelihood.sigma**2)
    gain = np.linalg.solve(innovation_covariance, matrix @ covariance).T
    return mean + gain @ innovation, covariance - gain @ matrix @ covariance


def compute_gaussian_log_density(x, covariance):
    """Return log N(x; 0, covariance)."""
    _, log_determinant = np.linalg.slogdet(2 * np.pi * covariance)
    return -(x @ np.linalg.solve(covariance, x) + log_determinant) / 2
