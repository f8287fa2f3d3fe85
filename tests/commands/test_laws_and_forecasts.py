"""Parametric flux laws, law comparison, applications, and forecasts from an estimated state."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from samples import COLUMN_SETUP, QUICK_FIT, simulate_column
from summary_checks import get_warning_codes

from fluxid_cli import fit, load, run

OVERRIDES = " ".join([*COLUMN_SETUP, *QUICK_FIT]).replace(", ", ",")


@pytest.fixture
def run_command(fluxid, working_directory):
    """A function that runs a CLI command, asserts that it succeeds, and returns its result.

    The working directory holds the column's readings, as c.csv.
    """

    def run_and_load(*arguments):
        entry_count = len(list(working_directory.iterdir()))
        output_directory = working_directory / f"out{entry_count}"
        status, _, stderr = fluxid(*arguments, f"hydra.run.dir={output_directory}")
        assert status == 0, stderr
        return load(output_directory)

    pd.DataFrame(dict(zip("txc", simulate_column(), strict=True))).to_csv("c.csv", index=False)
    return run_and_load


def test_run_recovers_chi_of_displacement_law(working_directory):
    result = run(experiment="realistic", law="displacement", chi=-120, plots=False)
    assert result.parameters["chi"]["q05"] < -120 < result.parameters["chi"]["q95"] < -60
    assert result.summary["true_parameters"] == {"speed": 1, "chi": -120, "viscosity_ratio": 1}


def test_law_defaults_to_smc_and_warns_with_esmda(working_directory):
    overrides = ["ensemble=smoke", "solver=exact", "law=linear", "truth=linear", "plots=false"]
    assert run(overrides).config["method"]["name"] == "smc"
    assert "approximate_sampler_for_law" in get_warning_codes(run(overrides, method="esmda"))


def test_flux_draws_equal_law_evaluated_at_parameter_draws(run_command):
    result = run_command("fit c.csv law=greenshields", OVERRIDES)
    free_speed = result["posterior"]["free_speed"].reshape(-1, 1)
    jam_density = result["posterior"]["jam_density"].reshape(-1, 1)
    expected = free_speed * result.c * (1 - result.c / jam_density)
    np.testing.assert_allclose(result.flux, expected, atol=1e-15)
    assert (free_speed.mean(), jam_density.mean()) == pytest.approx((5e-4, 6), rel=0.02)


def test_comparison_ranks_true_law_first_with_evidence_stable_across_seeds(run_command):
    def compare_laws(seed):
        command = "compare c.csv field.laws=[linear,greenshields] train_until=700"
        result = run_command(command, OVERRIDES, f"seed={seed}")
        return pd.read_csv(result.folder / "comparison.csv").set_index("law")

    first = compare_laws(seed=1)
    second = compare_laws(seed=2)
    assert first.index[[0, -1]].tolist() == ["greenshields", "linear"]
    assert first.log_evidence.greenshields == pytest.approx(second.log_evidence.greenshields, abs=1)
    assert first.held_out_rmse.greenshields < first.held_out_rmse.linear / 3


def test_comparison_reports_when_no_law_is_adequate(run_command):
    result = run_command("compare c.csv field.laws=[linear]", OVERRIDES)
    assert result.summary["outcome"].startswith("No named law is adequate")
    assert not result.parameters


def test_case_file_selects_application(run_command, working_directory):
    (working_directory / "case.yaml").write_text("field: traffic\nexperiments: [{file: c.csv}]")
    capacity = run_command("fit case.yaml", OVERRIDES).quantities["capacity"]
    assert capacity["mean"] == pytest.approx(7.5e-4, rel=0.05)


@pytest.mark.parametrize("sign", [-1, 1])
def test_settling_design_puts_densest_layer_at_bottom(run_command, sign):
    result = run_command(
        "design experiment=realistic truth=richardson_zaki design.candidates=20",
        "init.levels=[0.2,0.9,0.5,0]",
        f"field=settling field.sign={sign} design.states=4 plots=false",
    )
    levels = result["scenario_0"]["initial_levels"]
    assert levels.size == 6
    assert (sign * np.diff(levels) >= 0).all()
    assert np.ptp(levels) > 0


def compute_crossing_waves(t, x):
    """Return waves that travel at -4 and 15 m/s at once, which no single flux can produce."""
    upstream_time = t + x / 4
    downstream_time = t - x / 15
    return (
        50
        + 9 * np.sin(upstream_time / 13)
        + 7 * np.sin(upstream_time / 5.3)
        + 5 * np.sin(downstream_time / 8.1)
    )


@pytest.fixture(scope="module")
def crossing_waves_fit(tmp_path_factory):
    t = np.arange(0, 600, 2.0)
    x = np.arange(0, 201, 40.0)
    noise = np.random.default_rng(0).normal(0, 0.3, (t.size, x.size))
    with chdir(tmp_path_factory.mktemp("crossing_waves")):
        return fit(t, x, compute_crossing_waves(t[:, None], x) + noise, QUICK_FIT, train_until=400)


def compute_prediction_errors(result):
    data = result["observed_data"]
    return result["predictions"]["mean"] - compute_crossing_waves(data["t"], data["where"])


def test_boundary_residuals_improve_held_out_predictions(crossing_waves_fit):
    scores = crossing_waves_fit.scores
    assert scores["held_out_rmse"] < scores["held_out_rmse_flux_alone"] / 1.5
    assert scores["held_out_rmse_flux_alone"] < scores["held_out_rmse_interpolation"]


def test_kriged_residuals_improve_predictions_between_sensors(crossing_waves_fit, run_command):
    command = ["predict", crossing_waves_fit.folder, "observations.sensors=[60,130] plots=false"]
    kriged = run_command(*command)
    uncorrected = run_command(*command, "domain=[0,200.1]")  # a new domain disables kriging
    assert compute_prediction_errors(kriged).std() < 1
    assert compute_prediction_errors(uncorrected).std() > 1


@pytest.mark.parametrize(
    ("start", "start_time", "min_width_growth"), [(300, 300, 1), ("last", 598, 2)]
)
def test_forecast_is_initialized_from_state_at_start_time(
    crossing_waves_fit, run_command, start, start_time, min_width_growth
):
    overrides = f"start={start} horizon={start_time + 40} plots=false"
    result = run_command("predict", crossing_waves_fit.folder, overrides)
    t = result["observed_data"]["t"]
    is_early = t < start_time + 1
    is_late = t > start_time + 30
    assert t.min() == pytest.approx(start_time + 0.4)
    assert compute_prediction_errors(result)[is_early].std() < 1.5
    width = result["predictions"]["q95"] - result["predictions"]["q05"]
    assert width[is_late].mean() > min_width_growth * width[is_early].mean()


def test_start_time_outside_record_is_rejected(crossing_waves_fit, fluxid):
    status, _, stderr = fluxid("predict", crossing_waves_fit.folder, "start=700")
    assert status == 2
    assert "start: expected last, or a time in [0, 598]" in stderr


def test_law_with_wrong_sign_and_inflow_above_capacity_are_rejected(run_command, fluxid):
    _, _, stderr = fluxid("fit c.csv field=settling law=greenshields", OVERRIDES)
    assert "field's sign, -1" in stderr
    source = run_command("fit c.csv field=traffic law=greenshields", OVERRIDES)
    _, _, stderr = fluxid("predict", source.folder, "boundary.left={flow:1e-3}")
    assert "no flow above the largest" in stderr
