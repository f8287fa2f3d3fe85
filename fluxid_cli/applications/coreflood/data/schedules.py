"""Piecewise-constant pump schedules, from a case's keys or from logged readings."""

import numpy as np

from fluxid_cli.applications.coreflood.data.noise import (
    TINY,
    compute_local_residuals,
    estimate_history_noise,
)
from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.config.settings import Schedule
from fluxid_cli.data.quantity_keys import parse_quantity_key
from fluxid_cli.errors import require
from fluxid_cli.pde.boundary_conditions import THRESHOLD_BOUNDARY, BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario

# The constants of this module are heuristic.
MAX_STEPS = 200  # of a schedule
_NOISE_THRESHOLD = 5  # standard deviations that a change must exceed
_MIN_READINGS_FOR_NOISE = 16  # among fewer, most differences might be changes of rate
_MAX_RELATIVE_NOISE = 0.03  # of a logged rate
_RATE_TOLERANCE = 2e-3  # relative: less than a pump's accuracy
_VOLUME_TOLERANCE = _RATE_TOLERANCE / 10  # relative
_MAX_EARLY_RESPONSE = 0.4  # of production's response in the next interval
_STEP_OFFSET = 1e-9  # of an interval: puts a step just before the row that it applies to
_MAX_DECIMALS = 6  # to which a logged volume may be rounded


def parse_schedule(
    key: str, setting: Schedule | float | str, unit: str, time_unit: str, example: str = ""
) -> PiecewiseConstant:
    """Convert a constant or a `{times, values}` setting to `unit` and `time_unit`.

    An empty `unit` means a fraction, from 0 to 1. For `example`, see `parse_quantity_key`.
    """
    schedule = setting if isinstance(setting, Schedule) else Schedule((0.0,), (setting,))
    times = np.array([parse_quantity_key(f"{key}.times", t, time_unit) for t in schedule.times])
    values = np.array([parse_quantity_key(key, v, unit, example) for v in schedule.values])
    require(values.size == times.size > 0, f"{key}.values", "one per time")
    require((np.diff(times) > 0).all(), f"{key}.times", "increasing times", schedule.times)
    upper_bound = np.inf if unit else 1
    expected = "no value below 0" if unit else "no value below 0, and at most 1"
    require(((values >= 0) & (values <= upper_bound)).all(), key, expected, schedule.values)
    return PiecewiseConstant(values, times[1:])


def apply_pump_schedule(
    scenario: Scenario, rate: PiecewiseConstant, fraction: PiecewiseConstant
) -> Scenario:
    """Return `scenario` with the total `rate` q(t), the inlet flux q · `fraction` and an outlet."""
    breakpoints = np.union1d(rate.breakpoints, fraction.breakpoints)
    breakpoints = breakpoints[breakpoints > scenario.start_time]
    times = np.append(scenario.start_time, breakpoints)
    inlet_flux = PiecewiseConstant(rate(times) * fraction(times), breakpoints)
    return Scenario(
        scenario.domain,
        scenario.c_range,
        scenario.initial,
        BoundaryCondition(BoundaryType.PRESCRIBED_FLUX, inlet_flux),
        THRESHOLD_BOUNDARY,
        scenario.start_time,
        PiecewiseConstant(rate(times), breakpoints),
    )


def fit_rate_to_volumes(t: Floats, volume: Floats) -> PiecewiseConstant:
    """Return the slopes of a polyline that follows a cumulative volume within its noise.

    Knots are added at the largest deviation until none is left (Douglas and Peucker 1973).
    """
    tolerance = _estimate_volume_scatter(t, volume) + _VOLUME_TOLERANCE * volume
    knots = [0, t.size - 1]
    while len(knots) <= MAX_STEPS:
        deviations = abs(volume - np.interp(t, t[knots], volume[knots]))
        scaled_deviations = deviations / np.maximum(tolerance, TINY)
        if scaled_deviations.max() <= 1:
            break
        index = int(np.searchsorted(knots, scaled_deviations.argmax()))
        segment = slice(knots[index - 1], knots[index])
        knots.insert(index, segment.start + int(deviations[segment].argmax()))

    slopes = np.diff(volume[knots]) / np.diff(t[knots])
    rates = slopes.clip(0).tolist()
    breakpoints = t[knots[1:-1]].tolist()
    # A change between two readings leaves one interval with an intermediate rate. It is replaced
    # by a single step, at the time that conserves the volume.
    for index in range(slopes.size - 2, 0, -1):
        before, current, after = rates[index - 1 : index + 2]
        is_single_interval = knots[index + 1] - knots[index] == 1
        if is_single_interval and min(before, after) < current < max(before, after):
            start, end = breakpoints[index - 1 : index + 1]
            step_time = end - (end - start) * (current - before) / (after - before)
            breakpoints[index - 1 : index + 1] = [step_time]
            del rates[index]
    return PiecewiseConstant(np.array(rates), np.array(breakpoints))


def fit_steps_to_log(
    t: Floats, values: Floats, produced: Floats | None = None
) -> PiecewiseConstant:
    """Return the steps of a logged rate or fraction, each at the mean of its readings.

    A row's value is taken to have held since the row before, unless `produced`, the cumulative
    production at the times `t`, shows that each value holds from its own row on.
    """
    differences = abs(np.diff(values))
    magnitudes = np.maximum(abs(values[1:]), abs(values[:-1]))
    relative_noise = 0.0
    if t.size >= _MIN_READINGS_FOR_NOISE:
        typical_difference = np.median(differences / np.maximum(magnitudes, TINY))
        relative_noise = min(typical_difference, _MAX_RELATIVE_NOISE)
    threshold = 2 * _NOISE_THRESHOLD * relative_noise + _RATE_TOLERANCE
    changes = np.flatnonzero(differences > threshold * magnitudes)
    largest_first = np.argsort(-differences[changes] / magnitudes[changes])
    changes = np.sort(changes[largest_first[:MAX_STEPS]])
    levels = np.array([part.mean() for part in np.split(values, changes + 1)])
    if produced is not None and _is_response_delayed(t, produced, changes):
        return PiecewiseConstant(levels, t[changes + 1] - _STEP_OFFSET * np.diff(t)[changes])
    return PiecewiseConstant(levels, t[changes])


def _is_response_delayed(t: Floats, produced: Floats, changes: Integers) -> bool:
    """Return whether production responds only in the interval after each logged change."""
    has_gap = np.diff([-1, *changes, t.size - 1]) > 1
    isolated = changes[has_gap[:-1] & has_gap[1:]]
    intervals = np.diff(t)
    slopes = np.diff(produced) / np.maximum(intervals, TINY)
    immediate_response, delayed_response = (
        abs(slopes[isolated + lag] - slopes[isolated - 1]) @ intervals[isolated] for lag in (0, 1)
    )
    threshold = _NOISE_THRESHOLD * estimate_history_noise(t, produced) * np.sqrt(2 * isolated.size)
    is_significant = delayed_response > threshold
    return bool(is_significant and immediate_response < _MAX_EARLY_RESPONSE * delayed_response)


def _estimate_volume_scatter(t: Floats, volume: Floats) -> float:
    """Return how far noise or rounding can take a pump's volume from its straight line."""
    if t.size < _MIN_READINGS_FOR_NOISE:
        return 0.0
    resolutions = (
        step
        for step in 10.0 ** -np.arange(_MAX_DECIMALS + 1)
        if np.allclose(volume / step, (volume / step).round(), 0, 1e-6)
    )
    resolution = next(resolutions, 0.0)
    # Round rates give round volumes too, but only rounding leaves residuals of half a last digit.
    residuals = abs(compute_local_residuals(t, volume))
    is_rounded = np.sum((residuals > resolution / 4) & (residuals < resolution)) > 2
    rounding_scatter = resolution if is_rounded else 0.0
    return max(_NOISE_THRESHOLD * estimate_history_noise(t, volume), rounding_scatter)
