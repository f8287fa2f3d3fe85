"""Detection of isolated outliers, before any flux is fitted."""

from collections.abc import Callable

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.gridding import SampleGrid

# Maps times, positions and values, each (readings,), to the mask of faulty readings.
FaultDetector = Callable[[Floats, Floats, Floats], Mask]

# Distance of a spike from the range of its neighbours, in spans of the data: more than a passing
# pulse would give; heuristic.
_SPIKE_THRESHOLD = 0.4
# The same at the first and last times, which have neighbours on one side only; heuristic.
_ENDPOINT_SPIKE_THRESHOLD = 1.0
_NOISE_MARGIN = 8  # median steps between readings, added to either threshold; heuristic
# Deviation from the median, relative to the largest at the adjacent sensors: more than a pulse
# decays between two sensors; heuristic.
_MAX_AMPLITUDE_RATIO = 10
_SPAN_QUANTILES = (0.05, 0.95)

# (time, position) index offsets.
_PREVIOUS_TIME = [(-1, 0)]
_ALL_NEIGHBOURS = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)]


def detect_spikes(t: Floats, x: Floats, c: Floats) -> Mask:
    """Flag readings that are inconsistent with their neighbours in time and space.

    The likelihood tolerates outliers, but not one that sets the range of c, a boundary condition,
    the initial state or a score. The arguments and the result are (readings,).
    """
    grid = SampleGrid.from_samples(t, x)
    field = np.pad(grid.compute_cell_means(c), 1, constant_values=np.nan)
    row = grid.row + 1
    column = grid.column + 1

    def get_neighbours(offsets: list[tuple[int, int]]) -> Floats:
        return np.array([field[row + i, column + j] for i, j in offsets])

    median = np.median(c)
    median_step = np.median(np.maximum(_compute_excess(c, get_neighbours(_PREVIOUS_TIME)), 0))
    low, high = np.quantile(c, _SPAN_QUANTILES)
    span = high - low

    # A pulse or a jam is rare, and so lies outside the span, but its neighbours rise with it.
    neighbours = get_neighbours(_ALL_NEIGHBOURS)
    local_amplitude = np.nan_to_num(np.fmax.reduce(abs(neighbours - median)))
    is_endpoint = (grid.row == 0) | (grid.row == grid.t.size - 1)
    relative_threshold = np.where(is_endpoint, _ENDPOINT_SPIKE_THRESHOLD, _SPIKE_THRESHOLD)
    threshold = relative_threshold * np.maximum(span, local_amplitude) + _NOISE_MARGIN * median_step
    is_isolated = _compute_excess(c, neighbours) > threshold
    if grid.x.size <= 2:
        return is_isolated

    # A fault may last for several readings, but a real wave would reach an adjacent sensor.
    sensor_amplitudes = np.fmax.reduce(abs(field - median))
    adjacent_amplitude = np.fmax(sensor_amplitudes[column - 1], sensor_amplitudes[column + 1])
    reference_amplitude = np.fmax(adjacent_amplitude, span)
    is_burst = abs(c - median) > _MAX_AMPLITUDE_RATIO * reference_amplitude
    return is_isolated | (is_burst & (reference_amplitude > 0))


def _compute_excess(c: Floats, neighbours: Floats) -> Floats:
    """Return how far each reading lies outside the range of `neighbours` (offsets, readings)."""
    return np.nan_to_num(np.fmax(np.fmin.reduce(neighbours) - c, c - np.fmax.reduce(neighbours)))
