"""Credible intervals, and metrics that compare posterior draws with a known truth."""

from typing import NamedTuple, TypedDict

import numpy as np

from fluxid_cli.arrays import Floats, Mask

# Values that differ by less than this fraction of the largest magnitude count as equal. Where the
# flux is constrained, draws and truth differ only by rounding.
_RELATIVE_TOLERANCE = 1e-9


class CredibleInterval(NamedTuple):
    """The mean and the pointwise central 90% interval of a distribution."""

    mean: Floats
    q05: Floats
    q95: Floats

    @classmethod
    def from_draws(cls, draws: Floats) -> "CredibleInterval":
        """Summarise `draws` along the first axis.

        With Weibull plotting positions, the interval contains a new draw with probability 0.9.
        """
        q05, q95 = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
        return cls(draws.mean(axis=0), q05, q95)

    def contains_values(self, values: Floats) -> Mask:
        """Return the mask of `values` that lie in the interval, up to rounding."""
        tolerance = _RELATIVE_TOLERANCE * abs(values).max()
        return (self.q05 - tolerance <= values) & (values <= self.q95 + tolerance)


class FluxScores(TypedDict, total=False):
    """The accuracy of a flux posterior. All but `coverage` are relative to the truth's RMS."""

    error: float  # RMS error of the posterior mean
    coverage: float  # fraction of the grid on which the 90% interval contains the truth
    band_width: float  # mean width of the 90% interval
    crps: float  # mean continuous ranked probability score


def compute_rms(values: Floats) -> float:
    """Return the root mean square of all `values`."""
    return float(np.sqrt(np.mean(np.square(values))))


def compute_crps(draws: Floats, truth: Floats) -> Floats:
    """Return the continuous ranked probability score (Gneiting and Raftery 2007) at each point.

    CRPS = E|X - truth| - E|X - X'| / 2, where X and X' are independent draws. Lower is better.

    Args:
        draws: Shape (draws, points).
        truth: Shape (points,).
    """
    count = len(draws)
    # The mean over all pairs is a weighted sum of the order statistics.
    order_weights = 2 * np.arange(1, count + 1) - count - 1
    half_mean_difference = order_weights @ np.sort(draws, axis=0) / count**2
    return abs(draws - truth).mean(axis=0) - half_mean_difference


def compute_flux_scores(draws: Floats, truth: Floats) -> FluxScores:
    """Compare flux `draws` (draws, points) with `truth` (points,) on an even grid of c.

    The first point must be the lowest c. The flux is fixed there, so coverage excludes it.
    """
    interval = CredibleInterval.from_draws(draws)
    truth_rms = compute_rms(truth) or np.nan
    return {
        "error": compute_rms(interval.mean - truth) / truth_rms,
        "coverage": float(interval.contains_values(truth)[1:].mean()),
        "band_width": float((interval.q95 - interval.q05).mean() / truth_rms),
        "crps": float(compute_crps(draws, truth).mean() / truth_rms),
    }


def compute_rank(truth: Floats, draws: Floats) -> Floats:
    """Return the rank of `truth` (points,) among `draws` (draws, points), scaled to (0, 1).

    Ties count as one half. The ranks of a calibrated posterior are uniformly distributed.
    """
    tolerance = _RELATIVE_TOLERANCE * abs(truth).max()
    below_count = (draws < truth - tolerance).sum(axis=0)
    tie_count = (abs(draws - truth) <= tolerance).sum(axis=0)
    return (below_count + tie_count / 2 + 0.5) / (len(draws) + 1)
