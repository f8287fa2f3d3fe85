"""Detection of values that a logger writes in place of a reading: sentinels, outages, stuck values.

Each detector takes times, positions and values, all (readings,), and returns the mask of the
faulty readings. All thresholds are heuristic. A "span" is the width of the range of valid readings.
"""

import re
from itertools import pairwise

import numpy as np

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.gridding import SampleGrid

_COMMON_SENTINEL = re.compile(
    r"-1|-?9{2,}(\.9+)?|-8{3,}|-9+\.9+|-?[67]999|-?3276[78]|255|1023|4095|65535|-?214748364[78]"
)
_PHYSICAL_LIMITS = (0, 1, 100)  # of a fraction or a percentage, at which real readings saturate

# Sentinels
_SPAN_QUANTILES = (0.01, 0.99)
_EXTREME_VALUE_COUNT = 10  # round values at each end of the range that may be common sentinels
_MIN_UNLISTED_REPEATS = 3  # occurrences of an extreme value that is not a common sentinel
_MIN_SENTINEL_DISTANCE = 2  # spans beyond the other readings: no wave goes that far
_MAX_NEGATIVE_NOISE = 0.2  # spans by which noise may take a concentration below zero
_NEGATIVE_SENTINEL_MARGIN = 0.05  # spans between a sentinel and readings that noise made negative
_MAX_DISCRETE_STATES = 10  # so few distinct values may be noise-free piecewise-constant data

# Outages
_MIN_OUTAGE_SENSORS = 3  # that report the same value
_MIN_OUTAGE_JUMP = 5  # median steps between readings

# Stuck values
_MIN_RUN_LENGTH = 5  # equal consecutive readings
_FALSE_ALARM_PROBABILITY = 0.01  # that noise gives a flagged run anywhere in the data
_MAX_REPEAT_PROBABILITY = 0.25  # above it, readings are too coarse for a repeat to be evidence
_MIN_REPEAT_PROBABILITY = 0.02  # a margin for periods with less noise
# For Gaussian noise, P(repeat) = this * resolution / (median absolute fourth difference):
# 0.6745 * sqrt(70) / sqrt(4 pi).
_GAUSSIAN_REPEAT_FACTOR = 1.6
_MIN_RESOLUTION = 1e-5  # spans
_MIN_NOISE_SAMPLES = 10  # pairs of fourth differences needed to recognise noise
_MIN_PLATEAU_OVERLAP = 0.3  # fraction of a run in which a neighbour on its plateau reads the same
_MAX_NEIGHBOUR_DIFFERENCE = 0.25  # spans: more than noise or a smooth profile gives
_TINY = 1e-300  # prevents division by zero


def detect_sentinels(t: Floats, x: Floats, c: Floats) -> Mask:
    """Flag sentinel values, such as -999, that lie far from all other readings.

    In non-negative data, a common negative sentinel is flagged even if it is close to the range.
    """
    values, counts = np.unique(c, return_counts=True)
    common = _find_common_sentinels(values)
    candidates = set(common)
    if 2 * values.size > c.size:  # where readings rarely repeat, any number may be a sentinel
        extremes = values[[0, -1]][counts[[0, -1]] >= _MIN_UNLISTED_REPEATS]
        candidates |= set(extremes.tolist()) - set(_PHYSICAL_LIMITS)

    valid = c[~np.isin(c, list(candidates))]
    if not valid.size:
        return np.zeros(c.size, bool)
    low, high = np.quantile(valid, _SPAN_QUANTILES)
    span = high - low
    if not span:
        return np.zeros(c.size, bool)

    min_distance = _MIN_SENTINEL_DISTANCE * span
    sentinels = [value for value in candidates if max(low - value, value - high) > min_distance]
    if low > -_MAX_NEGATIVE_NOISE * span and values.size > _MAX_DISCRETE_STATES:
        lower_limit = low - _NEGATIVE_SENTINEL_MARGIN * span if low < 0 else 0
        sentinels += [value for value in common if value < lower_limit]
    return np.isin(c, sentinels)


def _find_common_sentinels(values: Floats) -> set[float]:
    """Return the most extreme of the sorted distinct `values` that match `_COMMON_SENTINEL`."""
    round_values = values[(abs(values) >= 1) & (values == values.round(3))]
    extremes = np.append(round_values[:_EXTREME_VALUE_COUNT], round_values[-_EXTREME_VALUE_COUNT:])
    return {value for value in extremes.tolist() if _COMMON_SENTINEL.fullmatch(f"{value:.10g}")}


def detect_outages(t: Floats, x: Floats, c: Floats) -> Mask:
    """Flag periods in which all sensors jump to the same value and stay until all jump back."""
    grid = SampleGrid.from_samples(t, x)
    field = grid.compute_cell_means(c)
    sensor_counts = np.isfinite(field).sum(axis=1)
    maxima = np.fmax.reduce(field, axis=1)
    is_uniform = (sensor_counts >= _MIN_OUTAGE_SENSORS) & (maxima == np.fmin.reduce(field, axis=1))
    uniform_values = np.where(is_uniform, maxima, np.nan)
    steps = abs(np.diff(field[~is_uniform], axis=0))
    if not (steps > 0).any():
        return np.zeros(c.size, bool)

    min_jump = _MIN_OUTAGE_JUMP * np.median(steps[steps > 0])
    is_outage = np.zeros(grid.t.size, bool)
    for start, stop in _find_constant_runs(uniform_values):
        if stop == 1:  # a uniform first profile is an initial condition
            continue
        jumps = [
            np.nanmedian(abs(field[row] - uniform_values[start]))
            for row in (start - 1, stop)
            if 0 <= row < len(field) and sensor_counts[row]
        ]
        is_outage[start:stop] = min(jumps, default=0) > min_jump
    return is_outage[grid.row]


def _find_constant_runs(values: Floats) -> list[tuple[int, int]]:
    """Return the start and stop indices of each run of one finite value."""
    edges = np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan) != 0).tolist()
    return [(start, stop) for start, stop in pairwise(edges) if np.isfinite(values[start])]


def detect_stuck_values(t: Floats, x: Floats, c: Floats) -> Mask:
    """Flag runs of equal readings that are too long for the noise level, except real plateaus.

    If a reading repeats by chance with probability p, a run of length n among N readings is
    suspect when N p^(n - 1) is at most `_FALSE_ALARM_PROBABILITY`.
    """
    order = np.lexsort((t, x))
    values = c[order]
    steps = np.diff(values)
    is_same_sensor = np.diff(x[order]) == 0
    run_index = np.append(0, np.cumsum(~is_same_sensor | (steps != 0)))
    run_lengths = np.bincount(run_index)
    is_varying = run_lengths[run_index] < _MIN_RUN_LENGTH

    is_stuck = np.zeros(c.size, bool)
    varying_steps = np.where(is_same_sensor & is_varying[1:] & is_varying[:-1], steps, np.nan)
    repeat_probability = _estimate_repeat_probability(varying_steps, np.unique(c))
    if repeat_probability > _MAX_REPEAT_PROBABILITY:
        return is_stuck
    significant_length = 1 + np.log(_FALSE_ALARM_PROBABILITY / c.size) / np.log(repeat_probability)

    grid = SampleGrid.from_samples(t, x)
    field = grid.compute_cell_means(c)
    valid_range = (values[is_varying].min(), values[is_varying].max())
    sensor_varies = np.bincount(grid.column[order], is_varying, grid.x.size) > _MIN_RUN_LENGTH
    run_starts = run_lengths.cumsum() - run_lengths
    for run in np.flatnonzero(run_lengths >= max(_MIN_RUN_LENGTH, significant_length)):
        readings = order[run_starts[run] :][: run_lengths[run]]
        column = grid.column[readings[0]]
        is_stuck[readings] = _is_stuck_run(
            c[readings[0]], field, grid.row[readings], column, valid_range, sensor_varies[column]
        )
    return is_stuck


def _estimate_repeat_probability(steps: Floats, distinct_values: Floats) -> float:
    """Estimate the probability that a reading equals the previous one while c is constant.

    Noise is recognised by fourth differences that alternate in sign. Without it, the result is 1.

    Args:
        steps: Differences of consecutive readings; NaN between sensors and in long runs.
        distinct_values: The sorted distinct readings, whose spacing gives the resolution.
    """
    fourth_differences = np.diff(steps, 3)
    products = fourth_differences[1:] * fourth_differences[:-1]
    products = products[~np.isnan(products)]
    if products.size < _MIN_NOISE_SAMPLES or np.mean(products < 0) <= 0.5:
        return 1.0
    resolution = max(np.diff(distinct_values).min(), _MIN_RESOLUTION * np.ptp(distinct_values))
    observed = np.mean(steps[~np.isnan(steps)] == 0)
    expected = _GAUSSIAN_REPEAT_FACTOR * resolution / np.nanmedian(abs(fourth_differences) + _TINY)
    return float(max(observed, expected, _MIN_REPEAT_PROBABILITY))


def _is_stuck_run(
    value: float,
    field: Floats,
    rows: Integers,
    column: int,
    valid_range: tuple[float, float],
    sensor_varies: bool,
) -> bool:
    """Decide whether a long run of `value` is a fault, as opposed to a set point or a plateau.

    Args:
        value: The repeated reading.
        field: All readings, (times, sensors).
        rows: The time indices of the run.
        column: The index of its sensor.
        valid_range: The range of the readings outside long runs.
        sensor_varies: Whether this sensor shows noise at other times.
    """
    low, high = valid_range
    sensor_count = field.shape[1]
    series = field[:, column]
    adjacent_columns = [index for index in (column - 1, column + 1) if 0 <= index < sensor_count]
    is_noise_free_boundary = len(adjacent_columns) < 2 and not sensor_varies
    if is_noise_free_boundary and np.nanmax(series) > np.nanmin(series):
        return False  # a set point that changes in steps

    before_and_after = series[np.clip([rows[0] - 1, rows[-1] + 1], 0, series.size - 1)]
    is_abrupt = (abs(before_and_after - value) > _MAX_NEIGHBOUR_DIFFERENCE * (high - low)).all()
    is_in_minority = 2 * (field == value).any(axis=0).sum() < sensor_count
    if is_abrupt and is_in_minority and not low <= value <= high:
        return True  # a dropout, even if an adjacent sensor has it too
    neighbours = field[rows[:, None], np.array(adjacent_columns, int)]
    return not _is_plateau(value, neighbours, valid_range, sensor_varies)


def _is_plateau(
    value: float, neighbours: Floats, valid_range: tuple[float, float], sensor_varies: bool
) -> bool:
    """Decide whether the adjacent sensors' readings (run times, 1 or 2) support a real plateau."""
    if (neighbours == value).any(axis=1).mean() > _MIN_PLATEAU_OVERLAP:
        return True
    low, high = valid_range
    is_boundary = neighbours.shape[1] < 2
    differences = abs(neighbours - value)
    max_difference = _MAX_NEIGHBOUR_DIFFERENCE * (high - low)
    if low < value < high and value not in _PHYSICAL_LIMITS:
        # A boundary sensor without noise may be a set point, if its neighbour ever comes close.
        return bool(is_boundary and not sensor_varies and (differences < max_difference).any())
    # Clear water or a saturated core reads exactly, but not for long between two sensors that
    # both read something else.
    is_isolated = (differences > max_difference).all(axis=1)
    return is_boundary or bool(is_isolated.mean() < 0.5)
