"""Quantities that are derived from several results, or from a known truth, for a report."""

from typing import Any, NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers

NOMINAL_COVERAGE = 0.9
# In standard errors: 3 rather than 2, because about ten intervals of c are tested at once.
_COVERAGE_TOLERANCE = 3


class FluxFamily(NamedTuple):
    """The fluxes that were identified at several values of χ, and their relative errors."""

    chi: Floats  # (values,), increasing
    c: Floats  # (points,)
    identified: Floats  # (values, points): the mean over seeds
    truth: Floats  # (values, points)
    fitted_errors: list[Floats]  # (seeds,) per value of χ: of the flux that was fitted there
    left_out_errors: list[Floats]  # (seeds,) per value of χ: of the flux from its neighbours

    def build_error_table(self) -> list[dict[str, Any]]:
        """Return one row per value of χ, with the median of each error over the seeds."""
        return [
            {"chi": chi, "error_fitted": np.median(fitted), "error_left_out": np.median(left_out)}
            for chi, fitted, left_out in zip(
                self.chi, self.fitted_errors, self.left_out_errors, strict=True
            )
        ]


class ReferenceSolution(NamedTuple):
    """The envelopes of a run's true flux, and the solution with that flux."""

    lower_envelope: Integers  # indices into the grid of c: vertices of the lower convex envelope
    upper_envelope: Integers  # vertices of the upper concave envelope
    x: Floats  # (positions,)
    profiles: dict[float, Floats]  # c (positions,), by time


def compute_pointwise_coverage(ranks: Floats) -> tuple[Floats, float]:
    """Compute how often the central 90% band contains the true flux, at each value of c.

    Args:
        ranks: (trials, points): the rank of the true flux among the draws, in [0, 1].

    Returns:
        The coverage (points,), and the deviation from 0.9 that sampling error can explain:
        3 √(0.9 · 0.1 / trials).
    """
    coverage = (abs(ranks - 0.5) <= NOMINAL_COVERAGE / 2).mean(axis=0)
    standard_error = np.sqrt(NOMINAL_COVERAGE * (1 - NOMINAL_COVERAGE) / len(ranks))
    return coverage, _COVERAGE_TOLERANCE * standard_error
