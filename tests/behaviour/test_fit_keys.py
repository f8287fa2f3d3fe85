"""The config keys of `fit` and of a YAML case file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import (
    COLUMN_EDGES,
    COLUMN_LEVELS,
    COLUMN_SETUP,
    compute_column_flux,
    simulate_column,
    simulate_road,
)

from fluxid_cli import fit, solve


def build_data_table(result):
    return pd.DataFrame(result["observed_data"] | result["predictions"])


def compute_flux_error(result):
    true_flux = compute_column_flux(result.c)
    return np.linalg.norm(result["band"]["mean"] - true_flux) / np.linalg.norm(true_flux)


def evaluate_condition(scenario, name, coordinates):
    """Evaluate the `initial` condition at positions, or the `left` or `right` one at times."""
    return scenario[f"{name}_levels"][np.searchsorted(scenario[f"{name}_edges"], coordinates)]


def test_domain_and_c_range_default_to_span_of_training_data(road_fit):
    t, _, c = simulate_road()
    scenario = road_fit["scenario_0"]
    assert scenario["domain"].tolist() == [2000, 2300]
    assert scenario["start"] == 0
    assert_allclose(road_fit.c[[0, -1]], [c[t <= 200].min(), c[t <= 200].max()])
    assert 2.5 < road_fit.summary["speed"] < 10


def test_first_profile_and_boundary_sensors_are_forcing_data_and_not_fitted(road_fit):
    t, x, c = simulate_road()
    scenario = road_fit["scenario_0"]
    clipped = c.clip(*scenario["c_range"])
    assert_allclose(evaluate_condition(scenario, "initial", x[:6]), clipped[:6], atol=0.035)
    for side, position in {"left": 2000, "right": 2300}.items():
        rows = x == position
        assert_allclose(evaluate_condition(scenario, side, t[rows]), clipped[rows], atol=0.035)

    table = build_data_table(road_fit)
    is_interior = (t > 0) & (x > 2000) & (x < 2300)
    assert_allclose(table[["t", "where", "value"]], np.column_stack([t, x, c])[is_interior])
    assert_array_equal(table.held_out, table.t > 200)


def test_case_keys_apply_per_experiment(case_fit):
    table = build_data_table(case_fit)
    first, second = case_fit["scenario_0"], case_fit["scenario_1"]
    assert case_fit.summary["experiments"] == ["falling", "late start", "hump", "dip"]
    assert case_fit.c[[0, -1]].tolist() == [0, 5]
    assert (first["domain"].tolist(), second["domain"].tolist()) == ([0, 2], [0.25, 2.5])
    assert (first["start"], second["start"]) == (0, 100)
    assert "left_levels" not in first
    assert second["left_levels"].tolist() == [0]
    assert_array_equal(table.held_out, (table.experiment == 0) & (table.t > 700))
    assert compute_flux_error(case_fit) < 0.04


def test_given_sigma_is_lower_bound_of_noise_scale(case_fit):
    min_scale = build_data_table(case_fit).groupby("experiment").scale.min()
    assert 0.08 <= min_scale[0] < 0.12
    assert 0.2 <= min_scale[1] < 0.24


@pytest.mark.parametrize(
    ("experiment", "kind", "initial_position", "speed"),
    [(2, 1, 0.6, 5e-4 / 3), (2, 3, 1.2, 1e-3 / 3), (3, 2, 0.6, 1e-3 / 3), (3, 4, 1.2, 5e-4 / 3)],
    ids=["left above", "right above", "left below", "right below"],
)
def test_front_tracks_named_edge_of_its_region(case_fit, experiment, kind, initial_position, speed):
    front = build_data_table(case_fit).query(f"experiment == {experiment} and kind == {kind}")
    assert front["where"].tolist() == [1] * 10
    assert_allclose(front["mean"], initial_position + speed * front.t, atol=0.015)


def test_command_line_overrides_take_precedence_in_every_experiment(quick_fit, case_file):
    setup = "c_range=[0,5.5] domain=[0.1,2.2] boundary.left=open start=0 train_until=500"
    model = "noise.sigma=0.5 noise.model_error=false observations.width=0.03 prior.speed=4e-4"
    result = quick_fit(case_file, setup.split(), model.split())
    for index in range(4):
        scenario = result[f"scenario_{index}"]
        assert scenario["domain"].tolist() == [0.1, 2.2]
        assert scenario["start"] == 0
        assert scenario["c_range"].tolist() == [0, 5.5]
        assert "left_levels" not in scenario
    table = build_data_table(result)
    assert_array_equal(table.held_out, table.t > 500)
    assert_allclose(table.scale[table.kind == 0], 0.5, rtol=0.05)
    assert (result["posterior"]["sensor_width"] == 0.03).all()
    assert result.summary["speed"] == 4e-4


@pytest.fixture(scope="module")
def log_file_fit(quick_fit, tmp_path_factory):
    """The fit of a file with the columns c, sigma, x and t, and clock times from 08:01."""
    t, x, c = simulate_column(time_count=15)
    table = pd.DataFrame({"a": c, "b": np.where(x < 1, 0.07, 0.1), "d": x})
    table["e"] = [f"08:{seconds // 60:02.0f}:00" for seconds in t]
    path = tmp_path_factory.mktemp("log_file") / "log.csv"
    table.to_csv(path, index=False)
    layout = "columns.t=e columns.x=3 columns.c=a columns.sigma=b start=08:00 train_until=08:10"
    model = "noise.sigma=0.3 noise.model_error=false observations.width=0"
    return quick_fit(path, COLUMN_SETUP, layout.split(), model.split())


def test_clock_times_are_relative_to_first_reading_and_start_sets_initial_time(log_file_fit):
    t, x, c = simulate_column(time_count=15)
    table = build_data_table(log_file_fit)
    assert_allclose(table[["t", "where", "value"]], np.column_stack([t - 60, x, c]))
    assert_array_equal(table.held_out, t > 600)
    assert log_file_fit["scenario_0"]["start"] == -60
    assert compute_flux_error(log_file_fit) < 0.1


def test_sigma_column_overrides_key_and_is_total_noise_without_model_error(log_file_fit):
    table = build_data_table(log_file_fit)
    assert_allclose(table.scale, np.where(table["where"] < 1, 0.07, 0.1))
    standardized = ((table.value - table["mean"]) / table.scale)[~table.held_out]
    assert log_file_fit.scores["misfit"] == pytest.approx(np.mean(standardized**2), rel=1e-3)
    assert np.median((table.q95 - table.q05) / table.scale) == pytest.approx(2 * 1.645, rel=0.08)


def test_given_width_is_sensor_averaging_length(working_directory):
    t, x, _ = simulate_column(time_count=15)
    nodes = np.linspace(0, 5, 401)
    c0 = COLUMN_LEVELS[np.searchsorted(COLUMN_EDGES, np.arange(0.005, 2, 0.01))]
    positions = (x[:8, None] + np.linspace(-0.15, 0.15, 61)).ravel()
    c = solve(nodes, [compute_column_flux(nodes)], c0, 0.01, t[::8], positions, "exact")
    averages = c.reshape(-1, 61).mean(axis=1)
    noise = np.random.default_rng(0).normal(0, 0.02, t.size)

    result = fit(t, x, averages + noise, COLUMN_SETUP, "observations.width=0.3", plots=False)
    assert (result["posterior"]["sensor_width"] == 0.3).all()
    assert abs(result["predictions"]["mean"] - averages).mean() < 0.02
    assert compute_flux_error(result) < 0.1
