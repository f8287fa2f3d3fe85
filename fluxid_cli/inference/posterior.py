"""The posterior that every sampler draws from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.convergence import compute_r_hat
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.prior import Prior

# Predicted values in memory at once: 16 MB of float64.
MAX_BATCH_VALUE_COUNT = 2_000_000


class SurrogateLikelihood(NamedTuple):
    """An approximation built at the MAP estimate. It changes a sampler's cost, not its target.

    Attributes:
        compute_log_likelihood: Maps θ (members, parameters) to an approximate log-likelihood
            (members,) without a solve. It should be slightly broader than the exact one.
        draw_samples: Maps a generator and a count to θ (count, parameters) near the MAP estimate.
    """

    compute_log_likelihood: Callable[[Floats], Floats]
    draw_samples: Callable[[np.random.Generator, int], Floats]


@dataclass(frozen=True)
class Posterior:
    """The density p(θ | d) ∝ p(θ) L(θ), where L is the density of the residuals g(θ) - d.

    Attributes:
        prior: The prior p.
        predict_observations: The forward model g, from θ (members, parameters) to a new array
            (members, observations) that the caller may overwrite. A failed solve gives NaN.
        observations: The data d, shape (observations,).
        likelihood: The distribution of the residuals.
        compute_monitored: Maps θ to the quantities (members, quantities) on which chains must
            agree. The default is θ itself.
        surrogate: An approximation of L, if one is available.
    """

    prior: Prior
    predict_observations: Callable[[Floats], Floats]
    observations: Floats
    likelihood: Likelihood
    compute_monitored: Callable[[Floats], Floats] = lambda theta: theta
    surrogate: SurrogateLikelihood | None = None

    def split_batches(self, member_count: int) -> list[slice]:
        """Return slices of members whose predictions fit in `MAX_BATCH_VALUE_COUNT` values."""
        batch_size = max(2, MAX_BATCH_VALUE_COUNT // self.observations.size)
        return [slice(start, start + batch_size) for start in range(0, member_count, batch_size)]

    def compute_r_hat(self, chains: Floats) -> float:
        """Return the largest R̂ of the monitored quantities, for θ (chains, draws, parameters)."""
        return compute_r_hat(np.array([self.compute_monitored(chain) for chain in chains]))

    def compute_log_likelihood(self, theta: Floats) -> Floats:
        """Return log L (members,) for `theta` (members, parameters); -inf for a failed solve."""
        log_likelihood = np.empty(len(theta))
        for batch in self.split_batches(len(theta)):
            residuals = self.predict_observations(theta[batch])
            residuals -= self.observations
            log_likelihood[batch] = self.likelihood.compute_log_likelihood(residuals)
        return log_likelihood
