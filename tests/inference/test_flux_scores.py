"""Credible intervals and accuracy metrics, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli.inference.scores import CredibleInterval, compute_crps, compute_flux_scores


def test_crps_matches_its_definition():
    draws = np.random.default_rng(0).standard_normal((40, 3))
    truth = np.array([0.0, 1, -3])
    expected = abs(draws - truth).mean(axis=0) - abs(draws[:, None] - draws).mean(axis=(0, 1)) / 2
    assert_allclose(compute_crps(draws, truth), expected)


def test_interval_from_few_draws_has_nominal_coverage():
    draws = np.random.default_rng(0).standard_normal((40, 50_000))
    interval = CredibleInterval.from_draws(draws[1:])
    assert interval.contains_values(draws[0]).mean() == pytest.approx(0.9, abs=0.005)


def test_flux_coverage_excludes_first_grid_point():
    truth = np.array([0.0, 1, 2, 2])
    draws = np.array([[0, 1, 2, 5]]) + np.linspace(-1, 1, 21)[:, None] * [0, 1, 1, 1]
    scores = compute_flux_scores(draws, truth)
    assert scores["error"] == pytest.approx(1)
    assert scores["coverage"] == pytest.approx(2 / 3)
