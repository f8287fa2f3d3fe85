"""Tempered SMC and delayed-acceptance MCMC against posteriors that are known in closed form."""

from dataclasses import replace

import numpy as np
import pytest
from gaussian_posterior import assert_moments_match, build_correlated_problem
from numpy.testing import assert_allclose, assert_array_equal
from reference import build_linear_posterior, compute_gaussian_log_density, compute_kalman_update
from scipy import optimize, special

from fluxid_cli import RunError
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.posterior import Posterior, SurrogateLikelihood
from fluxid_cli.inference.prior import ParameterBlock, Prior, Uniform, build_log_normal
from fluxid_cli.inference.samplers.delayed_acceptance import DelayedAcceptanceSampler
from fluxid_cli.inference.samplers.particles import (
    MixingStatistics,
    build_samples,
    compute_log_mean_exp,
)
from fluxid_cli.inference.samplers.smc import SmcSampler
from fluxid_cli.inference.samplers.tempered_smc import TemperedSmcSampler, find_beta_increment
from fluxid_cli.verdict import Severity

TEMPERED_SMC = TemperedSmcSampler(3000, moves=20)


def run_sampler(sampler, posterior, record_iterate=lambda _: None):
    return sampler.draw_samples(posterior, np.random.default_rng(0), record_iterate)


def add_surrogate(posterior, draw_samples, bias=0.0):
    """Attach a surrogate that is broader than the likelihood, and shifted by `bias`."""

    def compute_log_likelihood(theta):
        return 0.6 * posterior.compute_log_likelihood(theta - bias)

    return replace(posterior, surrogate=SurrogateLikelihood(compute_log_likelihood, draw_samples))


def build_problem_with_surrogate():
    problem = build_correlated_problem()
    posterior = add_surrogate(
        problem.posterior, lambda rng, count: rng.normal(problem.mean, 0.1, (count, 4))
    )
    return problem._replace(posterior=posterior)


def test_tempered_smc_gives_gaussian_posterior_and_evidence():
    posterior, matrix = build_linear_posterior(8, 12, sigma=0.1)
    mean, covariance = compute_kalman_update(np.zeros(8), np.eye(8), matrix, posterior)
    data_covariance = matrix @ matrix.T + 0.01 * np.eye(12)
    log_evidence = compute_gaussian_log_density(posterior.observations, data_covariance)
    iterates = []

    samples = run_sampler(TEMPERED_SMC, posterior, iterates.append)

    assert_moments_match(
        samples.pooled, mean, covariance, mean_tolerance=0.08, covariance_tolerance=0.1
    )
    assert samples.statistics["log_evidence"] == pytest.approx(log_evidence, abs=0.3)
    assert sum(1 / iterate.alpha for iterate in iterates[1:]) == pytest.approx(1)
    assert samples.statistics["r_hat"] < 1.02


def test_tempered_smc_weights_two_modes_correctly():
    # Observing |θ - 1/2| = 1 gives narrow modes at -1/2 and 3/2, with prior densities in ratio e.
    posterior = Posterior(
        Prior(ParameterBlock("x", (), 3)),
        lambda theta: abs(theta[:, :1] - 0.5),
        np.ones(1),
        Likelihood(np.array([0.02])),
    )
    draws = run_sampler(TEMPERED_SMC, posterior).pooled[:, 0]
    assert (draws < 0.5).mean() == pytest.approx(np.e / (1 + np.e), abs=0.04)
    assert draws[draws > 0.5].std() == pytest.approx(0.02, rel=0.1)


def test_tempered_smc_gives_marginal_of_amplitude_in_funnel():
    amplitude = build_log_normal("amplitude", 1, 1)
    observations = np.array([0.3, -0.2, 0.5, 0.1])
    posterior = Posterior(
        Prior(ParameterBlock("x", (amplitude,), 10, lambda named: named["amplitude"][:, None])),
        lambda theta: np.exp(theta[:, :1]) * theta[:, 1:5],
        observations,
        Likelihood(np.full(4, 0.01)),
    )
    latents = np.linspace(-5, 4, 500)
    log_densities = [
        compute_gaussian_log_density(observations, (np.exp(2 * latent) + 1e-4) * np.eye(4))
        - latent**2 / 2
        for latent in latents
    ]
    weights = special.softmax(log_densities)
    mean = weights @ latents

    draws = run_sampler(TEMPERED_SMC, posterior).pooled[:, 0]

    assert draws.mean() == pytest.approx(mean, abs=0.04)
    assert draws.std() == pytest.approx(np.sqrt(weights @ (latents - mean) ** 2), rel=0.08)


@pytest.mark.parametrize("sampler_class", [TemperedSmcSampler, DelayedAcceptanceSampler])
def test_failure_of_every_solve_raises_run_error(sampler_class):
    posterior = replace(
        build_problem_with_surrogate().posterior,
        predict_observations=lambda theta: np.full((len(theta), 4), np.nan),
    )
    with pytest.raises(RunError, match="could not be simulated"):
        run_sampler(sampler_class(50, 20), posterior)


@pytest.mark.parametrize("sampler_class", [TemperedSmcSampler, DelayedAcceptanceSampler])
def test_draws_and_evidence_match_correlated_posterior(sampler_class):
    posterior, mean, covariance, log_evidence = build_problem_with_surrogate()
    samples = run_sampler(sampler_class(3000), posterior)
    assert_moments_match(
        samples.pooled, mean, covariance, mean_tolerance=0.1, covariance_tolerance=0.1
    )
    assert samples.statistics["log_evidence"] == pytest.approx(log_evidence, abs=0.15)
    assert samples.diagnostics == ()


@pytest.mark.parametrize("bias", [0, 0.15], ids=["accurate surrogate", "biased surrogate"])
def test_delayed_acceptance_result_is_independent_of_surrogate(bias):
    linear_posterior, matrix = build_linear_posterior(4, 12, sigma=0.3)
    mean, covariance = compute_kalman_update(np.zeros(4), np.eye(4), matrix, linear_posterior)
    data_covariance = matrix @ matrix.T + 0.09 * np.eye(12)
    log_evidence = compute_gaussian_log_density(linear_posterior.observations, data_covariance)
    posterior = replace(
        linear_posterior,
        prior=Prior(ParameterBlock("x", (Uniform("unused", 1, 4),), 4)),
        predict_observations=lambda theta: linear_posterior.predict_observations(theta[:, 1:]),
    )

    def draw_near_map(rng, count):
        return np.column_stack([rng.uniform(1, 4, count), rng.normal(mean + bias, 0.1, (count, 4))])

    posterior = add_surrogate(posterior, draw_near_map, bias)
    samples = run_sampler(DelayedAcceptanceSampler(3000), posterior)

    assert_moments_match(
        samples.pooled[:, 1:], mean, covariance, mean_tolerance=0.1, covariance_tolerance=0.1
    )
    assert samples.statistics["log_evidence"] == pytest.approx(log_evidence, abs=0.15)
    assert samples.draws.shape == (2, 1500, 5)
    assert samples.statistics["r_hat"] < 1.02


def test_delayed_acceptance_without_surrogate_raises_value_error():
    with pytest.raises(ValueError, match="surrogate"):
        run_sampler(DelayedAcceptanceSampler(50), build_correlated_problem().posterior)


@pytest.mark.parametrize(
    ("build_problem", "sampler_class", "algorithm"),
    [
        (build_correlated_problem, TemperedSmcSampler, "tempered_smc"),
        (build_problem_with_surrogate, DelayedAcceptanceSampler, "delayed_acceptance_mcmc"),
    ],
)
def test_smc_sampler_selects_algorithm_by_surrogate(build_problem, sampler_class, algorithm):
    posterior = build_problem().posterior
    samples = run_sampler(SmcSampler(100, 5), posterior)
    assert samples.algorithm == algorithm
    assert_array_equal(samples.draws, run_sampler(sampler_class(100, 5), posterior).draws)


@pytest.mark.parametrize(
    ("r_hat", "expected"),
    [(1.19, []), (1.21, [Severity.WARNING]), (2.49, [Severity.WARNING]), (2.51, [Severity.ERROR])],
)
def test_r_hat_sets_severity_of_diagnostic(r_hat, expected):
    chain = np.random.default_rng(0).standard_normal((100, 1))
    separation = chain.std(ddof=1) * np.sqrt(2 * (r_hat**2 - 0.99))
    draws = np.array([chain, chain + separation])
    posterior = build_correlated_problem().posterior

    samples = build_samples("tempered_smc", posterior, draws, np.zeros(2), MixingStatistics(1, 0))

    assert samples.statistics["r_hat"] == pytest.approx(r_hat)
    assert [diagnostic.severity for diagnostic in samples.diagnostics] == expected
    assert all(diagnostic.code == "chains_disagree" for diagnostic in samples.diagnostics)


@pytest.mark.parametrize("log_likelihood_scale", [10, 1e4, 1e12])
def test_beta_increment_matches_scipy_bisection(log_likelihood_scale):
    log_likelihood = -log_likelihood_scale * np.random.default_rng(0).chisquare(3, (2, 200))
    log_likelihood[0, :40] = -np.inf

    def compute_excess_size(increment):
        weights = special.softmax(increment * log_likelihood, axis=1)
        return (1 / (weights**2).sum(axis=1)).sum() - 360 / 2

    expected = optimize.bisect(compute_excess_size, 1e-20, 0.8, xtol=1e-25, rtol=1e-9)
    assert 0.999 * expected <= find_beta_increment(log_likelihood, 0.8) <= expected


def test_beta_increment_is_limited_by_remaining_beta():
    assert find_beta_increment(np.zeros((2, 10)), 0.3) == 0.3


def test_log_mean_exp_matches_scipy():
    values = np.array([[-2000, -2001, -np.inf], [900, 905, 0]])
    assert_allclose(compute_log_mean_exp(values), special.logsumexp(values, axis=1, b=1 / 3))
