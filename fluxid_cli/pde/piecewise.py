"""Piecewise constant functions of position or time."""

from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats


class PiecewiseConstant(NamedTuple):
    """A right-continuous step function: `values[i]` on [breakpoints[i - 1], breakpoints[i]).

    `breakpoints` is sorted and has one element fewer than `values`. The first and last values
    extend to infinity.
    """

    values: Floats
    breakpoints: Floats = np.empty(0)

    @classmethod
    def from_samples(cls, points: Floats, values: Floats) -> "PiecewiseConstant":
        """Build the nearest-neighbour interpolant of `values` at the sorted `points`."""
        return cls(values, (points[1:] + points[:-1]) / 2)

    def __call__(self, points: Floats) -> Floats:
        return self.values[np.searchsorted(self.breakpoints, points, side="right")]

    def integrate_between(self, start: float, stops: Floats) -> Floats:
        """Return the integral from `start` to each of `stops`, which are at least `start`."""
        knots = np.array([start, *self.breakpoints[self.breakpoints > start]])
        knot_integrals = np.append(0, np.cumsum(self(knots[:-1]) * np.diff(knots)))
        last_knot = (knots.searchsorted(stops, side="right") - 1).clip(0)
        return knot_integrals[last_knot] + self(knots)[last_knot] * (stops - knots[last_knot])

    def get_segments(self, start: float, stop: float) -> tuple[Floats, Floats]:
        """Return the value and the length of each constant segment between `start` and `stop`."""
        is_inside = (self.breakpoints > start) & (self.breakpoints < stop)
        knots = np.array([start, *self.breakpoints[is_inside], stop])
        return self(knots[:-1]), np.diff(knots)
