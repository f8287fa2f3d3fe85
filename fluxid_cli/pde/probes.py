"""Probes: the functionals of c(x, t) that a solver evaluates while it runs."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers


class ProbeType(IntEnum):
    """The quantity that a probe returns."""

    VALUE = 0  # c at a position, averaged over the sensor's width
    # Front probes: the outermost position at which c is above or below a level. If there is none,
    # the result is the opposite boundary.
    LEFTMOST_ABOVE = 1
    LEFTMOST_BELOW = 2
    RIGHTMOST_ABOVE = 3
    RIGHTMOST_BELOW = 4
    CUMULATIVE_FLUX = 5  # the total flux through a position, integrated from the start time
    MEAN = 6  # the mean of c over the domain
    TABLE_INTEGRAL = 7  # the integral over the domain of a tabulated function of c
    # c on the face of a THRESHOLD_OUTFLOW boundary. A thin boundary layer separates it from the
    # last cell.
    OUTLET_FACE = 8

    @property
    def is_front(self) -> bool:
        return ProbeType.LEFTMOST_ABOVE <= self <= ProbeType.RIGHTMOST_BELOW


class Probes(NamedTuple):
    """A table of probes, with one element of each array per probe."""

    t: Floats
    coordinate: Floats  # a level of c for a front probe, and a position for the others
    type: Integers  # a `ProbeType`

    @classmethod
    def from_grid(cls, times: Floats, positions: Floats) -> "Probes":
        """Build VALUE probes whose results reshape to (times, positions)."""
        coordinates = np.empty((times.size, positions.size))
        coordinates[:] = positions
        probe_types = np.full(coordinates.size, ProbeType.VALUE.value, np.int8)
        return cls(times.repeat(positions.size), coordinates.ravel(), probe_types)

    @classmethod
    def concatenate(cls, *parts: "Probes") -> "Probes":
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Probes":
        return Probes(self.t[rows], self.coordinate[rows], self.type[rows])

    def merge_with(self, others: "Probes") -> tuple["Probes", Integers]:
        """Append the probes of `others` that are not present yet.

        Returns:
            The merged probes, and the index in them of each probe of `others`.
        """
        probe_count = self.t.size
        combined = Probes.concatenate(self, others)
        # Rows are compared as raw bytes, which sort ten times as fast. Adding 0 turns -0 into 0.
        keys = (np.column_stack(combined) + 0.0).view("V24")
        _, first_rows, key_indices = np.unique(keys, return_index=True, return_inverse=True)
        merged_rows = np.union1d(np.arange(probe_count), first_rows)
        other_rows = first_rows[key_indices.ravel()[probe_count:]]
        return combined.take(merged_rows), merged_rows.searchsorted(other_rows)
