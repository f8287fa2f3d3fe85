"""The band estimator, the simulated fits, the search, and the translation of a fit."""

from pathlib import Path

import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose
from samples import QUICK_FIT, simulate_road

from fluxid_cli import design, fit
from fluxid_cli.commands.design import format_outcome
from fluxid_cli.experiment_design.band_estimator import BandEstimator
from fluxid_cli.experiment_design.fit_overrides import build_boundary_config
from fluxid_cli.experiment_design.flux_samples import FluxSamples, compute_geometric_mean_rms
from fluxid_cli.experiment_design.preposterior import ErrorRatio, simulate_fits
from fluxid_cli.experiment_design.search import find_minima
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType
from fluxid_cli.results.result import Result


def draw_gaussian_samples(entry_count, sample_count):
    """Return draws from a Gaussian prior, and the first `sample_count` as flux samples."""
    draws = default_rng(0).standard_normal((2000, entry_count)) * np.linspace(1, 0.3, entry_count)
    return draws, FluxSamples.from_prior_draws(
        draws[:sample_count], draws[None], np.eye(entry_count)
    )


def test_estimator_and_simulated_fits_match_kalman_band_for_linear_model():
    draws, samples = draw_gaussian_samples(5, 400)
    matrix = default_rng(1).standard_normal((3, 5)) / 0.2
    variance = np.diag(np.linalg.inv(np.linalg.inv(np.cov(draws.T)) + matrix.T @ matrix))

    def simulate_data(tables):
        return tables @ matrix.T

    estimated_widths = BandEstimator(samples, 2, default_rng(2)).estimate_widths(simulate_data)
    assert_allclose(estimated_widths[0], 3.29 * variance**0.5)
    errors, widths = simulate_fits(samples, simulate_data, 800, default_rng(3))
    assert np.mean(errors**2) == pytest.approx(variance.mean(), rel=0.15)
    assert_allclose(np.mean(widths**2, axis=0) ** 0.5, 3.29 * variance**0.5, rtol=0.08)


def test_band_includes_variance_of_truncated_modes():
    draws, samples = draw_gaussian_samples(16, 2)
    widths = BandEstimator(samples, 1, default_rng(1)).estimate_widths(np.zeros_like)
    assert_allclose(widths[0], 3.29 * draws.std(axis=0, ddof=1))


def test_shock_passing_sensor_is_not_treated_as_precise_measurement():
    def simulate_step(tables):
        """A reading that jumps by 30 times its noise at zero reveals only the sign."""
        return 30.0 * (tables > 0)

    draws = default_rng(0).standard_normal((2000, 1))
    samples = FluxSamples.from_prior_draws(np.full((50, 1), 0.01), draws[None], np.eye(1))
    fitted_widths = simulate_fits(samples, simulate_step, 400, default_rng(1)).widths
    estimated_widths = BandEstimator(samples, 8, default_rng(1)).estimate_widths(simulate_step)
    assert compute_geometric_mean_rms(fitted_widths) > 0.3
    assert compute_geometric_mean_rms(estimated_widths) > 3.29 * 0.01


def test_error_ratio_is_geometric_mean_with_lognormal_interval():
    ratio = ErrorRatio.from_errors(np.array([2.0, 8, 2, 8]), np.ones(4))
    factor = np.exp(1.645 * np.log(2) / np.sqrt(3))
    assert ratio == pytest.approx((4, 4 / factor, 4 * factor))


def test_geometric_mean_rms_reduces_grid_before_samples():
    assert compute_geometric_mean_rms(np.array([[1.0, 7], [20, 20]])) == pytest.approx(10)


def test_search_finds_global_minimum_and_separated_local_minimum():
    def compute_cost(point):
        return ((point - 0.7) ** 2 - 0.02 * np.cos(40 * (point - 0.7))).sum()

    best, second = find_minima(compute_cost, 4, 1500, 2, default_rng(0))
    assert_allclose(best, 0.7, atol=0.01)
    assert abs(second - best).max() > 0.1
    assert compute_cost(second) < 0


@pytest.mark.parametrize(
    ("command", "experiments", "expected_name"),
    [
        ("fit", ["column"], "column.csv"),
        ("fit", ["first", "second"], 'the experiment "first"'),
        ("run", ["simulated"], "the simulated experiment"),
    ],
)
def test_outcome_names_repeated_experiment(command, experiments, expected_name):
    source = Result(command, {"file": "data/column.csv"}, Path())
    source = source.set_messages(experiments=experiments)
    assert format_outcome(ErrorRatio(5.32, 4.61, 6.14), 256, source) == (
        "The proposed experiment reduces the flux error by a factor of 5.3 "
        f"relative to a repeat of {expected_name} "
        "(90% interval 4.6 to 6.1; 256 simulated fits to fluxes from the posterior)."
    )


def test_outcome_inverts_error_ratio_below_one():
    assert format_outcome(ErrorRatio(0.5, 0.25, 0.8), 16, None) == (
        "The proposed experiment increases the flux error by a factor of 2.0 "
        "relative to the configured layout "
        "(90% interval 1.2 to 4.0; 16 simulated fits to fluxes from the prior)."
    )


@pytest.mark.slow
def test_design_keeps_inflow_series_and_reports_opened_outflow(working_directory):
    result = design(fit(simulate_road(), QUICK_FIT), "design.candidates=20", plots=False)
    left, right = (text for label, text in result.messages.proposal if label.startswith("Boundary"))
    assert left == "open"
    assert "The left boundary is simulated as open" in result.messages.notes[0]
    assert right.startswith("prescribed c")
    assert result["scenario_0"]["right_levels"].size > 10


def test_averaging_long_boundary_series_conserves_its_integral():
    pulse = np.where(np.arange(1000) == 503, 1.0, 0.0)
    boundary = BoundaryCondition.from_series(BoundaryType.DANCKWERTS, pulse, np.arange(1000))
    config = build_boundary_config(boundary, 0)
    assert len(config["feed"]) <= 101
    assert np.diff(config["times"]) @ config["feed"][:-1] == pytest.approx(1)
