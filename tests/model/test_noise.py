"""The estimate of the noise level from residuals."""

import numpy as np
import pytest

from fluxid_cli.model.noise import NoiseModel

DATA_COUNT = 20_000
STATED_STD = np.full(DATA_COUNT, 0.3)
UNKNOWN_STD = np.zeros(DATA_COUNT)


@pytest.fixture
def residuals():
    return 0.5 * np.random.default_rng(0).standard_normal(DATA_COUNT)


def test_model_error_is_variance_in_excess_of_stated_noise(residuals):
    actual = NoiseModel(model_error=True).estimate_std(STATED_STD, residuals)
    assert actual == pytest.approx(0.4, rel=0.02)


def test_estimate_corrects_for_variance_absorbed_by_fit(residuals):
    actual = NoiseModel().estimate_std(UNKNOWN_STD, residuals, variance_fraction=0.25)
    assert actual == pytest.approx(1, rel=0.02)


def test_nothing_is_added_to_stated_noise_without_model_error(residuals):
    assert NoiseModel().estimate_std(STATED_STD, residuals) == 0


def test_estimate_with_model_error_is_robust_to_outliers(residuals):
    residuals[:100] = 1e3
    actual = NoiseModel(model_error=True).estimate_std(UNKNOWN_STD, residuals)
    assert actual == pytest.approx(0.5, rel=0.04)
