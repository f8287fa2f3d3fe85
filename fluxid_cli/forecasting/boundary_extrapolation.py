"""Extrapolation of measured boundary conditions beyond their last reading."""

from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario

_MAX_HISTORY_STEPS = 1024  # of the resampled history; bounds the cost of the regression
# The horizon as a fraction of the history, which then still holds many dissimilar windows;
# heuristic.
_HORIZON_FRACTION = 1 / 3


def extrapolate_boundaries(
    scenario: Scenario, ensemble: Ensemble, last_time: float
) -> tuple[Scenario, Ensemble]:
    """Continue each measured boundary series after `last_time` as a stationary process.

    The expected value relaxes to the historical mean. Each member adds the forecast errors of one
    historical window (a block bootstrap). Beyond the horizon, the last value is held.

    Returns:
        The scenario with the expected series, and the ensemble with each member's deviations from
        them in the input perturbation of experiment 0.
    """
    offsets = dict(ensemble.get_perturbation(0).offsets)
    for side in ("left", "right"):
        if side not in offsets:
            continue
        boundary = getattr(scenario, side)
        past_breakpoints = boundary.series.breakpoints[boundary.series.breakpoints < last_time]
        if not past_breakpoints.size:
            continue
        step_count = min(past_breakpoints.size, _MAX_HISTORY_STEPS)
        t = np.linspace(past_breakpoints[0], last_time, step_count + 1)
        expected, deviations = _forecast_series(boundary.series(t), len(ensemble))

        past_values = boundary.series.values[: past_breakpoints.size + 1]
        future_breakpoints = last_time + (np.arange(expected.size) + 0.5) * (t[1] - t[0])
        series = PiecewiseConstant(
            np.append(past_values, expected), np.append(past_breakpoints, future_breakpoints)
        )
        scenario = replace(scenario, **{side: boundary._replace(series=series)})
        past_offsets = np.pad(offsets[side], ((0, 0), (0, past_values.size)))[:, : past_values.size]
        offsets[side] = np.hstack([past_offsets, deviations])
    return scenario, ensemble.replace_perturbation(0, offsets=offsets)


def _forecast_series(history: Floats, member_count: int) -> tuple[Floats, Floats]:
    """Forecast an evenly sampled series by y[n + k] - mean = a[k] (y[n] - mean).

    Each a[k] is a least-squares coefficient, constrained to [0, 1] and to be non-increasing in k.

    Returns:
        The forecast, (steps,), and centred errors of evenly spaced historical windows,
        (member_count, steps).
    """
    mean = history.mean()
    window_length = 2 + int(_HORIZON_FRACTION * (history.size - 2))
    windows = np.lib.stride_tricks.sliding_window_view(history, window_length)
    predictors = windows[:, :1] - mean
    responses = windows[:, 1:] - mean
    coefficients = (predictors.T @ responses / (np.sum(predictors**2) or 1))[0]
    coefficients = np.minimum.accumulate(coefficients.clip(0, 1))
    window_index = np.arange(member_count) * len(windows) // member_count
    errors = (responses - coefficients * predictors)[window_index]
    return mean + coefficients * (history[-1] - mean), errors - errors.mean(axis=0)
