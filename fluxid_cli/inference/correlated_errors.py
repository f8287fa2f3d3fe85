"""The effective number of independent observations in a set of correlated residuals.

Model error is smooth, so neighbouring observations repeat it. Treating them as independent would
shrink the credible interval without limit as the sampling gets denser. Correlated errors inflate
the variance of an estimate by the factor

    S = Σ_lags ρ_residual(lag) ρ_prediction(lag),

summed over all lags in time and space, where ρ_prediction is the autocorrelation of the changes
that the estimate makes to the predictions. The likelihood is down-weighted accordingly.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.gridding import SampleGrid

# Multiplies S - 1. The fit absorbs the errors that bias it, so its residuals understate them.
# Empirical: with a smaller factor, forecasts of a real core flood left their interval too often.
CORRELATION_INFLATION_FACTOR = 4
# Observations. With fewer, the data could not determine the noise level itself. Heuristic.
MIN_EFFECTIVE_COUNT = 30
# Residuals are clipped at this multiple of their median magnitude, which is four standard
# deviations of Gaussian noise, so that outliers do not dominate.
MAX_RESIDUAL_OVER_MEDIAN = 6
# A correlation within this many standard errors of zero is undetectable. Heuristic.
DETECTION_Z_SCORE = 2.5
# The limit on that detection threshold, for small data sets. Heuristic.
MAX_DETECTION_THRESHOLD = 0.3


class ErrorCorrelation(NamedTuple):
    effective_readings: float  # the equivalent number of independent observations
    correlation_time: float  # in the unit of t
    correlation_length: float  # in the unit of x


def estimate_error_correlation(
    t: Floats,
    x: Floats,
    residuals: Floats,
    prediction_anomalies: Floats,
    inflation_factor: float = CORRELATION_INFLATION_FACTOR,
    apply_inflation_floor: bool = True,
) -> ErrorCorrelation:
    """Estimate the correlation of `residuals` and the number of observations that it leaves.

    The observation count is divided by 1 + `inflation_factor` (S - 1), with S as defined in the
    module docstring, and is not reduced below `MIN_EFFECTIVE_COUNT`.

    Args:
        t: The observation times, shape (observations,).
        x: The observation positions, shape (observations,).
        residuals: In units of the noise, shape (observations,).
        prediction_anomalies: The predictions of plausible fluxes minus their mean, shape
            (draws, observations).
        inflation_factor: The multiplier on S - 1.
        apply_inflation_floor: Whether to assume at least the largest lag-one correlation that
            would be undetectable in this many residuals.
    """
    limit = MAX_RESIDUAL_OVER_MEDIAN * np.median(abs(residuals))
    residuals = np.clip(residuals, -limit, limit)
    grid = SampleGrid.from_samples(t, x)
    field = grid.compute_cell_means(residuals)
    if not np.nanmax(abs(field)) > 0 or not prediction_anomalies.any():
        return ErrorCorrelation(residuals.size, 0.0, 0.0)
    residual_correlation = compute_autocorrelation([field])
    anomaly_fields = map(grid.compute_cell_means, prediction_anomalies)
    prediction_correlation = compute_autocorrelation(anomaly_fields)
    cell_count = np.isfinite(field).sum()
    detection_threshold = min(DETECTION_Z_SCORE / np.sqrt(cell_count), MAX_DETECTION_THRESHOLD)

    min_inflation = 1.0
    if apply_inflation_floor:
        axis_count = sum(size > 1 for size in field.shape)
        min_inflation += 4 * detection_threshold * axis_count  # the factor per axis is heuristic
    excess_correlation = np.vdot(residual_correlation, prediction_correlation) - 1
    inflation = max(min_inflation, 1 + inflation_factor * excess_correlation)
    # Observations in one cell count by the factor by which averaging reduces their variance.
    independent_count = cell_count * np.mean(residuals**2) / np.nanmean(field**2) / inflation

    return ErrorCorrelation(
        min(residuals.size, max(independent_count, MIN_EFFECTIVE_COUNT)),
        _integrate_autocorrelation(residual_correlation[:, 0], grid.t, detection_threshold),
        _integrate_autocorrelation(residual_correlation[0], grid.x, detection_threshold),
    )


def compute_autocorrelation(fields: Iterable[Floats]) -> Floats:
    """Return the autocorrelation about zero, pooled over `fields`, at every lag.

    Args:
        fields: Arrays of one shape (times, positions), in which NaN counts as zero.

    Returns:
        Shape (2 * times, 2 * positions), indexed by lag. Negative lags wrap around.
    """
    # scipy.signal.correlate would add 0.8 s of imports to every fit. A test compares the two.
    power_spectrum = np.zeros(1)
    for field in fields:
        padded_shape = (2 * field.shape[0], 2 * field.shape[1])
        spectrum = np.fft.rfft2(np.nan_to_num(field), padded_shape)
        power_spectrum = power_spectrum + abs(spectrum) ** 2
    autocovariance = np.fft.irfft2(power_spectrum, padded_shape)
    return autocovariance / autocovariance[0, 0]


def _integrate_autocorrelation(
    autocorrelation: Floats, coordinates: Floats, detection_threshold: float
) -> float:
    """Integrate over `coordinates`, up to the first lag below `detection_threshold`.

    The values are normalised at lag one, which excludes the white noise at lag zero.
    """
    positive_lags = autocorrelation[1 : coordinates.size]
    is_detected = np.logical_and.accumulate(positive_lags > detection_threshold)
    if not is_detected.any():
        return 0.0
    detected = np.where(is_detected, positive_lags, 0)
    return float(detected.sum() / detected[0] * np.ptp(coordinates) / detected.size)
