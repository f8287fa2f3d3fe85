"""A sampler: importance resampling of draws from the prior."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.config.settings import MethodSettings
from fluxid_cli.inference.samplers.base import Sampler, Samples


@dataclass(frozen=True)
class ImportanceSampler(Sampler):
    draw_count: int
    proposal_count: int

    def draw_samples(self, posterior, rng, record_iterate):
        proposals = posterior.prior.draw_samples(rng, self.proposal_count)
        log_weights = posterior.compute_log_likelihood(proposals)
        weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
        draws = rng.choice(proposals, self.draw_count, p=weights)
        statistics = {"effective_sample_size": 1 / np.sum(weights**2)}
        return Samples(draws[None], statistics, "importance_resampling")


class ImportanceSettings(MethodSettings, frozen=True):
    proposals: int = 1000

    def build_sampler(self, ensemble):
        return ImportanceSampler(ensemble.size, self.proposals)
