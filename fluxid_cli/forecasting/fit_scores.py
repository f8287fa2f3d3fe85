"""Scores of the predictions against the data and against baselines, and outlier detection."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.forecasting.held_out import predict_by_interpolation, predict_by_persistence
from fluxid_cli.inference.scores import CredibleInterval, compute_rms
from fluxid_cli.model.experiment import Experiment, concatenate_observations
from fluxid_cli.model.observation_table import ObservationTable

# In standard deviations: beyond Gaussian noise in a million readings, the most that a fit takes.
_MIN_OUTLIER_DISTANCE = 6.0
# Errors are clipped at this quantile of the baseline's, so that outliers decide no score.
_CLIP_QUANTILE = 0.99
# Readings. If the median series is no longer, the baseline is the mean of all data. Heuristic.
_MAX_POOLED_SERIES_LENGTH = 2


class FitScores(TypedDict, total=False):
    """Keys of `summary.json`. An RMSE has the data's unit, and the others are dimensionless.

    Below, E is the mean square of the training residuals, N its white-noise part, and B the mean
    square error of a baseline in which every series stays at its mean.
    """

    training_rmse: float
    training_coverage: float  # the fraction of the data inside the predictive interval
    held_out_rmse: float
    held_out_coverage: float
    held_out_rmse_flux_alone: float  # without the correction from the boundary sensors
    held_out_rmse_interpolation: float  # of `predict_by_interpolation`
    held_out_rmse_no_change: float  # of `predict_by_persistence`
    model_error_over_noise: float  # √(E / N - 1)
    explained: float  # R² = 1 - E / B
    systematic_error: float  # (E - N) / (B - N)


def flag_outliers(data: ObservationTable, predictions: Floats, noise_std: Floats) -> Mask:
    """Return which training data lie far outside the range of `predictions` (draws, data).

    The range includes the predictions for a datum's neighbours in time, so that a front that
    arrives slightly early makes no outlier. Held-out data are never flagged, since their error may
    be the forecast's.
    """
    neighbor_rows = np.array([np.arange(len(data)), *data.find_time_neighbors()])
    low = predictions.min(axis=0)[neighbor_rows].min(axis=0)
    high = predictions.max(axis=0)[neighbor_rows].max(axis=0)
    distance = np.maximum(low - data.value, data.value - high)
    return (distance > _MIN_OUTLIER_DISTANCE * noise_std) & ~data.held_out


def compute_fit_scores(
    experiments: Sequence[Experiment],
    interval: CredibleInterval,
    is_outlier: Mask | bool = False,
    uncorrected_mean: Floats | None = None,
) -> FitScores:
    """Score the sensor readings, or else the first type of measured data, without outliers.

    Args:
        interval: The predictive interval of all data of `experiments`.
        is_outlier: The data to leave out, (data,).
        uncorrected_mean: The model's mean prediction (data,), if the boundary sensors corrected
            the mean of `interval`.
    """
    data = concatenate_observations(experiments)
    is_scored = _select_primary_type(data) & np.logical_not(is_outlier)
    is_training = is_scored & ~data.held_out
    is_held_out = is_scored & data.held_out
    residuals = data.value - interval.mean
    is_covered = interval.contains_values(data.value)

    scores = FitScores(
        training_rmse=compute_rms(residuals[is_training]),
        training_coverage=is_covered[is_training].mean(),
    )
    if is_held_out.any():
        scores["held_out_rmse"] = compute_rms(residuals[is_held_out])
        scores["held_out_coverage"] = is_covered[is_held_out].mean()
        interpolated = np.concatenate([*map(predict_by_interpolation, experiments)])
        baselines = {
            "held_out_rmse_flux_alone": uncorrected_mean,
            "held_out_rmse_interpolation": interpolated,
            "held_out_rmse_no_change": predict_by_persistence(data),
        }
        for key, baseline in baselines.items():
            if baseline is None:
                continue
            is_predicted = is_held_out & np.isfinite(baseline)
            if is_predicted.sum() > is_held_out.sum() / 2:
                rmse = compute_rms((data.value - baseline)[is_predicted])
                scores[key] = rmse  # type: ignore[literal-required]
    scores.update(_compute_variance_scores(data.take(is_training), residuals[is_training]))
    return scores


def _select_primary_type(data: ObservationTable) -> Mask:
    """Return the rows that measure the same quantity as the measured operator of lowest code."""
    measured = [operator for operator, _ in data.take(data.is_measured).group_by_operator()]
    primary = min(measured, key=lambda operator: operator.code)
    is_primary = np.array([operator.measures == primary.measures for operator in data.operators])
    return is_primary[data.operator_index]


def _compute_variance_scores(data: ObservationTable, residuals: Floats) -> FitScores:
    """Return the scores that `FitScores` defines by E, N and B. Undefined ones are NaN."""
    series_index = data.get_series_index()
    series_lengths = np.bincount(series_index)
    baseline = (np.bincount(series_index, data.value) / series_lengths)[series_index]
    if np.median(series_lengths) <= _MAX_POOLED_SERIES_LENGTH:
        baseline = baseline.mean()
    baseline_errors = data.value - baseline
    limit = np.quantile(abs(baseline_errors), _CLIP_QUANTILE)
    residuals = residuals.clip(-limit, limit)

    model_mse = compute_rms(residuals) ** 2
    baseline_mse = compute_rms(baseline_errors.clip(-limit, limit)) ** 2
    # What changes from one reading to the next is noise. The rest of the residual is model error.
    differences = residuals - residuals[data.find_time_neighbors()[0]]
    noise_variance = min(compute_rms(differences) ** 2 / 2, model_mse)

    scores = FitScores(model_error_over_noise=np.nan, explained=np.nan, systematic_error=np.nan)
    if noise_variance:
        scores["model_error_over_noise"] = np.sqrt(model_mse / noise_variance - 1)
    if baseline_mse:
        scores["explained"] = 1 - model_mse / baseline_mse
    if baseline_mse > noise_variance:
        scores["systematic_error"] = (model_mse - noise_variance) / (baseline_mse - noise_variance)
    return scores
