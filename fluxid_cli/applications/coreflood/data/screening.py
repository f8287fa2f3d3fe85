"""Screens for the columns of a flood's history.

The common screens for outages, stuck sensors and spikes compare neighbouring sensors, and a history
has none: they would take its plateaus and its steps at a change of rate for faults.
"""

from collections.abc import Iterator

import numpy as np

from fluxid_cli.applications.coreflood.data.noise import estimate_history_noise
from fluxid_cli.applications.coreflood.data.pump import build_rate
from fluxid_cli.arrays import Mask
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.data.screening import Screen, apply_screens, build_sentinel_screen
from fluxid_cli.model.units import Units

# The constants of this module are heuristic.
_MAX_SET_POINT = 5000  # in the file's unit: a rate of 99 or 255 is a set point, and 9999 is not
_NOISE_WINDOW = 8  # readings on each side of a dropout, from which the noise is estimated
_MIN_JUMP_TO_NOISE = 8  # standard deviations between zero and the readings around a dropout
_MIN_JUMP_TO_RESOLUTION = 3  # the same in last digits, so that rounding to zero is no dropout
_MIN_RATE_RATIO = 0.5  # of the previous rate; below it, the pump explains a drop of zero

_DROPOUT_QUALIFIER = "from a logger dropout"
_CUMULATIVE_TYPES = "injected", "produced"
_INSTANTANEOUS_TYPES = "rate", "fraction", "pressure_drop"


def select_history_screens(series: MeasurementSeries) -> list[Screen]:
    """Return the screens that need no other series: sentinels, and dropouts of a volume."""
    if series.measures == "rate":
        return [build_sentinel_screen((0, _MAX_SET_POINT * series.unit_factor))]
    if series.measures == "fraction":
        return [build_sentinel_screen((0, 1))]
    if series.measures in _CUMULATIVE_TYPES:
        return [
            build_sentinel_screen(),
            Screen("zero", _detect_volume_dropouts, _DROPOUT_QUALIFIER),
        ]
    return [build_sentinel_screen()]


def screen_faulty_rows(record: ExperimentRecord) -> ExperimentRecord:
    """Remove rates, fractions and pressures of at most 0 from rows whose volume was removed.

    A zero alone could be a shut-in. Beside a missing volume, it is part of the same dropout.
    """

    def detect_faults(series: MeasurementSeries) -> Mask:
        faulty_rows = [
            row
            for measures in _CUMULATIVE_TYPES
            if any(volume.path == series.path for volume in record.get_series(measures))
            for row in record.screened_rows.get(measures, ())
        ]
        return np.isin(series.rows, faulty_rows) & (series.c <= 0)

    screen = Screen("reading", detect_faults, "whose row has no volume")
    return apply_screens(record, lambda s: [screen] if s.measures in _INSTANTANEOUS_TYPES else [])


def screen_pressure_dropouts(record: ExperimentRecord, units: Units) -> ExperimentRecord:
    """Remove sudden zeros of the pressure drop, unless the pump stopped or slowed then."""

    def detect_faults(series: MeasurementSeries) -> Mask:
        is_dropout = np.zeros(series.t.size, bool)
        if runs := list(_find_sudden_zero_runs(series)):
            rate = build_rate(record, units)
            rates = rate.values[rate.breakpoints.searchsorted(series.t)]  # up to each reading
            for run in runs:
                is_dropout[run] = rates[run].min() > _MIN_RATE_RATIO * rates[run.start - 1]
        return is_dropout

    screen = Screen("zero", detect_faults, _DROPOUT_QUALIFIER)
    return apply_screens(record, lambda s: [screen] if s.measures == "pressure_drop" else [])


def _detect_volume_dropouts(series: MeasurementSeries) -> Mask:
    is_dropout = np.zeros(series.t.size, bool)
    for run in _find_sudden_zero_runs(series):
        is_dropout[run] = True
    return is_dropout


def _find_sudden_zero_runs(series: MeasurementSeries) -> Iterator[slice]:
    """Yield each run of exact zeros whose adjacent readings are clearly positive.

    A run at the start of the series is excluded: nothing has been produced or pumped yet.
    """
    is_zero = series.c == 0
    nonzero_indices = np.flatnonzero(~is_zero)
    value_gaps = np.diff(np.unique(series.c[~is_zero]))
    resolution = value_gaps.min() if value_gaps.size else 0.0
    run_bounds = np.flatnonzero(np.diff(is_zero, prepend=False, append=False)).reshape(-1, 2)
    for start, stop in run_bounds[run_bounds[:, 0] > 0].tolist():
        split = int(nonzero_indices.searchsorted(start))
        window = nonzero_indices[max(split - _NOISE_WINDOW, 0) : split + _NOISE_WINDOW]
        noise_std = estimate_history_noise(series.t[window], series.c[window])
        threshold = max(_MIN_JUMP_TO_NOISE * noise_std, _MIN_JUMP_TO_RESOLUTION * resolution)
        adjacent_values = series.c[nonzero_indices[split - 1 : split + 1]]
        if adjacent_values.min() > threshold:
            yield slice(start, stop)
