"""Reducing a large data set to a few thousand observations, by averaging and subsampling."""

from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.gridding import SampleGrid, estimate_noise_std
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue

# Sensor readings of all experiments together. At 1% noise, this many determine a flux more
# precisely than its table represents it.
MAX_FITTED_READINGS = 2000
# No experiment is reduced to fewer sensor readings than this. Heuristic.
_MIN_READINGS_PER_EXPERIMENT = 200
# The noise estimated from block means, over what independent noise alone would leave in them.
# Beyond this ratio, the blocks no longer resolve the signal. Heuristic.
_MAX_NOISE_RATIO = 1.3
# Block sizes that are tried, in a geometric sequence. Heuristic.
_BLOCK_SIZE_COUNT = 8


def reduce_observations(
    experiments: list[Experiment], rng: np.random.Generator
) -> list[Experiment]:
    """Limit the sensor readings to about `MAX_FITTED_READINGS`, split evenly between experiments.

    Neighbouring readings are averaged as far as that loses no signal. If too many remain, a random
    subset is kept. Each other observation type is subsampled to half of an experiment's limit.
    """
    max_count = max(MAX_FITTED_READINGS // len(experiments), _MIN_READINGS_PER_EXPERIMENT)
    return [
        replace(experiment, observations=_reduce_table(experiment.observations, max_count, rng))
        for experiment in experiments
    ]


def subsample_observations(
    experiments: list[Experiment], count: float, rng: np.random.Generator
) -> list[Experiment]:
    """Keep about `count` random observations of each type, split evenly between experiments."""
    subsampled = []
    for experiment in experiments:
        data = experiment.observations
        probabilities = _compute_keep_probabilities(data, count / len(experiments))
        subsampled.append(experiment.select_rows(rng.random(len(data)) < probabilities))
    return subsampled


def _compute_keep_probabilities(data: ObservationTable, count: float) -> Floats:
    """Return the probability (data,) that leaves `count` rows of each type. It may exceed 1."""
    return count / np.bincount(data.operator_index)[data.operator_index]


def _reduce_table(
    data: ObservationTable, max_count: int, rng: np.random.Generator
) -> ObservationTable:
    if not data.is_measured.all():
        return data
    probabilities = _compute_keep_probabilities(data, max_count / 2)
    if (probabilities[~data.is_sensor] < 1).any():
        data = data.take(data.is_sensor | (rng.random(len(data)) < probabilities))
    if data.is_sensor.sum() <= max_count:
        return data
    averaged = _average_while_resolved(data.take(data.is_sensor), max_count)
    kept_rows = np.sort(rng.permutation(len(averaged))[:max_count])
    return ObservationTable.concatenate(averaged.take(kept_rows), data.take(~data.is_sensor))


def _average_while_resolved(readings: ObservationTable, target_count: int) -> ObservationTable:
    """Average over ever larger blocks, down to `target_count` rows or until signal is lost."""
    noise_std = estimate_noise_std(readings.t, readings.coordinate, readings.value)
    max_block_size = np.ceil(len(readings) / target_count)
    block_sizes = np.geomspace(2, max_block_size, _BLOCK_SIZE_COUNT).round().astype(int)
    accepted = readings
    for block_size in np.unique(block_sizes):
        means = _average_blocks(readings, block_size)
        expected_std = noise_std * np.sqrt(len(means) / len(readings))
        actual_std = estimate_noise_std(means.t, means.coordinate, means.value)
        if actual_std > _MAX_NOISE_RATIO * expected_std:
            break
        accepted = means
    return accepted


def _average_blocks(readings: ObservationTable, block_size: int) -> ObservationTable:
    """Average `block_size` neighbours along time or position, whichever has more samples."""
    grid = SampleGrid.from_samples(readings.t, readings.coordinate)
    row, column = grid.row, grid.column
    if grid.t.size >= grid.x.size:
        row = row // block_size
    else:
        column = column // block_size
    _, first_rows, block_index, counts = np.unique(
        row * grid.x.size + column, return_index=True, return_inverse=True, return_counts=True
    )

    def compute_means(values: Floats) -> Floats:
        # Relative to each block's first value, so that equal values have exactly that mean.
        first_values = values[first_rows]
        return first_values + np.bincount(block_index, values - first_values[block_index]) / counts

    return ObservationTable.from_arrays(
        PointValue(),
        compute_means(readings.t),
        compute_means(readings.coordinate),
        compute_means(readings.value),
        np.sqrt(compute_means(readings.sigma**2) / counts),
    )
