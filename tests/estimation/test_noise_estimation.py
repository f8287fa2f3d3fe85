"""The prediction anomalies from which the noise estimator takes an autocorrelation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli.estimation.noise_estimation import sample_prediction_anomalies


@pytest.mark.parametrize(("data_count", "weight"), [(30, 1), (240, 60 / 240)])
def test_prediction_anomalies_have_linearized_posterior_covariance(data_count, weight):
    # The monomials 1, x and x² on [0, 1] are nearly collinear, so the parameters are correlated.
    jacobian = 3 * np.linspace(0, 1, data_count) ** np.arange(3)[:, None]
    # Conditioning in data space needs no Cholesky factor of the precision.
    prior_covariance = jacobian.T @ jacobian
    data_covariance = prior_covariance + np.eye(data_count) / weight
    explained = prior_covariance @ np.linalg.solve(data_covariance, prior_covariance)
    expected = prior_covariance - explained

    anomalies = sample_prediction_anomalies(jacobian, 20_000, np.random.default_rng(0))

    expected_std = np.sqrt(expected.diagonal())
    normalization = np.outer(expected_std, expected_std)
    assert_allclose(anomalies.mean(axis=0) / expected_std, 0, atol=0.04)
    assert_allclose(np.cov(anomalies.T) / normalization, expected / normalization, atol=0.05)
