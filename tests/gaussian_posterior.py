"""A linear-Gaussian problem whose posterior correlations expose a transposed covariance factor."""

from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose
from reference import compute_gaussian_log_density, compute_kalman_update

from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.prior import ParameterBlock, Prior

# Unequal variances and strong correlations, so that LᵀL differs clearly from L Lᵀ.
COVARIANCE_FACTOR = np.array(
    [
        [0.10, 0.00, 0.00, 0.00],
        [0.30, 0.20, 0.00, 0.00],
        [-0.20, 0.25, 0.10, 0.00],
        [0.15, -0.30, 0.25, 0.20],
    ]
)
COVARIANCE = COVARIANCE_FACTOR @ COVARIANCE_FACTOR.T


class GaussianProblem(NamedTuple):
    posterior: Posterior
    mean: np.ndarray
    covariance: np.ndarray
    log_evidence: float


def build_correlated_problem():
    """Return a problem with a standard normal prior and the posterior covariance `COVARIANCE`."""
    identity = np.eye(len(COVARIANCE))
    matrix = np.linalg.cholesky(np.linalg.inv(COVARIANCE) - identity).T
    posterior = Posterior(
        Prior(ParameterBlock("x", (), len(matrix))),
        lambda theta: theta @ matrix.T,
        matrix @ [0.5, -1.0, 0.3, 0.8],
        Likelihood(np.ones(len(matrix))),
    )
    mean, covariance = compute_kalman_update(np.zeros(len(matrix)), identity, matrix, posterior)
    assert_allclose(covariance, COVARIANCE, atol=1e-10)
    data_covariance = matrix @ matrix.T + identity
    log_evidence = compute_gaussian_log_density(posterior.observations, data_covariance)
    return GaussianProblem(posterior, mean, covariance, log_evidence)


def assert_moments_match(draws, mean, covariance, *, mean_tolerance, covariance_tolerance):
    """Assert that `draws`, whitened by `mean` and `covariance`, have standard normal moments."""
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert_allclose(whitened.mean(axis=1), 0, atol=mean_tolerance)
    assert_allclose(np.cov(whitened), np.eye(len(covariance)), atol=covariance_tolerance)
