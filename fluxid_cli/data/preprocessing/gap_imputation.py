"""Imputation of a boundary sensor's series at the times at which it gave no reading."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.data.io.series import MeasurementSeries

# Length of a gap relative to the adjacent time steps. Curve interpolation covers shorter ones;
# heuristic.
_MIN_GAP_RATIO = 3
_MIN_READINGS = 3  # a gap is measured against another time step
_MAX_IMPUTED_POINTS = 400  # in all gaps together; bounds the size of their covariance
_LAG_COUNT = 24  # geometrically spaced lags of the variogram; heuristic
_TINY = 1e-300  # prevents 0 / 0


def impute_gaps(
    readings: MeasurementSeries, position: float, start: float
) -> tuple[Floats, Floats, Floats]:
    """Fill the long gaps in the series of one sensor.

    An imputed value is the inverse-variance weighted mean of two estimates: the interpolation of
    the sensor's readings across the gap, and the nearest other sensor's reading at that time.

    Args:
        readings: The readings of all sensors.
        position: The position of the sensor whose gaps are filled.
        start: The initial time. The series is completed from there to the last of `readings`.

    Returns:
        Ascending times, values, and the standard deviation of the imputation, which is 0 for a
        measured value. Each is (points,).
    """
    sensor = readings.take(readings.x == position)
    t, first_index = np.unique(sensor.t, return_index=True)
    measured_std = np.zeros(sensor.t.size)
    if t.size < _MIN_READINGS:
        return sensor.t, sensor.c, measured_std
    gap_times = _select_gap_times(t, start, readings.t[-1])
    if not gap_times.size:
        return sensor.t, sensor.c, measured_std

    c = sensor.c[first_index]
    imputed = np.interp(gap_times, t, c)
    variance = _evaluate_variogram(t, c, _compute_nearest_distance(gap_times, t))
    other_positions = readings.x[readings.x != position]
    if other_positions.size:
        nearest_position = other_positions[abs(other_positions - position).argmin()]
        neighbour = readings.take(readings.x == nearest_position)
        mean_squared_difference = np.mean((np.interp(t, neighbour.t, neighbour.c) - c) ** 2)
        neighbour_lags = _compute_nearest_distance(gap_times, neighbour.t)
        neighbour_variance = mean_squared_difference + _evaluate_variogram(t, c, neighbour_lags)
        neighbour_weight = variance / (variance + neighbour_variance + _TINY)
        imputed += neighbour_weight * (np.interp(gap_times, neighbour.t, neighbour.c) - imputed)
        variance = np.minimum(variance, neighbour_variance)

    times = np.append(sensor.t, gap_times)
    values = np.append(sensor.c, imputed)
    imputation_std = np.append(measured_std, np.sqrt(variance))
    order = times.argsort(kind="stable")
    return times[order], values[order], imputation_std[order]


def _select_gap_times(t: Floats, start: float, end: float) -> Floats:
    """Return times that fill the long gaps of `t` in [start, end] at the local sampling step."""
    edges = np.concatenate([[start], t, [end]])
    steps = np.diff(edges)
    padded_steps = np.pad(steps[1:-1], 2)
    local_steps = np.maximum(padded_steps[:-2], padded_steps[2:])
    local_steps = np.where(local_steps > 0, local_steps, np.median(steps[1:-1]))
    gaps = np.flatnonzero(steps >= _MIN_GAP_RATIO * local_steps)
    step_counts = (steps[gaps] / local_steps[gaps]).round()
    thinning = min(1, _MAX_IMPUTED_POINTS / max(step_counts.sum(), 1))
    step_counts = np.ceil(step_counts * thinning).astype(int)
    gap_times = [
        np.linspace(edges[gap], edges[gap + 1], step_count + 1)
        for gap, step_count in zip(gaps, step_counts, strict=True)
    ]
    return np.setdiff1d(np.concatenate([[], *gap_times]), t)


def _compute_nearest_distance(times: Floats, reading_times: Floats) -> Floats:
    """Return the distance from each of `times` to the nearest of the sorted `reading_times`."""
    next_index = reading_times.searchsorted(times).clip(0, reading_times.size - 1)
    previous_index = (next_index - 1).clip(0)
    return np.minimum(
        abs(reading_times[next_index] - times), abs(times - reading_times[previous_index])
    )


def _evaluate_variogram(t: Floats, c: Floats, lags: Floats) -> Floats:
    """Return the mean squared change of c(t) over each of `lags`, made non-decreasing."""
    shifts = np.unique(np.geomspace(1, max(t.size // 2, 1), _LAG_COUNT).astype(int))
    sample_lags = [np.median(t[shift:] - t[:-shift]) for shift in shifts]
    mean_squares = [np.mean((c[shift:] - c[:-shift]) ** 2) for shift in shifts]
    return np.interp(lags, [0, *sample_lags], [0, *np.maximum.accumulate(mean_squares)])
