"""Predictions with observation noise, for the data of a fit or for a new scenario."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.errors import RunError
from fluxid_cli.inference.scores import CredibleInterval
from fluxid_cli.model.dataset import UNLIMITED, Limits
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import FlowRate

# Quantiles that represent the noise distribution. 20 lie beyond each limit of a 90% interval.
NOISE_QUANTILE_COUNT = 400
_QUANTILE_LEVELS = (np.arange(NOISE_QUANTILE_COUNT) + 0.5) / NOISE_QUANTILE_COUNT
_MAX_SIMULATED_VALUES = 1e7  # 80 MB of float64 in memory
_MAX_STORED_VALUES = 2e6  # 8 MB of float32 on disk
# Draws, however many data there are. Heuristic.
_MIN_SIMULATED_DRAWS = 20
_MIN_STORED_DRAWS = 10
# Data to which noise is added at once: 6.4 MB of float64 for all quantiles.
_NOISE_BATCH_SIZE = 2000


class Forecast(NamedTuple):
    """The predictive distribution of each datum, in model units."""

    interval: CredibleInterval  # its limits include the noise
    scale: Floats  # (data,): the standard deviation of the noise
    noisy_draws: Floats  # (draws, data)
    is_outlier: Mask  # (data,)


def simulate_draws(forward_model: ForwardModel, ensemble: Ensemble, data_count: int) -> Floats:
    """Return predictions (draws, data) for as many evenly spaced members as fit in memory.

    Members whose solve fails are left out.

    Raises:
        RunError: If more than half of the solves fail, or fewer than two succeed.
    """
    affordable_count = max(int(_MAX_SIMULATED_VALUES / data_count), _MIN_SIMULATED_DRAWS)
    draw_count = min(len(ensemble), NOISE_QUANTILE_COUNT, affordable_count)
    rows = np.arange(draw_count) * len(ensemble) // draw_count
    predictions = forward_model(ensemble.take(rows))
    is_solved = np.isfinite(predictions).all(axis=1)
    if is_solved.sum() < max(2, draw_count / 2):
        raise RunError(
            f"only {is_solved.sum()} of {draw_count} posterior draws could be simulated "
            "within the solver's limit on work"
        )
    return predictions if is_solved.all() else predictions[is_solved]


def estimate_mean_prediction(forward_model: ForwardModel, ensemble: Ensemble) -> Floats:
    """Return the mean prediction (data,) of a few evenly spaced members."""
    rows = np.unique(np.arange(_MIN_SIMULATED_DRAWS) * len(ensemble) // _MIN_SIMULATED_DRAWS)
    return np.nanmean(forward_model(ensemble.take(rows)), axis=0)


def count_stored_draws(data_count: int) -> int:
    """Return the maximum number of draws that a result stores for each datum."""
    return max(int(_MAX_STORED_VALUES / data_count), _MIN_STORED_DRAWS)


def compute_normal_quantiles() -> Floats:
    """Return `NOISE_QUANTILE_COUNT` equally probable values of a standard normal."""
    return np.array([NormalDist().inv_cdf(level) for level in _QUANTILE_LEVELS])


def compute_empirical_quantiles(residuals: Floats) -> Floats:
    """Return `NOISE_QUANTILE_COUNT` quantiles of ±`residuals`, so that the noise has no bias."""
    return np.quantile(np.concatenate([residuals, -residuals]), _QUANTILE_LEVELS)


def add_noise(
    predictions: Floats, noise_std: Floats, quantiles: Floats, rng: np.random.Generator
) -> Forecast:
    """Return the predictive interval of each datum, and some noisy draws.

    The noise is `noise_std` times a value of `quantiles`. Each datum uses every quantile exactly
    once (stratified sampling), which keeps the interval stable with few draws.

    Args:
        predictions: Without noise, (draws, data). Draws repeat if there are more quantiles.
        noise_std: Shape (data,), in the unit of `predictions`.
        quantiles: Equally probable values of the standardised noise.
    """
    draw_count, data_count = predictions.shape
    stored_count = min(draw_count, count_stored_draws(data_count))
    noisy_draws = np.empty((stored_count, data_count), np.float32)
    limits = np.empty((2, data_count))
    draw_rows = np.arange(quantiles.size) % draw_count
    for start in range(0, data_count, _NOISE_BATCH_SIZE):
        columns = slice(start, start + _NOISE_BATCH_SIZE)
        batch = predictions[draw_rows, columns]
        order = rng.permutation(quantiles.size)
        # Each datum has its own cyclic shift of the shuffled quantiles, to decorrelate the noise.
        shifts = rng.integers(quantiles.size, size=batch.shape[1])
        batch += noise_std[columns] * np.tile(quantiles[order], 2)[order[:, None] + shifts]
        noisy_draws[:, columns] = batch[:stored_count]
        limits[:, columns] = CredibleInterval.from_draws(batch)[1:]
    interval = CredibleInterval(predictions.mean(axis=0), *limits)
    return Forecast(interval, noise_std, noisy_draws, is_outlier=np.zeros(data_count, bool))


def select_satisfied_limits(limits: Limits, readings: Floats) -> Limits:
    """Return `limits`, with None for a limit that any of `readings` violates."""
    low, high = limits
    return (
        low if low is None or (readings >= low).all() else None,
        high if high is None or (readings <= high).all() else None,
    )


def clip_to_limits(forecast: Forecast, limits: Limits, mask: Mask) -> Forecast:
    """Clip the interval and the draws to `limits`, for the data where `mask` is true."""
    if limits == UNLIMITED:
        return forecast
    low = -np.inf if limits[0] is None else limits[0]
    high = np.inf if limits[1] is None else limits[1]

    def clip_values(values: Floats) -> Floats:
        return np.where(mask, values.clip(low, high), values)

    interval = CredibleInterval(*map(clip_values, forecast.interval))
    return forecast._replace(interval=interval, noisy_draws=clip_values(forecast.noisy_draws))


def clip_flow_sign(forecast: Forecast, sign: int, data: ObservationTable) -> Forecast:
    """Clip predicted flow rates to the flux's `sign`, unless a training datum has the other sign.

    A `sign` of 0 leaves them unconstrained.
    """
    is_flow_operator = np.array([isinstance(operator, FlowRate) for operator in data.operators])
    is_flow = is_flow_operator[data.operator_index]
    if not sign or not is_flow.any() or (sign * data.value[is_flow & ~data.held_out] < 0).any():
        return forecast
    return clip_to_limits(forecast, (0.0, None) if sign > 0 else (None, 0.0), is_flow)
