"""Random-walk Metropolis against posteriors that are known in closed form."""

import numpy as np
import pytest
from gaussian_posterior import assert_moments_match, build_correlated_problem

from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.prior import ParameterBlock, Prior, Uniform
from fluxid_cli.inference.samplers.random_walk import RandomWalkSampler
from fluxid_cli.verdict import Severity


def run_random_walk(posterior, **settings):
    sampler = RandomWalkSampler(**settings)
    return sampler.draw_samples(posterior, np.random.default_rng(0), lambda _: None)


def test_acceptance_ratio_includes_prior():
    # One weak observation: without the prior in the ratio, the variance would be 4 and not 0.8.
    prior = Prior(ParameterBlock("x", (Uniform("gamma", 0, 2),), 1))
    likelihood = Likelihood(np.array([2.0]))
    posterior = Posterior(prior, lambda theta: theta[:, 1:].copy(), np.array([3.0]), likelihood)

    samples = run_random_walk(posterior, beta=1.0, burn_in=200, steps=2000, thin=5, chains=20)

    gamma, z = samples.pooled.T
    assert samples.draws.shape == (20, 400, 2)
    assert 0 < gamma.min() < gamma.max() < 2
    assert (z.mean(), z.var(), gamma.var()) == pytest.approx((0.6, 0.8, 1 / 3), abs=0.05)
    assert 0.3 < samples.statistics["acceptance_rate"] < 0.7
    assert samples.algorithm == "random_walk_metropolis"
    assert samples.diagnostics == ()


def test_draws_reproduce_correlated_posterior():
    posterior, mean, covariance, _ = build_correlated_problem()
    samples = run_random_walk(posterior, beta=0.15, burn_in=1500, steps=2000, thin=10, chains=300)
    assert_moments_match(
        samples.pooled, mean, covariance, mean_tolerance=0.08, covariance_tolerance=0.08
    )


def test_short_chain_reports_low_effective_sample_size():
    posterior = build_correlated_problem().posterior
    samples = run_random_walk(posterior, beta=0.05, burn_in=0, steps=200, thin=1, chains=1)
    (diagnostic,) = samples.diagnostics
    assert (diagnostic.code, diagnostic.severity) == ("low_effective_sample_size", Severity.ERROR)
