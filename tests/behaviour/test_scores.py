"""Every score, credible interval and exported table, recomputed from the stored arrays."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluxid_cli import solve

SCALED_UNITS = "c_range=[2,6] prior.speed=0.5 initial_state.levels=[6,2] initial_state.edges=[5]"


@pytest.fixture(scope="module")
def biased_run(quick_run):
    """A run on a coarse grid, whose credible interval covers only part of the true flux."""
    return quick_run("chi=50 solver.cells=300 truth_solver=exact noise=0.02")


@pytest.fixture(scope="module")
def accurate_run(quick_run):
    """A run with no model error, in units other than the model's."""
    return quick_run(
        SCALED_UNITS,
        "truth=greenshields solver=exact solver.smooth_fans=false observations=sensors_only",
        "observations.sensors=[4.7,4.9,5.1,5.3] noise=0.05 ensemble.size=200",
    )


@pytest.fixture(params=["biased_run", "accurate_run"])
def run_result(request):
    """Each result that has a true flux."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["biased_run", "accurate_run", "road_fit", "case_fit"])
def result(request):
    return request.getfixturevalue(request.param)


def compute_rms(values):
    return np.sqrt(np.mean(values**2))


def compute_interval(draws):
    return np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")


def build_data_table(result):
    return pd.DataFrame(result["observed_data"] | result["predictions"])


def build_sensor_table(result):
    table = build_data_table(result)
    return table[(table.kind == 0) & ~table.is_rate]


def test_band_is_mean_and_quantiles_of_draws_shifted_to_start_at_zero(result):
    band, posterior = result["band"], result["posterior"]
    node_fluxes = posterior["node_flux"].reshape(len(result.flux), -1)
    draws = np.array([np.interp(result.c, posterior["node"], flux) for flux in node_fluxes])
    assert_allclose(result.c, np.linspace(*result["scenario_0"]["c_range"], 201))
    assert_allclose(result.flux, draws - draws[:, :1], atol=1e-12)
    assert_allclose(band["mean"], result.flux.mean(axis=0), atol=1e-12)
    assert_allclose([band["q05"], band["q95"]], compute_interval(result.flux), atol=1e-12)


def test_flux_scores_match_their_definitions(run_result):
    draws = run_result.flux
    truth = run_result["truth"]["flux"]
    lower, upper = compute_interval(draws)
    mean_pairwise_distance = np.mean([abs(draws - draw).mean() for draw in draws])
    expected = {
        "error": np.linalg.norm(draws.mean(axis=0) - truth) / np.linalg.norm(truth),
        "coverage": ((lower <= truth) & (truth <= upper))[1:].mean(),
        "band_width": (upper - lower).mean() / compute_rms(truth),
        "crps": (abs(draws - truth).mean() - mean_pairwise_distance / 2) / compute_rms(truth),
    }
    assert {name: run_result.scores[name] for name in expected} == pytest.approx(expected)


def test_misfit_is_chi_squared_per_datum_of_mean_prediction(run_result):
    iterates, data = run_result["iterates"], run_result["observed_data"]
    rows = iterates["datum"]
    assert_array_equal(rows, np.flatnonzero(~data["held_out"]))
    residuals = iterates["predictions"].mean(axis=1) - data["value"][rows]
    expected = np.mean((residuals / run_result["predictions"]["scale"][rows]) ** 2, axis=1)
    assert_allclose(iterates["misfit"], expected, rtol=1e-3)
    assert run_result.scores["misfit"] == pytest.approx(expected[-1], rel=1e-3)


@pytest.mark.parametrize("subset", ["training", "held_out"])
def test_rmse_and_coverage_use_only_sensor_readings(result, subset):
    table = build_sensor_table(result)
    table = table[table.held_out == (subset == "held_out")]
    expected_rmse = compute_rms(table.value - table["mean"])
    expected_coverage = table.value.between(table.q05, table.q95).mean()
    assert result.scores[f"{subset}_rmse"] == pytest.approx(expected_rmse)
    assert result.scores[f"{subset}_coverage"] == pytest.approx(expected_coverage)


def test_explained_and_systematic_error_are_relative_to_sensor_mean_baseline(result):
    table = build_sensor_table(result).query("not held_out").sort_values("t")
    sensor_keys = [table.experiment, table["where"]]
    residuals = table.value - table["mean"]
    fit_mse = np.mean(residuals**2)
    baseline_mse = np.mean((table.value - table.value.groupby(sensor_keys).transform("mean")) ** 2)
    noise_variance = min((residuals.groupby(sensor_keys).diff() ** 2).mean() / 2, fit_mse)
    # The scores clip the largest 1% of the residuals, hence the tolerances.
    assert 1 - result.scores["explained"] == pytest.approx(fit_mse / baseline_mse, rel=0.05)
    assert result.scores["systematic_error"] == pytest.approx(
        (fit_mse - noise_variance) / (baseline_mse - noise_variance),
        abs=0.12 * fit_mse / baseline_mse,
    )


def test_wave_speeds_are_derivatives_of_flux_draws(result):
    nodes = result["posterior"]["node"]
    speeds = np.gradient(result["posterior"]["node_flux"].reshape(-1, nodes.size), nodes, axis=1)
    lower, upper = compute_interval(speeds)
    for name, values in {"mean": speeds.mean(axis=0), "q05": lower, "q95": upper}.items():
        expected = np.interp(result.c, nodes, values)
        assert_allclose(result["band"][f"speed_{name}"], expected, atol=1e-9)


def test_wave_speeds_match_truth_in_user_units(accurate_run):
    interior = slice(40, 161)
    expected = (4 - accurate_run.c[interior]) / 4
    assert_allclose(accurate_run["band"]["speed_mean"][interior], expected, atol=0.08)


def test_predictions_are_solutions_for_draws_and_their_interval_includes_noise(accurate_run):
    nodes = accurate_run["posterior"]["node"]
    fluxes = accurate_run["posterior"]["node_flux"][0]
    times = np.arange(1, 41) / 20
    solutions = solve(nodes, fluxes, [6, 6, 2, 2], 2.5, times, [4.7, 4.9, 5.1, 5.3], "exact")
    solutions = solutions.reshape(len(fluxes), -1)
    predictions = accurate_run["predictions"]
    assert_allclose(predictions["mean"], solutions.mean(axis=0), atol=1e-9)

    noisy_solutions = np.random.default_rng(0).normal(np.tile(solutions, (20, 1)), 0.05)
    lower, upper = compute_interval(noisy_solutions)
    width_ratio = (predictions["q95"] - predictions["q05"]) / (upper - lower)
    assert np.median(width_ratio) == pytest.approx(1, abs=0.03)
    assert abs(predictions["q05"] - lower).mean() < 0.01
    assert abs(predictions["q95"] - upper).mean() < 0.01

    predictive_noise = accurate_run["posterior_predictive"]["value"][0] - solutions
    assert predictive_noise.std() == pytest.approx(0.05, rel=0.03)


def test_flux_is_identifiable_in_rarefaction_but_not_inside_shock(quick_run):
    # The sensors observe a shock from c = 0 to 0.5, and a rarefaction from c = 1 to 0.5.
    result = quick_run(
        "initial_state.levels=[0,0.5,1,0.5] initial_state.edges=[1,3,5.5]",
        "prior.fixed=[[0.25,0.1875],[0.5,0.25],[0.75,0.1875],[1,0]]",
        "truth=greenshields solver=exact observations=sensors_only ensemble.size=100",
        "observations.sensors=[1.2,1.4,4.8,5,5.2,5.4] noise=0.01",
    )
    c = result.c
    is_identifiable = result["band"]["decided"]
    assert is_identifiable[(c > 0.6) & (c < 0.9)].all()
    assert not is_identifiable[(c > 0.15) & (c < 0.35)].any()
    for key, mask in {"decided_by_data": is_identifiable, "prior_only": ~is_identifiable}.items():
        intervals = result.summary[key]
        is_listed = [any(lower <= value <= upper for lower, upper in intervals) for value in c]
        assert_array_equal(is_listed, mask)


def test_flux_csv_matches_band(result):
    table = pd.read_csv(result.folder / "flux.csv")
    assert list(table) == ["c", "mean", "q05", "q95"]
    for name in table:
        assert_allclose(table[name], result["band"][name], rtol=1e-9, atol=1e-15)


def test_predictions_csv_has_one_row_per_reading(result):
    table = pd.read_csv(result.folder / "predictions.csv")
    columns = ["t", "x", "observed", "mean", "q05", "q95", "held_out"]
    if "scenario_1" in result:  # a case, with several experiments and with fronts
        columns.append("experiment")
        assert list(table) == [*columns, "measures"]
        expected = build_data_table(result)
        assert table.measures.tolist() == np.where(expected.kind, "front", "value").tolist()
        expected["where"] = expected["where"].where(expected.kind == 0)
    else:
        assert list(table) == columns
        expected = build_sensor_table(result)
    expected = expected.rename(columns={"where": "x", "value": "observed"})
    assert_allclose(table[columns], expected[columns].astype(float), rtol=1e-9, atol=1e-15)


def test_summary_json_matches_stored_summary(result):
    summary = json.loads((result.folder / "summary.json").read_text())
    assert summary == result.summary
    assert summary["scores"] == result.scores
    documented_keys = (
        "status scores diagnostics solves timings checks warnings notes decided_by_data prior_only"
    )
    assert set(documented_keys.split()) <= summary.keys()


def test_warnings_and_notes_are_messages_of_checks(result):
    checks = result.summary["checks"]
    notes = [check["message"] for check in checks if check["severity"] == "note"]
    # A simulation's comparison with its truth affects the verdict, but is not under `warnings`.
    warnings = [
        check["message"]
        for check in checks
        if check["severity"] != "note" and check["code"] != "truth_outside_band"
    ]
    assert result.summary["notes"] == notes
    assert result.summary["warnings"] == warnings
