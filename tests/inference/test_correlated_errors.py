"""The effective number of observations, against hand-computed values and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from fluxid_cli.inference.correlated_errors import (
    compute_autocorrelation,
    estimate_error_correlation,
)


def estimate_effective_count(time_count, smooth_amplitude):
    """Use residuals that are white noise plus a smooth field, at 20 positions."""
    rng = np.random.default_rng(0)
    grids = np.meshgrid(np.linspace(0, 1, time_count), np.linspace(0, 1, 20))
    t, x = (grid.ravel() for grid in grids)
    phases = rng.normal(0, 25, (60, 2)) @ [t, x] + rng.uniform(0, 7, (60, 1))
    smooth_error = smooth_amplitude * np.sin(phases).sum(axis=0) / 5
    residuals = smooth_error + 0.3 * rng.standard_normal(t.size)
    anomalies = np.sin(rng.normal(0, 6, (8, 2)) @ [t, x])
    return estimate_error_correlation(t, x, residuals, anomalies).effective_readings


def estimate_block_correlation(time_count, position_count):
    """Use residuals and anomalies that are 1 on a block of a 200 × 100 grid, and 0 elsewhere."""
    t, x = np.meshgrid(3.0 * np.arange(200), 0.5 * np.arange(100), indexing="ij")
    block = np.zeros(t.shape)
    block[:time_count, :position_count] = 1
    # Without this uncorrelated noise, the block would be clipped as outliers.
    white_noise = 0.2 * np.random.default_rng(0).choice([-1, 1], t.shape)
    residuals = (block + white_noise).ravel()
    return estimate_error_correlation(t.ravel(), x.ravel(), residuals, block.reshape(1, -1))


def test_autocorrelation_matches_scipy():
    fields = np.random.default_rng(0).standard_normal((3, 7, 5))
    fields[0, 2, 3] = np.nan
    expected = sum(signal.correlate(field, field) for field in np.nan_to_num(fields))
    actual = np.fft.fftshift(compute_autocorrelation(fields))[1:, 1:]
    assert_allclose(actual, expected / expected.max(), atol=1e-12)


def test_denser_sampling_adds_information_only_if_errors_are_independent():
    assert estimate_effective_count(2000, 0) > 5 * estimate_effective_count(200, 0) > 5 * 1000
    assert estimate_effective_count(2000, 1) < 1.3 * estimate_effective_count(200, 1) < 600


def test_correlation_time_and_length_equal_half_of_block_extent():
    # A block of n cells has the autocorrelation 1 - k / n, whose integral is n / 2 cells.
    correlation = estimate_block_correlation(60, 40)
    assert correlation.correlation_time == pytest.approx(90, rel=0.05)
    assert correlation.correlation_length == pytest.approx(10, rel=0.05)


def test_inflation_is_four_times_summed_correlation():
    # The block contributes 400 of the residuals' sum of squares, 1200. The sum Σ (1 - |k| / n)² is
    # 6.7 for n = 10 cells, and 26.68 for n = 40.
    excess_correlation = 400 / 1200 * (6.7 * 26.68 - 1)
    actual = estimate_block_correlation(10, 40).effective_readings
    assert actual == pytest.approx(20_000 / (1 + 4 * excess_correlation), rel=0.08)
