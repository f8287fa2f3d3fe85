"""What generic code can rely on in any `Sampler`."""

import numpy as np
import pytest
from gaussian_posterior import build_correlated_problem

from fluxid_cli.inference.samplers.base import Sampler, Samples
from fluxid_cli.inference.samplers.delayed_acceptance import DelayedAcceptanceSampler
from fluxid_cli.inference.samplers.esmda import EsmdaSampler
from fluxid_cli.inference.samplers.random_walk import RandomWalkSampler
from fluxid_cli.inference.samplers.smc import SmcSampler
from fluxid_cli.inference.samplers.tempered_smc import TemperedSmcSampler


class PriorSampler(Sampler):
    def draw_samples(self, posterior, rng, record_iterate):
        return Samples(posterior.prior.draw_samples(rng, 10)[None], {}, "prior")


def test_subclass_needs_only_draw_samples():
    sampler = PriorSampler()
    posterior = build_correlated_problem().posterior
    samples = sampler.draw_samples(posterior, np.random.default_rng(0), lambda _: None)
    assert samples.pooled.shape == (10, 4)
    assert samples.diagnostics == ()
    workload = sampler.estimate_workload(100, 4, 50)
    assert (workload.solve_count, workload.stored_value_count) == (0, 0)


@pytest.mark.parametrize(
    ("sampler_class", "is_exact", "is_particle_sampler", "advised_key"),
    [
        (PriorSampler, True, False, "method=smc"),
        (EsmdaSampler, False, False, "method=smc"),
        (RandomWalkSampler, True, False, "method=smc"),
        (SmcSampler, True, True, "method.moves"),
        (TemperedSmcSampler, True, True, "method.moves"),
        (DelayedAcceptanceSampler, True, True, "method.moves"),
    ],
)
def test_sampler_declares_capabilities(sampler_class, is_exact, is_particle_sampler, advised_key):
    assert sampler_class.is_asymptotically_exact == is_exact
    assert sampler_class.checks_convergence == is_particle_sampler
    assert sampler_class.estimates_evidence == is_particle_sampler
    assert advised_key in sampler_class.tuning_advice
