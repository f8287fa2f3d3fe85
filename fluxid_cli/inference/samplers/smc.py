"""`method=smc`, which selects one of two particle algorithms for each posterior."""

import numpy as np

from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.samplers.base import IterateCallback, Samples
from fluxid_cli.inference.samplers.delayed_acceptance import DelayedAcceptanceSampler
from fluxid_cli.inference.samplers.particles import ParticleSampler
from fluxid_cli.inference.samplers.tempered_smc import TemperedSmcSampler


class SmcSampler(ParticleSampler):
    """Runs `DelayedAcceptanceSampler` if the posterior has a surrogate, else `TemperedSmcSampler`.

    Both target p(θ | d) ∝ p(θ) L(θ). `Samples.algorithm` records which of them ran.
    """

    def draw_samples(
        self, posterior: Posterior, rng: np.random.Generator, record_iterate: IterateCallback
    ) -> Samples:
        algorithm = TemperedSmcSampler if posterior.surrogate is None else DelayedAcceptanceSampler
        return algorithm(self.size, self.moves).draw_samples(posterior, rng, record_iterate)
