"""Samples of the unknown flux, each with a low-rank Gaussian approximation of its prior."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fluxid_cli.arrays import Floats

MAX_MODE_COUNT = 12  # heuristic: further modes add little to the width of a band
_RANK_TOLERANCE = 1e-9  # of the largest singular value; heuristic: a smaller one is rounding error

# Maps tables (..., entries) to the data of one layout (..., data), divided by their noise std.
Simulator = Callable[[Floats], Floats]


class FluxSamples(NamedTuple):
    """Candidates for the true flux, with the principal components of the prior of each.

    A table holds f at its nodes, followed by D if the law has diffusion. Under the prior of a
    sample, table = mean + Σₖ zₖ modeₖ, with independent zₖ ~ N(0, 1).
    """

    tables: Floats  # (samples, entries)
    modes: Floats  # (samples, modes, entries), each scaled to one standard deviation
    latents: Floats  # (samples, modes): z of each table
    grid_modes: Floats  # (samples, modes, grid): the modes of f on the grid of `design.focus`
    truncated_variance: Floats  # (samples, grid): the variance of f in the omitted modes

    @classmethod
    def from_prior_draws(cls, tables: Floats, prior_draws: Floats, grid_matrix: Floats) -> Self:
        """Compute the modes by a singular value decomposition of `prior_draws`.

        Args:
            tables: (samples, entries).
            prior_draws: (samples, draws, entries), or (1, draws, entries) for a common prior.
            grid_matrix: (entries, grid): interpolates a table to f on the grid.
        """
        means = prior_draws.mean(axis=1)
        anomalies = (prior_draws - means[:, None]) / np.sqrt(prior_draws.shape[1] - 1)
        _, stds, directions = np.linalg.svd(anomalies, full_matrices=False)
        rank = int((stds > _RANK_TOLERANCE * stds[:, :1]).sum(axis=1).min())
        mode_count = min(MAX_MODE_COUNT, rank)
        projections = (directions[:, :mode_count] @ (tables - means)[..., None])[..., 0]
        modes = stds[..., None] * directions
        grid_modes = modes @ grid_matrix

        def broadcast_to_samples(array: Floats) -> Floats:
            return np.broadcast_to(array, (len(tables), *array.shape[1:]))

        return cls(
            tables=tables,
            modes=broadcast_to_samples(modes[:, :mode_count]),
            latents=projections / stds[:, :mode_count],
            grid_modes=broadcast_to_samples(grid_modes[:, :mode_count]),
            truncated_variance=broadcast_to_samples((grid_modes[:, mode_count:] ** 2).sum(axis=1)),
        )

    def perturb_tables(self, offsets: Floats) -> Floats:
        """Map `offsets` of z, (samples, members, modes), to tables (samples, members, entries)."""
        return self.tables[:, None] + offsets @ self.modes


def compute_geometric_mean_rms(values: Floats) -> float:
    """Reduce `values` (samples, grid) by the RMS over c, then the geometric mean over samples."""
    mean_squares = (np.atleast_2d(values) ** 2).mean(axis=1)
    return float(np.exp(np.log(mean_squares).mean() / 2))
