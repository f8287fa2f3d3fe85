"""Each warning and note is issued if and only if its documented condition holds."""

import numpy as np
import pytest
from samples import COLUMN_SETUP, simulate_column, simulate_road
from summary_checks import get_check_text, get_note_codes, get_warning_codes

from fluxid_cli import RunError

SMALL_PROBLEM = "solver=exact observations=sensors_only truth=greenshields init=jump"
UNEXPLAINED_DATA_CODES = {"data_not_explained", "dynamics_not_explained"}


def test_well_specified_run_and_fit_have_no_data_warnings(quick_run, road_fit):
    summary = quick_run(SMALL_PROBLEM, "ensemble.size=200").summary
    assert summary["warnings"] == summary["notes"] == road_fit.summary["notes"] == []
    assert set(get_warning_codes(road_fit)) <= {"chains_disagree"}


@pytest.mark.parametrize(
    ("noise_std", "min_misfit", "max_misfit", "expects_warning"),
    [(0.1, 4, 6, True), (0.13, 2.5, 4, False)],
)
def test_misfit_warning_threshold_is_four(
    minimal_run, noise_std, min_misfit, max_misfit, expects_warning
):
    # The prior holds the flux at 0, so the residuals are fixed and `noise_std` sets the misfit.
    result = minimal_run(SMALL_PROBLEM, f"prior.sigma=1e-6 noise={noise_std}")
    assert min_misfit < result.scores["misfit"] < max_misfit
    assert ("misfit_above_noise" in get_warning_codes(result)) == expects_warning


def test_r_hat_warning_threshold_is_one_point_two(quick_run):
    variants = ["ensemble.size=20 method.moves=1", "ensemble.size=200 method.moves=15"]
    variants += [f"ensemble.size=60 method.moves=3 seed={seed}" for seed in range(4)]
    smc = f"{SMALL_PROBLEM} method=smc observations.interval=0.2"
    results = [quick_run(smc, overrides) for overrides in variants]
    has_warning = ["chains_disagree" in get_warning_codes(result) for result in results]
    assert has_warning == [result.summary["diagnostics"]["r_hat"] > 1.2 for result in results]
    assert has_warning[:2] == [True, False]


def test_short_chain_warns_of_low_effective_sample_size(quick_run):
    mcmc = f"{SMALL_PROBLEM} method=mcmc observations.interval=0.5 noise=100 prior.length=1000"
    short_run = quick_run(mcmc, "method.burn_in=0 method.steps=40")
    long_run = quick_run(mcmc, "method.burn_in=0 method.steps=300 method.beta=0.8 method.chains=30")
    assert "low_effective_sample_size" in get_warning_codes(short_run)
    assert "low_effective_sample_size" not in get_warning_codes(long_run)


def test_failed_members_are_replaced_unless_too_few_remain(quick_run):
    # A wide prior draws fluxes whose wave speeds exceed the solver's limit.
    overrides = "solver.cells=20 ensemble.size=100 ensemble.steps=1 prior.gamma=[1,1]"
    result = quick_run(overrides, "prior.sigma=22 noise=100")
    failure_count = result.summary["diagnostics"]["failed_members"]
    assert "failed_members" in get_warning_codes(result)
    assert f"{failure_count} simulations failed" in get_check_text(result, "failed_members")
    assert np.isfinite(result.flux).all()
    with pytest.raises(RunError, match="members could be simulated"):
        quick_run(overrides, "prior.sigma=100")


def test_flux_is_not_identifiable_if_no_wave_reaches_sensors(minimal_run):
    result = minimal_run(SMALL_PROBLEM, "observations.sensors=[0.1]")
    assert "flux_not_identifiable" in get_warning_codes(result)
    assert result.summary["decided_by_data"] == []
    assert result.summary["prior_only"] == [[0, 1]]


@pytest.mark.parametrize(
    ("overrides", "expects_note"),
    [
        ("noise.applies_to=readings", True),
        ("noise.applies_to=readings observations=no_rates", False),
        ("noise.applies_to=data_vector", False),
    ],
)
def test_unused_rates_are_noted(minimal_run, overrides, expects_note):
    assert ("rates_unused" in get_note_codes(minimal_run(overrides))) == expects_note


@pytest.fixture(scope="module")
def drift_fit(quick_fit):
    """A fit with an offset on most held-out readings, and a training outlier in row 45."""
    t, x, c = simulate_column(time_count=20)
    c[(t > 600) & (x < 1.15)] += 1.5
    c[43] = 60
    return quick_fit(t, x, c, COLUMN_SETUP, "train_until=600")


def test_low_held_out_coverage_warns(drift_fit, road_fit):
    coverage = drift_fit.scores["held_out_coverage"]
    assert coverage < 0.6 < road_fit.scores["held_out_coverage"]
    assert "low_held_out_coverage" in get_warning_codes(drift_fit)
    assert "low_held_out_coverage" not in get_warning_codes(road_fit)
    assert f"{coverage:.0%} of the held-out" in get_check_text(drift_fit, "low_held_out_coverage")
    assert UNEXPLAINED_DATA_CODES.isdisjoint(get_warning_codes(drift_fit))


def test_outlier_is_removed_and_noted_with_its_row(drift_fit):
    assert "outliers" in get_note_codes(drift_fit)
    assert "row 45" in get_check_text(drift_fit, "outliers")
    assert drift_fit["observed_data"]["value"].max() < 9


def test_outliers_detected_from_residuals_are_flagged_and_excluded_from_rmse(quick_fit):
    t, x, c = simulate_column(time_count=20, noise_std=0.03)
    c[[47, 55]] += 1.2
    result = quick_fit(t, x, c, COLUMN_SETUP)
    is_outlier = result["predictions"]["outlier"]
    assert np.flatnonzero(is_outlier).tolist() == [47, 55]
    assert "outliers" in get_note_codes(result)
    assert "rows 49, 57" in get_check_text(result, "outliers")
    residuals = (c - result["predictions"]["mean"])[~is_outlier]
    assert result.scores["training_rmse"] == pytest.approx(np.sqrt(np.mean(residuals**2)))


def test_smooth_residuals_above_noise_warn_as_systematic_but_not_unexplained(quick_fit):
    t, x, c = simulate_column(noise_std=0.01, time_count=24)
    result = quick_fit(t, x, c + 0.15 * np.sin(t / 70 + 40 * x), COLUMN_SETUP)
    assert "systematic_residuals" in get_warning_codes(result)
    assert result.summary["trust"] == "doubtful"
    assert result.scores["explained"] > 0.5
    assert UNEXPLAINED_DATA_CODES.isdisjoint(get_warning_codes(result))


def test_pure_noise_warns_as_unexplained_but_not_systematic(quick_fit):
    t, x, _ = (column[:180] for column in simulate_road())
    result = quick_fit(t, x, np.random.default_rng(0).normal(2, 0.1, t.size))
    assert result.scores["explained"] < 0.1
    assert "data_not_explained" in get_warning_codes(result)
    assert "systematic_residuals" not in get_warning_codes(result)


@pytest.mark.parametrize(
    ("overrides", "expected_sides"),
    [
        ("horizon=295", []),
        ("horizon=400", ["left", "right"]),
        ("horizon=400 boundary.left=open", ["right"]),
    ],
)
def test_forecast_past_last_boundary_reading_warns(
    run_command, road_fit, overrides, expected_sides
):
    result = run_command("predict", road_fit.folder, overrides)
    messages = get_check_text(result, "boundary_record_ends").splitlines()
    assert get_warning_codes(result).count("boundary_record_ends") == len(expected_sides)
    for side, message in zip(expected_sides, messages, strict=True):
        assert f"{side} boundary" in message
        assert "t = 295" in message


def test_forecast_inherits_warnings_of_its_source(run_command, minimal_run):
    source = minimal_run(SMALL_PROBLEM, "observations.sensors=[0.1]")
    source_warning = get_check_text(source, "flux_not_identifiable")
    forecast = run_command("predict", source.folder)
    assert source_warning
    assert "inherited" in get_warning_codes(forecast)
    assert source_warning in get_check_text(forecast, "inherited")
