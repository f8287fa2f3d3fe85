"""ES-MDA against the Kalman update, and its handling of failed solves."""

from dataclasses import replace

import numpy as np
import pytest
from gaussian_posterior import COVARIANCE_FACTOR, assert_moments_match
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import build_linear_posterior, compute_kalman_update

from fluxid_cli import RunError
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.prior import ParameterBlock, Prior
from fluxid_cli.inference.samplers.esmda import (
    EsmdaSampler,
    compute_inflation_schedule,
    refill_ensemble,
    update_ensemble,
)
from fluxid_cli.verdict import Severity


def run_esmda(posterior, size=30, alphas=(1.0,)):
    """Return the samples and the initial ensemble."""
    iterates = []
    sampler = EsmdaSampler(size, np.array(alphas))
    samples = sampler.draw_samples(posterior, np.random.default_rng(0), iterates.append)
    return samples, iterates[0].parameters


def inject_failures(posterior, member_count, value=np.nan):
    """Make one prediction of the first `member_count` members `value`, in the first solve only."""
    is_first_call = True

    def predict_observations(theta):
        nonlocal is_first_call
        predictions = posterior.predict_observations(theta)
        if is_first_call:
            predictions[:member_count, 2] = value
        is_first_call = False
        return predictions

    return replace(posterior, predict_observations=predict_observations)


@given(st.integers(1, 40), st.floats(0.2, 1))
def test_reciprocals_of_inflation_factors_sum_to_one(steps, ratio):
    alphas = compute_inflation_schedule(steps, ratio)
    assert (1 / alphas).sum() == pytest.approx(1, abs=1e-12)
    assert_allclose(alphas[1:] / alphas[:-1], ratio)


@given(st.integers(2, 40), st.integers(1, 40), st.integers(1, 6), st.floats(0.2, 1))
def test_any_schedule_gives_kalman_update_on_linear_model(size, observation_count, steps, ratio):
    posterior, matrix = build_linear_posterior(4, observation_count)
    samples, initial = run_esmda(posterior, size, compute_inflation_schedule(steps, ratio))
    mean, covariance = compute_kalman_update(
        initial.mean(axis=0), np.cov(initial.T), matrix, posterior
    )
    assert_allclose(samples.pooled.mean(axis=0), mean, atol=1e-10)
    assert_allclose(np.cov(samples.pooled.T), covariance, atol=1e-10)
    assert samples.algorithm == "esmda"


def test_update_uses_symmetric_square_root():
    rng = np.random.default_rng(0)
    theta = rng.standard_normal((9, 3))
    predictions = rng.standard_normal((9, 5))
    scaled_anomalies = (predictions - predictions.mean(axis=0)) / 0.5 / np.sqrt(8)
    eigenvalues, eigenvectors = np.linalg.eigh(scaled_anomalies @ scaled_anomalies.T)
    square_root = eigenvectors @ np.diag((1 + eigenvalues) ** -0.5) @ eigenvectors.T
    updated = update_ensemble(theta, predictions, np.zeros(5), np.full(5, 0.5))
    expected = square_root @ (theta - theta.mean(axis=0))
    assert_allclose(updated - updated.mean(axis=0), expected, atol=1e-12)


def test_constant_parameter_and_constant_prediction_do_not_affect_update():
    rng = np.random.default_rng(0)
    theta = np.column_stack([rng.standard_normal(20), np.full(20, 7.0)])
    expected = update_ensemble(theta, theta[:, :1], np.ones(1), np.ones(1))
    actual = update_ensemble(theta, theta, np.array([1.0, 3.0]), np.ones(2))
    assert_allclose(actual, expected, atol=1e-12)
    assert_allclose(actual[:, 1], 7)


@pytest.mark.parametrize("invalid_value", [1e19, -np.inf, np.nan])
def test_failed_member_is_replaced_and_excluded_from_update(invalid_value):
    posterior, _ = build_linear_posterior(3, 6)
    samples, initial = run_esmda(inject_failures(posterior, 1, invalid_value))
    valid = initial[1:]
    predictions = posterior.predict_observations(valid)
    expected = update_ensemble(
        valid, predictions, posterior.observations, posterior.likelihood.sigma
    )
    assert_allclose(samples.pooled[:-1], expected)
    assert samples.statistics["failed_members"] == 1
    assert len(samples.pooled) == 30


def test_failures_above_tenth_of_ensemble_give_warning():
    posterior, _ = build_linear_posterior(3, 6)
    assert run_esmda(inject_failures(posterior, 3))[0].diagnostics == ()
    (diagnostic,) = run_esmda(inject_failures(posterior, 4))[0].diagnostics
    assert (diagnostic.code, diagnostic.severity) == ("failed_members", Severity.WARNING)
    assert "4 simulations failed" in diagnostic.message


def test_replacing_failed_members_preserves_ensemble_spread():
    def predict_observations(theta):
        predictions = np.zeros((len(theta), 1))
        predictions[::2] = np.nan
        return predictions

    prior = Prior(ParameterBlock("flux", (), 2))
    posterior = Posterior(prior, predict_observations, np.zeros(1), Likelihood(np.ones(1)))
    samples, _ = run_esmda(posterior, size=2000)
    assert_allclose(samples.pooled.std(axis=0), 1, atol=0.08)


def test_replacement_members_have_mean_and_covariance_of_valid_members():
    rng = np.random.default_rng(0)
    valid = [1, -2, 3, 0] + rng.standard_normal((10, 4)) @ COVARIANCE_FACTOR.T
    refilled = refill_ensemble(valid, 20_000, rng)
    assert_array_equal(refilled[:10], valid)
    assert_moments_match(
        refilled[10:],
        valid.mean(axis=0),
        np.cov(valid.T),
        mean_tolerance=0.04,
        covariance_tolerance=0.04,
    )


def test_too_few_valid_members_raise_run_error():
    posterior, _ = build_linear_posterior(3, 6)
    with pytest.raises(RunError, match="only 0 of 30 members"):
        run_esmda(inject_failures(posterior, 30))


def test_update_does_not_form_observation_covariance_matrix():
    posterior, matrix = build_linear_posterior(2, 100_000)  # that matrix would need 80 GB
    samples, _ = run_esmda(posterior, size=10)
    least_squares_solution = np.linalg.lstsq(matrix, posterior.observations)[0]
    assert_allclose(samples.pooled.mean(axis=0), least_squares_solution, atol=0.01)


def test_quarter_weight_is_equivalent_to_double_noise():
    posterior, matrix = build_linear_posterior(3, 6)
    weighted = replace(posterior, likelihood=replace(posterior.likelihood, weight=0.25))
    double_noise = replace(posterior, likelihood=Likelihood(np.ones(6)))
    samples, initial = run_esmda(weighted)
    _, covariance = compute_kalman_update(
        initial.mean(axis=0), np.cov(initial.T), matrix, double_noise
    )
    assert_allclose(np.cov(samples.pooled.T), covariance, atol=1e-10)
