"""Convergence statistics of Markov chains: R̂ and the effective sample size."""

from typing import TypedDict

import numpy as np

from fluxid_cli.arrays import Floats

# SciPy has neither statistic, and ArviZ takes 2 s to import. The tests compare both with ArviZ.


class SamplerStatistics(TypedDict, total=False):
    """The statistics in `summary.json` under `diagnostics`. Each sampler reports a subset."""

    failed_members: int  # failed solves over all iterations
    log_evidence: float
    log_evidence_error: float  # half of the difference between the two chains' estimates
    r_hat: float
    acceptance_rate: float
    effective_sample_size: float
    last_stage_correlation: float  # of the particles before and after the last Metropolis run


def compute_effective_sample_size(chains: Floats) -> float:
    """Return the smallest effective sample size over the parameters.

    ESS = chains * steps / τ, where τ = 1 + 2 Σ_k ρ_k is the integrated autocorrelation time. The
    estimate of ρ follows Vehtari et al. (2021), without rank normalisation or chain splitting, so
    differences between the chains' means count as autocorrelation.

    Args:
        chains: Consecutive states, shape (chains, steps, parameters).
    """
    chain_count, step_count, _ = chains.shape
    if not np.ptp(chains, axis=1).any():  # no chain has moved
        return float(chain_count)
    means = chains.mean(axis=1, keepdims=True)
    spectrum = np.fft.rfft(chains - means, 2 * step_count, axis=1)
    lag_count = step_count // 2 * 2  # even, because the lags are summed in pairs
    lagged_products = np.fft.irfft(abs(spectrum) ** 2, axis=1)[:, :lag_count]
    autocovariance = lagged_products.mean(axis=0) / step_count

    within_variance = autocovariance[0] * step_count / (step_count - 1)
    between_variance = means.var(axis=(0, 1), ddof=min(chain_count - 1, 1))
    total_variance = autocovariance[0] + between_variance
    autocorrelation = 1 - (within_variance - autocovariance) / total_variance
    autocorrelation[0] = 1

    # Geyer's (1992) initial monotone sequence: pair sums, made non-increasing and non-negative.
    pair_sums = np.minimum.accumulate(autocorrelation[::2] + autocorrelation[1::2]).clip(0)
    autocorrelation_time = max(2 * pair_sums.sum(axis=0).max() - 1, 1)
    return float(chain_count * step_count / autocorrelation_time)


def compute_r_hat(chains: Floats) -> float:
    """Return the largest R̂ over the parameters (Gelman and Rubin 1992); near 1 if chains agree.

    R̂ = √(1 - 1/n + B/W), where n is the number of draws per chain, B the variance of the chains'
    means and W the mean of their variances.

    Args:
        chains: Shape (chains, draws, parameters), with at least two chains.
    """
    draw_count = chains.shape[1]
    within_variance = chains.var(axis=1, ddof=1).mean(axis=0)
    between_variance = chains.mean(axis=1).var(axis=0, ddof=1)
    # The floor excludes constrained quantities, which vary only by rounding.
    floored_variance = within_variance + 1e-12 * within_variance.max() + 1e-300
    return float(np.sqrt(1 - 1 / draw_count + (between_variance / floored_variance).max()))
