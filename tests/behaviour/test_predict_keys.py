"""The keys of `predict`, checked against direct solutions for the source result's flux draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import compute_column_flux

from fluxid_cli import solve

SENSORS = [4.25, 4.75, 5.25, 5.75]
NOISE_STD = 0.02
Z_95 = 1.645  # the 95% quantile of the standard normal distribution


@pytest.fixture(scope="module")
def source(quick_run):
    """The run that the forecasts are made from."""
    model = "truth=greenshields init=jump solver=exact solver.smooth_fans=false"
    return quick_run(model, f"noise={NOISE_STD} prior.fixed=[[1,0]] ensemble.size=100")


@pytest.fixture
def predict_table(run_command, source):
    """A function that runs `predict` on `source` and returns its predictions.csv."""
    return lambda *overrides: read_predictions(run_command("predict", source.folder, *overrides))


def read_predictions(result):
    return pd.read_csv(result.folder / "predictions.csv")


def compute_mean_solution(source, c0, dx, times, positions):
    posterior = source["posterior"]
    draws = solve(posterior["node"], posterior["node_flux"][0], c0, dx, times, positions, "exact")
    return draws.mean(axis=0).ravel()


def test_unset_keys_default_to_source_values(predict_table, source):
    table = predict_table()
    times = table.t.unique()
    assert times[-1] == 2
    assert table.x.unique().tolist() == SENSORS
    assert_allclose(table["mean"], compute_mean_solution(source, [1, 1, 0, 0], 2.5, times, SENSORS))


def test_forecast_uses_given_initial_state_domain_sensors_and_times(predict_table, source):
    table = predict_table(
        "domain=[-3,3] init.levels=[0.2,0.9,0.4] init.edges=[-1,1]",
        "observations.sensors=[-1.2,0.5] observations.interval=0.7 horizon=3",
    )
    times = [0.7, 1.4, 2.1, 2.8]
    assert_allclose(table.t, np.repeat(times, 2))
    assert_allclose(table.x, [-1.2, 0.5] * 4)
    # `solve` measures positions from the left boundary.
    expected = compute_mean_solution(source, [0.2, 0.9, 0.4], 2, times, [1.8, 3.5])
    assert_allclose(table["mean"], expected)


@pytest.mark.parametrize(
    ("boundary", "expected"),
    [
        ("boundary=open", [0.4, 0.4]),
        ("boundary.left=0.1", [0.1, 0.4]),
        ("boundary.right=0.9", [0.4, 0.9]),
        ("boundary.left={times:[0,1],values:[0.1,0.25]}", [0.25, 0.4]),
        ("boundary=wall", [0, 1]),
    ],
)
def test_given_boundary_condition_applies_at_its_side(predict_table, boundary, expected):
    sampling = "observations.sensors=[0.1,9.9] observations.interval=3 horizon=3"
    table = predict_table("init.levels=[0.4]", sampling, boundary)
    assert_allclose(table["mean"], expected, atol=1e-6)


def test_interval_for_uniform_state_is_sensor_noise_alone(predict_table):
    table = predict_table("init.levels=[0.4]")
    assert_allclose(table.q05, 0.4 - Z_95 * NOISE_STD, atol=5e-4)
    assert_allclose(table.q95, 0.4 + Z_95 * NOISE_STD, atol=5e-4)


def test_interval_includes_flux_uncertainty(predict_table):
    # f(1) is fixed at 0, so this shock is stationary, and the interval is clipped at c = 1.
    stationary = predict_table(
        "init.levels=[0,1] init.edges=[5] boundary=open observations.sensors=[5.01] horizon=2"
    )
    assert_allclose(stationary.q95 - stationary.q05, Z_95 * NOISE_STD, rtol=0.03)
    # The arrival time of this shock is uncertain, so at some time the interval spans its jump.
    moving = predict_table(
        "init.levels=[0,0.5] init.edges=[5] observations.sensors=[6] horizon=3",
        "observations.interval=0.005",
    )
    assert (moving.q95 - moving.q05).max() > 0.5


def test_seed_changes_forecast_noise_but_not_mean(run_command, source):
    first, second = (
        run_command("predict", source.folder, f"init.levels=[0.4] seed={seed}") for seed in (1, 2)
    )
    assert_array_equal(first["predictions"]["mean"], second["predictions"]["mean"])
    difference = first["posterior_predictive"]["value"] - second["posterior_predictive"]["value"]
    assert difference.std() == pytest.approx(NOISE_STD * np.sqrt(2), rel=0.05)


@pytest.mark.parametrize(
    ("overrides", "experiment_index", "start_time", "levels", "sensor_count"),
    [("", 0, 0, [5, 3.5, 1.5, 0], 8), ("like=1", 1, 100, [0, 1, 1, 3.2], 7)],
)
def test_like_selects_base_experiment_of_case(
    run_command, case_fit, overrides, experiment_index, start_time, levels, sensor_count
):
    result = run_command("predict", case_fit.folder, overrides, "observations.interval=60")
    table = read_predictions(result)
    times = 60.0 * np.arange(1, 16)
    positions = (0.65 + 0.11 * np.arange(sensor_count)).round(2)
    assert_allclose(table.t, start_time + times.repeat(sensor_count))
    assert_allclose(table.x, np.tile(positions, 15))

    nodes = np.linspace(0, 5, 401)
    c0 = np.repeat(levels, [4, 1, 1, 4])
    expected = solve(nodes, [compute_column_flux(nodes)], c0, 0.2, times, positions, "exact")
    assert abs(table["mean"] - expected.ravel()).mean() < 0.05

    rows = case_fit["observed_data"]["experiment"] == experiment_index
    expected_scale = np.median(case_fit["predictions"]["scale"][rows])
    assert_allclose(result["predictions"]["scale"], expected_scale)


def test_like_out_of_range_is_rejected(fluxid, case_fit):
    status, _, stderr = fluxid("predict", case_fit.folder, "like=4")
    assert status == 2
    assert "like: expected a number below 4" in stderr


def test_measured_outflow_boundary_is_reused_only_for_original_experiment(run_command, road_fit):
    """Waves on the road travel left, so the left boundary is the outflow."""

    def get_sides_with_values(*overrides):
        result = run_command("predict", road_fit.folder, "observations.interval=100", *overrides)
        return [side for side in ("left", "right") if f"{side}_levels" in result["scenario_0"]]

    assert get_sides_with_values() == ["left", "right"]
    assert get_sides_with_values("init.levels=[0.7] boundary.left=measured") == ["left", "right"]
    assert get_sides_with_values("init.levels=[0.7]") == ["right"]
    assert get_sides_with_values("boundary.right=0.7") == ["right"]
