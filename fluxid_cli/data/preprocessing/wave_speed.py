"""Order-of-magnitude estimates of the wave speed, from the readings alone."""

from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.gridding import SampleGrid

_LAG_COUNT = 16  # geometrically spaced, they resolve a factor of 2 over any record
_HIGH_QUANTILE = 0.9  # stands for the maximum of a flow or a speed, robustly; heuristic


class _Variogram(NamedTuple):
    lags: Floats
    values: Floats  # the running maximum of the mean squared difference at each lag

    def find_lag(self, value: float) -> float:
        return np.interp(value, np.append(0, self.values), np.append(0, self.lags))


def estimate_wave_speed(t: Floats, x: Floats, c: Floats) -> float | None:
    """Divide the distance over which c changes by the time in which it changes as much.

    The spatial and the temporal variogram are compared halfway between their smallest value and
    the lower of their sills. The arguments are (readings,).

    Returns:
        The speed in units of x per unit of t, or None if c does not vary along both axes.
    """
    grid = SampleGrid.from_samples(t, x)
    field = grid.compute_cell_means(c)
    temporal = _compute_variogram(field, grid.t)
    spatial = _compute_variogram(field.T, grid.x)
    if not temporal.lags.size or not spatial.lags.size:
        return None
    nugget = min(temporal.values[0], spatial.values[0])
    sill = min(temporal.values[-1], spatial.values[-1])
    midpoint = (nugget + sill) / 2
    duration = temporal.find_lag(midpoint)
    distance = spatial.find_lag(midpoint)
    return float(distance / duration) if duration > 0 and distance > 0 else None


def estimate_speed_from_series(
    series: MeasurementSeries, start: float, length: float, c_span: float
) -> float:
    """Estimate the wave speed from a series that measures something other than point values of c.

    A speed or a flow gives it by its magnitude. A front, a mean or a cumulative flux gives it by
    its rate of change over the first half of its total change.

    Args:
        series: The readings.
        start: The initial time of the experiment.
        length: The length of the domain.
        c_span: The width of the range of c.

    Returns:
        The speed in units of x per unit of t.
    """
    if series.measures in ("flow", "speed"):
        magnitude = float(np.quantile(abs(series.c), _HIGH_QUANTILE))
        return magnitude / c_span if series.measures == "flow" else magnitude
    distance_per_value = {"front": 1, "mean": length / c_span, "passed": 1 / c_span}
    displacement = abs(series.c - series.c[0]) * distance_per_value[series.measures]
    halfway_index = np.argmax(displacement >= displacement.max() / 2)
    duration = series.t[halfway_index] - series.t[0] or series.t[-1] - start or 1
    return float(displacement[halfway_index] / duration)


def _compute_variogram(field: Floats, coordinates: Floats) -> _Variogram:
    """Compute the variogram along the first axis of `field`, which may contain NaN."""
    shifts = np.geomspace(1, max(len(field) // 2, 1), _LAG_COUNT).round().astype(int)
    lags = []
    mean_squares = []
    for shift in np.unique(shifts):
        squared_differences = (field[shift:] - field[:-shift]) ** 2
        if np.isfinite(squared_differences).any():
            lags.append(np.mean(coordinates[shift:] - coordinates[:-shift]))
            mean_squares.append(np.nanmean(squared_differences))
    return _Variogram(np.array(lags), np.maximum.accumulate(np.array(mean_squares)))
