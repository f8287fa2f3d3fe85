"""The one likelihood of the optimiser, the samplers and a result's `log_likelihood`.

With residuals r, z = (W r) / σ and weights w:

    log L = Σ_i w_i (−ρ(z_i) − log σ_i − log Z) − ½ log det(I + S Sᵀ)

For Gaussian errors ρ(z) = z² / 2. With heavy tails, ρ keeps that core up to |z| = k, and beyond it
grows as a logarithm, like that of Student's t:

    ρ(z) = k² / 2 + (ν / 2) log(1 + (z² − k²) / ν),    k = 3, ν = 4

Z = ∫ exp(−ρ) dz. W and S belong to a low-rank covariance term; without one, W = I and S = 0.

The pointwise values that a result stores are each datum's own density, with w = 1 and W = I.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.jit import compile_kernel
from fluxid_cli.parallel import run_in_parallel

_CORE_LIMIT = 3.0  # k, in standard deviations: the customary bound of an outlier
_TAIL_PARAMETER = 4.0  # ν, as Lange, Little and Taylor (1989) recommend for Student's t
_MIN_SHARED_VARIANCE = 0.02  # over the noise's: a direction that adds 1% to σ is left out
# The least members, and values, per block. They are fixed so that BLAS rounds alike on any threads.
_MIN_BLOCK_MEMBERS = 80
_MIN_BLOCK_VALUES = 30_000
_FACTORS_PER_LOGARITHM = 12  # so few cannot overflow together


def _integrate_heavy_tailed_density() -> float:
    """Return Z for ν = 4. Each tail is 16 exp(−k² / 2) ∫ dz / (z² − a²)², with a² = k² − 4."""
    k, a = _CORE_LIMIT, math.sqrt(_CORE_LIMIT**2 - _TAIL_PARAMETER)
    tail = k / (2 * a**2 * (k**2 - a**2)) - math.atanh(a / k) / (2 * a**3)
    core = math.sqrt(2 * math.pi) * math.erf(k / math.sqrt(2))
    return core + 2 * _TAIL_PARAMETER**2 * math.exp(-(k**2) / 2) * tail


class LowRankCovariance(NamedTuple):
    """Errors that many data share. W r = r − r @ projection @ reconstruction."""

    projection: Floats  # (data, rank)
    reconstruction: Floats  # (rank, data)
    half_log_determinant: float  # ½ log det(I + S Sᵀ)


@dataclass(frozen=True)
class Likelihood:
    """Independent errors, on top of any low-rank ones.

    Attributes:
        sigma: σ (data,), the standard deviation of the Gaussian core.
        weight: w, the fraction of each datum that counts as independent evidence.
    """

    sigma: Floats
    weight: Floats | float = 1.0
    heavy_tails: bool = False
    low_rank: LowRankCovariance | None = None

    @cached_property
    def weights(self) -> Floats:
        return np.full(self.sigma.shape, self.weight, float)

    @property
    def effective_sigma(self) -> Floats:
        """The σ that would carry as much information at full weight."""
        return self.sigma / np.sqrt(self.weight)

    def compute_log_likelihood(self, residuals: Floats) -> Floats:
        """Return log L (members,) for `residuals` (members, data); −inf for a failed member."""
        costs = np.empty(len(residuals))
        block_size = max(_MIN_BLOCK_MEMBERS, _MIN_BLOCK_VALUES // self.sigma.size)
        starts = range(0, len(residuals), block_size)

        def evaluate_blocks(blocks: slice) -> None:
            for start in starts[blocks]:
                rows = slice(start, start + block_size)
                costs[rows] = self.compute_cost(self.remove_correlation(residuals[rows]))

        run_in_parallel(evaluate_blocks, len(starts), min(block_size, len(costs)) * self.sigma.size)
        return self._log_normalizer - costs

    def compute_cost(self, residuals: Floats) -> Floats:
        """Return Σ w ρ(r / σ) (members,), for `residuals` (members, data) with W applied.

        It is −log L up to a constant, and is what the optimiser minimises.
        """
        return self._sum_penalties(residuals, self._precision, self.weights)

    def compute_pointwise(self, residuals: Floats) -> Floats:
        """Return the log density (members, data) of each residual alone, at full weight."""
        standardized = (residuals / self.sigma).reshape(-1, 1)
        penalties = self._sum_penalties(standardized, np.ones(1), np.ones(1))
        return self._log_peak_density - penalties.reshape(residuals.shape)

    def reweight_outliers(self, residuals: Floats) -> "Likelihood":
        """Return the likelihood whose Gaussian core has this one's gradient at `residuals` (data,).

        Only an outlier's σ changes. This is the weight of iteratively reweighted least squares.
        """
        if not self.heavy_tails:
            return self
        excess = np.maximum((residuals / self.sigma) ** 2 - _CORE_LIMIT**2, 0)
        return replace(self, sigma=self.sigma * np.sqrt(1 + excess / _TAIL_PARAMETER))

    def add_low_rank_term(self, effects: Floats) -> "Likelihood":
        """Marginalise standard normal unknowns, each of which adds a row of `effects` to the data.

        With S = effects / effective σ, W applies (I + Sᵀ S)^(−1/2) to the standardised residuals.
        That is exact for Gaussian errors.
        """
        sigma = self.effective_sigma
        standardized = effects / sigma
        variances, eigenvectors = np.linalg.eigh(standardized @ standardized.T)
        is_kept = variances > _MIN_SHARED_VARIANCE
        variances = variances[is_kept]
        directions = (eigenvectors[:, is_kept] / np.sqrt(variances)).T @ standardized
        shrinkage = 1 - 1 / np.sqrt(1 + variances[:, None])
        low_rank = LowRankCovariance(
            projection=(directions / sigma).T.copy(),
            reconstruction=shrinkage * directions * sigma,
            half_log_determinant=np.log1p(variances).sum() / 2,
        )
        return replace(self, low_rank=low_rank)

    def remove_correlation(self, values: Floats) -> Floats:
        """Apply W to `values` (..., data), which leaves only their independent errors."""
        if self.low_rank is None:
            return values
        shared = values @ self.low_rank.projection @ self.low_rank.reconstruction
        return np.subtract(values, shared, out=shared)

    @cached_property
    def _precision(self) -> Floats:
        return 1 / self.sigma**2

    @cached_property
    def _log_peak_density(self) -> Floats:
        integral = _integrate_heavy_tailed_density() if self.heavy_tails else math.sqrt(2 * math.pi)
        return -np.log(integral * self.sigma)

    @cached_property
    def _log_normalizer(self) -> float:
        half_log_determinant = self.low_rank.half_log_determinant if self.low_rank else 0.0
        return float(self.weights @ self._log_peak_density - half_log_determinant)

    def _sum_penalties(self, residuals: Floats, precision: Floats, weights: Floats) -> Floats:
        costs = np.empty(len(residuals))
        max_square = _CORE_LIMIT**2 if self.heavy_tails else math.inf
        _sum_penalties(
            np.ascontiguousarray(residuals, float), precision, weights, max_square, costs
        )
        return costs


@compile_kernel
def _sum_penalties(
    residuals: Floats, precision: Floats, weights: Floats, max_square: float, out: Floats
) -> None:
    """Write Σ w ρ of each row to `out`. Neighbours of equal weight share one logarithm."""
    for member in range(len(residuals)):
        total, i = 0.0, 0
        while i < precision.size:
            weight, stop = weights[i], min(i + _FACTORS_PER_LOGARITHM, precision.size)
            core_sum, tail_product = 0.0, 1.0
            while i < stop and weights[i] == weight:
                square = residuals[member, i] ** 2 * precision[i]
                core = min(square, max_square)
                core_sum += core
                tail_product *= 1 + (square - core) / _TAIL_PARAMETER
                i += 1
            total += weight * (core_sum + _TAIL_PARAMETER * math.log(tail_product))
        out[member] = total / 2 if math.isfinite(total) else math.inf
