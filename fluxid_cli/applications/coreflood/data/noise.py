"""Estimates of the noise in a flood's history, made before any model is fitted."""

from collections.abc import Sequence

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.data.io.series import MeasurementSeries

TINY = 1e-300  # a floor for divisors that may be zero
# The median |local residual| of unit Gaussian noise at even spacing, whose variance is 1.5.
_MEDIAN_UNIT_RESIDUAL = 0.6745 * 1.5**0.5
_PRESSURE_SCALE_CANDIDATE_COUNT = 16  # heuristic: about a factor of 2 apart, or closer
# The candidates run from an error that is relative throughout to one that is constant throughout.
# These bounds are heuristic.
_LOW_PRESSURE_QUANTILE = 0.1
_MIN_LOW_PRESSURE_FRACTION = 1e-4  # of the highest pressure
_LOWEST_CANDIDATE_DIVISOR = 10  # of the low pressure
_HIGHEST_CANDIDATE_FACTOR = 3  # of the highest pressure


def compute_local_residuals(t: Floats, values: Floats) -> Floats:
    """Return each inner reading's deviation from the line through its two neighbours, (n - 2,)."""
    weight = (t[1:-1] - t[:-2]) / np.maximum(t[2:] - t[:-2], TINY)
    return values[1:-1] - values[:-2] - weight * (values[2:] - values[:-2])


def estimate_history_noise(t: Floats, values: Floats) -> float:
    """Return the noise's standard deviation from the median local residual, or 0 if n < 3."""
    if t.size < 3:
        return 0.0
    return float(np.median(abs(compute_local_residuals(t, values))) / _MEDIAN_UNIT_RESIDUAL)


def estimate_pressure_scale(pressure_drops: Sequence[MeasurementSeries]) -> float:
    """Return the pressure p0 below which a gauge's error stops being proportional to its reading.

    The error's scale is modelled as proportional to sqrt(p² + p0²), and p0 maximises the
    likelihood of the local residuals over a logarithmic grid. They are taken as Cauchy
    distributed, because each change of rate makes a large one.
    """
    residuals = abs(np.concatenate([compute_local_residuals(s.t, s.c) for s in pressure_drops]))
    pressures = abs(np.concatenate([series.c[1:-1] for series in pressure_drops]))
    if not (residuals > 0).any() or not pressures.any():
        largest = max(abs(series.c).max(initial=0) for series in pressure_drops)
        return float(largest) / 100 or 1.0
    low_pressure = max(
        np.quantile(pressures, _LOW_PRESSURE_QUANTILE), _MIN_LOW_PRESSURE_FRACTION * pressures.max()
    )
    candidates = np.geomspace(
        low_pressure / _LOWEST_CANDIDATE_DIVISOR,
        _HIGHEST_CANDIDATE_FACTOR * pressures.max(),
        _PRESSURE_SCALE_CANDIDATE_COUNT,
    )
    scales = np.hypot(pressures, candidates[:, None])
    scales *= np.maximum(np.median(residuals / scales, axis=1, keepdims=True), 1e-12)
    negative_log_likelihood = (np.log(scales) + np.log1p((residuals / scales) ** 2)).sum(axis=1)
    return float(candidates[negative_log_likelihood.argmin()])
