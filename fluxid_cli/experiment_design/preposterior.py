"""Preposterior analysis of a layout: simulate noisy data from each flux sample, and fit them.

The flux that generated a data set is itself a draw from the posterior of those data, so a
Metropolis chain that starts from it needs no optimisation and is stationary from its first step.
The chains of all samples advance together, as one batch of solves.
"""

from typing import NamedTuple, Self

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.experiment_design.band_estimator import BAND_WIDTH_IN_STDS, BandEstimator
from fluxid_cli.experiment_design.flux_samples import FluxSamples, Simulator

_LINEARIZATION_ITERATIONS = 3  # for the proposal covariance; heuristic
# The fraction of a chain that is discarded as still correlated with the true flux; heuristic.
_DISCARDED_FRACTION = 0.25
# The proposal's std over the posterior's, times √dimension (Roberts, Gelman and Gilks 1997).
_PROPOSAL_SCALE = 2.4
_STEP_LENGTH_LOG_STD = 0.5  # of a random factor on each step; heuristic
_FAILED_SOLVE_PENALTY = 1e300  # replaces NaN, so that the proposal is rejected


class SimulatedFits(NamedTuple):
    """One fit per flux sample, in model units of f."""

    errors: Floats  # (samples,): the RMS error of the posterior mean
    widths: Floats  # (samples, grid): of the 90% band


class ErrorRatio(NamedTuple):
    """The geometric mean of the baseline's errors over a proposal's, with its 90% interval."""

    mean: float
    q05: float
    q95: float

    @classmethod
    def from_errors(cls, baseline_errors: Floats, proposed_errors: Floats) -> Self:
        """Compute the ratio from paired errors, with a normal interval for its logarithm."""
        log_ratios = np.log(baseline_errors / proposed_errors)
        half_width = BAND_WIDTH_IN_STDS / 2 * log_ratios.std(ddof=1) / np.sqrt(log_ratios.size)
        return cls(*np.exp(log_ratios.mean() + np.array([0, -half_width, half_width])).tolist())


def simulate_fits(
    samples: FluxSamples, simulate: Simulator, step_count: int, rng: np.random.Generator
) -> SimulatedFits:
    """Fit noisy data from each of `samples` by `step_count` random-walk Metropolis steps."""
    chains = _sample_chains(samples, simulate, step_count, rng)
    flux_errors = chains[:, int(_DISCARDED_FRACTION * step_count) :] @ samples.grid_modes
    squared_errors = flux_errors.mean(axis=1) ** 2 + samples.truncated_variance
    # The truth is another posterior draw, so a draw's mean squared error is twice the variance.
    variance = (flux_errors**2).mean(axis=1) / 2 + samples.truncated_variance
    return SimulatedFits(
        errors=np.sqrt(squared_errors.mean(axis=1)), widths=BAND_WIDTH_IN_STDS * np.sqrt(variance)
    )


def _sample_chains(
    samples: FluxSamples, simulate: Simulator, step_count: int, rng: np.random.Generator
) -> Floats:
    """Return the offsets δ of the latents from their true values z, (samples, steps, modes).

    The negative log posterior is (|simulate(z + δ) - data|² + |z + δ|²) / 2.
    """
    sample_count, mode_count = samples.latents.shape
    estimator = BandEstimator(samples, _LINEARIZATION_ITERATIONS, rng)
    covariance_factors = estimator.estimate_covariance_factors(simulate)
    proposal_factors = covariance_factors * _PROPOSAL_SCALE / np.sqrt(mode_count)
    noiseless = simulate(samples.tables[:, None])
    data = noiseless + rng.standard_normal(noiseless.shape)

    def compute_negative_log_posterior(offsets: Floats) -> Floats:
        misfit = ((simulate(samples.perturb_tables(offsets)) - data) ** 2).sum(axis=(1, 2))
        prior_term = ((offsets[:, 0] + samples.latents) ** 2).sum(axis=1)
        return np.nan_to_num(misfit + prior_term, nan=_FAILED_SOLVE_PENALTY) / 2

    chains = np.zeros((sample_count, step_count, mode_count))
    current = np.zeros((sample_count, 1, mode_count))
    current_cost = compute_negative_log_posterior(current)
    for step in range(step_count):
        step_lengths = np.exp(_STEP_LENGTH_LOG_STD * rng.standard_normal((sample_count, 1, 1)))
        proposed = current + step_lengths * rng.standard_normal(current.shape) @ proposal_factors
        proposed_cost = compute_negative_log_posterior(proposed)
        is_accepted = current_cost - proposed_cost > -rng.standard_exponential(sample_count)
        current[is_accepted] = proposed[is_accepted]
        current_cost[is_accepted] = proposed_cost[is_accepted]
        chains[:, step] = current[:, 0]
    return chains
