"""Binning of scattered readings onto a time-position grid whose size is linear in their count."""

from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers

# Median absolute n-th difference of independent standard normals, by order n:
# 0.6745 * sqrt(binomial(2n, n)).
_MEDIAN_ABSOLUTE_DIFFERENCE = {1: 0.954, 3: 3.016}


class SampleGrid(NamedTuple):
    """A rectangular grid, and the cell of each reading on it."""

    t: Floats  # (times,)
    x: Floats  # (positions,)
    row: Integers  # (readings,): index into `t`
    column: Integers  # (readings,): index into `x`

    @classmethod
    def from_samples(cls, t: Floats, x: Floats) -> "SampleGrid":
        """Build the grid of readings at times `t` and positions `x`, both (readings,).

        An axis consists of the distinct coordinates if the readings have them in common, and of
        bins otherwise.
        """
        positions, column = _bin_coordinates(
            x, max_distinct=max(t.size // 2, 1), bin_count=int(np.ceil(np.sqrt(t.size)))
        )
        readings_per_position = int(np.ceil(t.size / positions.size))
        times, row = _bin_coordinates(
            t, max_distinct=2 * readings_per_position, bin_count=readings_per_position
        )
        return cls(times, positions, row, column)

    def compute_cell_means(self, values: Floats) -> Floats:
        """Average `values` (readings,) by cell. Returns (times, positions), NaN in empty cells."""
        cell_index = self.row * self.x.size + self.column
        cell_count = self.t.size * self.x.size
        counts = np.bincount(cell_index, minlength=cell_count)
        means = np.bincount(cell_index, values, cell_count) / np.where(counts, counts, np.nan)
        return means.reshape(self.t.size, self.x.size)


def _bin_coordinates(values: Floats, max_distinct: int, bin_count: int) -> tuple[Floats, Integers]:
    """Return the grid coordinates and each value's index, binning above `max_distinct` values."""
    distinct, index = np.unique(values, return_inverse=True)
    if distinct.size <= max_distinct:
        return distinct, index
    bin_index = index * bin_count // distinct.size
    return np.bincount(bin_index, values) / np.bincount(bin_index), bin_index


def estimate_noise_std(t: Floats, x: Floats, c: Floats) -> float:
    """Estimate the standard deviation of the measurement noise, in the unit of `c`.

    The median absolute first and third differences, in time and in space, each give an estimate.
    The signal inflates all four, so the smallest is returned; 0 if no readings are adjacent.
    """
    field = SampleGrid.from_samples(t, x).compute_cell_means(c)
    estimates = []
    for order, unit_noise_median in _MEDIAN_ABSOLUTE_DIFFERENCE.items():
        for axis in (0, 1):
            differences = abs(np.diff(field, order, axis))
            if np.isfinite(differences).any():
                estimates.append(np.nanmedian(differences) / unit_noise_median)
    return float(min(estimates, default=0.0))
