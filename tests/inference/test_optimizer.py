"""The MAP optimiser and the Laplace approximation, against closed forms."""

import numpy as np
import pytest
from gaussian_posterior import assert_moments_match, build_correlated_problem
from numpy.testing import assert_allclose
from reference import build_linear_posterior, compute_gaussian_log_density, compute_kalman_update

from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.optimizer import MapOptimizer, sample_laplace_approximation
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.prior import ParameterBlock, Prior, build_log_normal


def find_map(posterior, max_steps=30):
    optimizer = MapOptimizer(
        posterior.prior,
        posterior.predict_observations,
        posterior.observations,
        lambda *_: posterior.likelihood,
    )
    return optimizer.minimize_cost(posterior.prior.get_initial_point(), max_steps, 1e-9)


def draw_laplace_samples(posterior, count=9000):
    fit = find_map(posterior)
    sigma = posterior.likelihood.sigma
    rng = np.random.default_rng(0)
    return sample_laplace_approximation(
        posterior.prior, fit.theta, fit.jacobian / sigma, fit.residuals / sigma, rng, count
    )


def build_funnel_posterior(observations, sigma):
    scale = build_log_normal("scale", 1, 1)
    block = ParameterBlock("x", (scale,), observations.size, lambda named: named["scale"][:, None])
    return Posterior(
        Prior(block),
        lambda theta: np.exp(theta[:, :1]) * theta[:, 1:],
        observations,
        Likelihood(np.full(observations.size, sigma)),
    )


def test_linear_model_gives_kalman_posterior_and_exact_evidence():
    posterior, matrix = build_linear_posterior(5, 9)
    mean, covariance = compute_kalman_update(np.zeros(5), np.eye(5), matrix, posterior)
    data_covariance = matrix @ matrix.T + 0.25 * np.eye(9)
    log_evidence = compute_gaussian_log_density(posterior.observations, data_covariance)

    fit = find_map(posterior)

    assert_allclose(fit.theta, mean, atol=1e-4)
    assert fit.log_evidence == pytest.approx(log_evidence + 4.5 * np.log(2 * np.pi), abs=1e-4)
    assert fit.effective_parameter_count == pytest.approx(5 - np.trace(covariance))
    draws = draw_laplace_samples(posterior)
    assert_moments_match(draws, mean, covariance, mean_tolerance=0.05, covariance_tolerance=0.05)


def test_laplace_draws_reproduce_correlated_posterior():
    posterior, mean, covariance, _ = build_correlated_problem()
    draws = draw_laplace_samples(posterior)
    assert_moments_match(draws, mean, covariance, mean_tolerance=0.05, covariance_tolerance=0.05)


def test_optimizer_minimizes_rosenbrock_function():
    def predict_observations(theta):
        return np.column_stack([10 * (theta[:, 1] - theta[:, 0] ** 2), theta[:, 0]])

    prior = Prior(ParameterBlock("x", (), 2))
    likelihood = Likelihood(np.full(2, 0.01))
    posterior = Posterior(prior, predict_observations, np.array([0, 1.0]), likelihood)
    assert_allclose(find_map(posterior).theta, 1, atol=0.01)


@pytest.mark.parametrize("amplitude", [0.05, 6])
def test_scale_hyperparameter_maximizes_marginal_posterior(amplitude):
    observations = np.linspace(-amplitude, amplitude, 8)
    latents = np.linspace(-5, 4, 2000)
    log_densities = [
        compute_gaussian_log_density(observations, (np.exp(2 * latent) + 0.01) * np.eye(8))
        - latent**2 / 2
        for latent in latents
    ]
    fit = find_map(build_funnel_posterior(observations, 0.1))
    assert fit.theta[0] == pytest.approx(latents[np.argmax(log_densities)], abs=0.1)
