"""The noise model, and the estimate of the noise level from a fit's residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.model.experiment import Experiment

# Fraction of a datum's scale. Heuristic: about what the solvers and the flux table resolve.
_MIN_NOISE_STD = 3e-4
# Heuristic: a fit is assumed to leave at least this fraction of the noise variance in residuals.
_MIN_RESIDUAL_VARIANCE_FRACTION = 0.3
# In standard deviations. The robust estimate clips residuals at this size.
_CLIPPING_THRESHOLD = 3.0
# The variance of a standard normal variable that is clipped at that threshold.
_CLIPPED_NORMAL_VARIANCE = 0.995
# Fixed-point iterations of the robust estimate. Heuristic.
_CLIPPING_ITERATIONS = 4
# The median of |z| for a standard normal z.
MEDIAN_ABSOLUTE_NORMAL = 0.6745


class NoiseGroup(NamedTuple):
    """The data of one experiment that have a common noise level."""

    experiment: int  # its index
    name: str  # the `noise_group` of their operators


class NoiseSummary(TypedDict):
    """The noise of one group as `summary.json` reports it, in the user's units."""

    experiment: str
    data: str
    count: int
    scale: float
    effective_readings: NotRequired[float]
    correlation_time: NotRequired[float]
    correlation_length: NotRequired[float]


@dataclass(frozen=True)
class NoiseModel:
    """By default, independent Gaussian errors with each datum's sigma, inferred where that is 0.

    Attributes:
        model_error: Whether to infer an additional variance even where sigma is stated, and to
            allow for outliers and correlated errors.
    """

    model_error: bool = False

    def estimate_std(
        self, stated_std: Floats, residuals: Floats, variance_fraction: float = 1
    ) -> float:
        """Return τ, such that the noise of one group has the variance σ² + τ².

        Args:
            stated_std: σ of each datum, or 0 where it is unknown. Dimensionless, (data,).
            residuals: Observed minus fitted values. Dimensionless, (data,).
            variance_fraction: See `compute_residual_variance_fraction`.
        """
        is_fully_stated = stated_std.all()
        if is_fully_stated and not self.model_error:
            return 0.0
        squares = residuals**2 / variance_fraction
        if self.model_error:
            variance = _estimate_robust_variance(squares, stated_std)
        else:
            variance = squares.mean()
        min_variance = 0 if is_fully_stated else _MIN_NOISE_STD**2
        return float(np.sqrt(max(variance - np.mean(stated_std**2), min_variance)))


def _estimate_robust_variance(squares: Floats, stated_std: Floats) -> float:
    """Return the winsorised mean of squared residuals, iterated from the median's estimate."""
    variance = np.median(squares) / MEDIAN_ABSOLUTE_NORMAL**2
    for _ in range(_CLIPPING_ITERATIONS):
        max_squares = _CLIPPING_THRESHOLD**2 * np.maximum(stated_std**2, variance)
        variance = np.minimum(squares, max_squares).mean() / _CLIPPED_NORMAL_VARIANCE
    return float(variance)


def compute_residual_variance_fraction(effective_parameter_count: float, data_count: int) -> float:
    """Return 1 - p / n, the fraction of the noise variance that remains in a fit's residuals."""
    return max(1 - effective_parameter_count / data_count, _MIN_RESIDUAL_VARIANCE_FRACTION)


def list_noise_groups(training_experiments: Sequence[Experiment]) -> list[NoiseGroup]:
    """Return the distinct groups that have data, ordered by experiment and then by operator."""
    groups = (
        NoiseGroup(index, operator.noise_group)
        for index, experiment in enumerate(training_experiments)
        for operator, _ in experiment.observations.group_by_operator()
    )
    return list(dict.fromkeys(groups))


def get_group_indices(experiments: Sequence[Experiment], groups: list[NoiseGroup]) -> Integers:
    """Return each datum's index into `groups`, shape (data,).

    Held-out data of a type that has no training data get the first group of their experiment.
    """
    columns = []
    for index, experiment in enumerate(experiments):
        data = experiment.observations
        indices = [
            _find_group_index(NoiseGroup(index, operator.noise_group), groups)
            for operator in data.operators
        ]
        columns.append(data.expand_to_rows(indices))
    return np.concatenate(columns)


def _find_group_index(group: NoiseGroup, groups: list[NoiseGroup]) -> int:
    if group in groups:
        return groups.index(group)
    return [candidate.experiment for candidate in groups].index(group.experiment)
