"""The likelihood, against plain reference densities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

from fluxid_cli.inference.likelihood import Likelihood


def compute_reference_log_density(z, heavy_tails):
    if not heavy_tails:
        return stats.norm.logpdf(z)

    def compute_penalty(z):
        return z**2 / 2 if abs(z) <= 3 else 4.5 + 2 * np.log(1 + (z**2 - 9) / 4)

    def compute_density(z):
        return np.exp(-compute_penalty(z))

    integral = 2 * (quad(compute_density, 0, 3)[0] + quad(compute_density, 3, np.inf)[0])
    return -np.vectorize(compute_penalty)(z) - np.log(integral)


@pytest.mark.parametrize("heavy_tails", [False, True])
def test_sampler_optimizer_and_stored_values_use_one_density(heavy_tails):
    rng = np.random.default_rng(0)
    sigma = rng.random(50)
    weight = np.where(np.arange(50) > 30, 1, 0.5)
    residuals = 4 * rng.standard_normal((3, 50)) * sigma
    expected = compute_reference_log_density(residuals / sigma, heavy_tails) - np.log(sigma)
    likelihood = Likelihood(sigma, weight, heavy_tails)
    assert_allclose(likelihood.compute_pointwise(residuals), expected)
    assert_allclose(likelihood.compute_log_likelihood(residuals), expected @ weight)
    assert np.ptp(likelihood.compute_cost(residuals) + expected @ weight) < 1e-9


@pytest.mark.parametrize("heavy_tails", [False, True])
@pytest.mark.parametrize("failure", [np.nan, np.inf, 1e200])
def test_failed_member_has_zero_likelihood(heavy_tails, failure):
    residuals = np.array([[0.5, 1.0], [0.5, failure]])
    actual = Likelihood(np.ones(2), heavy_tails=heavy_tails).compute_log_likelihood(residuals)
    assert np.isfinite(actual[0]) and actual[1] == -np.inf


def test_low_rank_term_is_marginalized_exactly():
    rng = np.random.default_rng(0)
    sigma = 0.5 + rng.random(20)
    effects = rng.normal(0, 2, (4, 20))
    residuals = rng.normal(0, 1, (3, 20))
    covariance = np.diag(sigma**2) + effects.T @ effects
    actual = Likelihood(sigma).add_low_rank_term(effects).compute_log_likelihood(residuals)
    assert_allclose(actual, stats.multivariate_normal(cov=covariance).logpdf(residuals))

    # A weight of 1/4 is equivalent to twice the noise, up to a constant.
    weighted = Likelihood(sigma, 0.25).add_low_rank_term(effects).compute_log_likelihood(residuals)
    inflated = Likelihood(2 * sigma).add_low_rank_term(effects).compute_log_likelihood(residuals)
    assert np.ptp(weighted - inflated) < 1e-9


def test_outlier_reweighting_matches_gradient_of_cost():
    likelihood = Likelihood(np.full(3, 0.1), 0.5, True)
    residuals = np.array([0.05, -0.3, 2.1])
    reweighted = likelihood.reweight_outliers(residuals)
    assert_allclose(reweighted.sigma, [0.1, 0.1, 0.1 * np.sqrt(1 + (441 - 9) / 4)])
    perturbed_costs = likelihood.compute_cost(residuals + 1e-7 * np.eye(3))
    gradient = (perturbed_costs - likelihood.compute_cost(residuals[None])) / 1e-7
    assert_allclose(gradient, residuals / reweighted.effective_sigma**2, rtol=1e-4)
    assert Likelihood(likelihood.sigma).reweight_outliers(residuals).sigma[2] == 0.1
