"""Diffusion, source terms and uncertain inputs, from a config key or a file to the result."""

import copy
import math
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import yaml
from samples import COLUMN_SETUP, QUICK_RUN
from summary_checks import get_check_text, get_note_codes

from fluxid_cli import InputError, fit, load, run, solve
from fluxid_cli.inference.scores import compute_flux_scores

QUICK_SAMPLING = ["ensemble.size=160", "method.moves=8", "plots=false"]
TIMES = np.linspace(0, 1, 41)
SENSORS = np.linspace(0, 1, 11)
WAVE_SPEED = 0.7
erfc = np.vectorize(math.erfc)


def compute_sine_wave(t, x, diffusion=0.0):
    """Return an exact solution for f = WAVE_SPEED c: a damped traveling wave of wavenumber 7."""
    return 0.5 + 0.3 * np.exp(-diffusion * 49 * t) * np.sin(7 * (x - WAVE_SPEED * t))


def add_noise(c):
    return c + 0.01 * np.random.default_rng(0).standard_normal(c.shape)


def score_flux(result, true_flux=lambda c: WAVE_SPEED * c):
    return compute_flux_scores(result.flux, true_flux(result.c) - true_flux(result.c[0]))


@pytest.fixture(scope="module")
def diffusion_fit(tmp_path_factory):
    """The fit of the sine wave with D = 0.01 m²/s."""
    c = add_noise(compute_sine_wave(TIMES[:, None], SENSORS, 0.01)).ravel()
    table = {"t [s]": TIMES.repeat(11), "x [m]": np.tile(SENSORS, 41), "c [g/L]": c}
    with chdir(tmp_path_factory.mktemp("diffusion")):
        return fit(table, QUICK_SAMPLING, "train_until=0.8", plots=True)


def test_diffusion_is_detected_and_reported_in_summary_table_and_plot(diffusion_fit):
    summary = diffusion_fit.summary
    estimate = summary["diffusion"]
    assert estimate["probability"] == 1
    assert estimate["q05"] < 0.01 < estimate["q95"] < 1.3 * estimate["q05"]
    table = pd.read_csv(diffusion_fit.folder / "diffusion.csv")
    assert list(table) == ["c", "mean", "q05", "q95"]
    assert table["mean"].mean() == pytest.approx(estimate["mean"], rel=1e-6)
    assert score_flux(diffusion_fit)["error"] < 0.015
    assert diffusion_fit.scores["held_out_rmse"] < 0.013
    assert "diffusion" in diffusion_fit.plots
    assert "source" not in diffusion_fit
    assert summary["labels"]["diffusion"] == "diffusion D [m²/s]"
    assert summary["sensor_width"] == 0
    assert not summary["notes"]


def test_forecast_uses_fitted_diffusion(fluxid, diffusion_fit):
    setup = "init.levels=[0.7,0.3] init.edges=[0.3] boundary=open horizon=0.4 plots=false"
    status, _, stderr = fluxid("predict", diffusion_fit.folder, setup, "hydra.run.dir=out")
    assert status == 0, stderr
    profile = pd.read_csv("out/predictions.csv").query("t > 0.399")
    front_position = 0.3 + WAVE_SPEED * 0.4
    expected = 0.3 + 0.2 * erfc((profile.x - front_position) / np.sqrt(4 * 0.01 * 0.4))
    np.testing.assert_allclose(profile["mean"], expected, atol=0.01)


def test_forecast_of_same_scenario_uses_fitted_input_perturbations(fluxid, diffusion_fit):
    sampling = "observations.interval=0.025 observations.sensors=[0.02] plots=false"
    status, _, stderr = fluxid("predict", diffusion_fit.folder, sampling, "hydra.run.dir=out")
    assert status == 0, stderr
    forecast = pd.read_csv("out/predictions.csv")
    assert (forecast["mean"] - compute_sine_wave(forecast.t, 0.02, 0.01)).std() < 0.005
    assert 0.001 < diffusion_fit["set_up_0"]["left"].std(axis=(0, 1))[:100].mean() < 0.01


def test_design_overrides_include_fitted_diffusion_and_inlet(fluxid, diffusion_fit):
    overrides = "design.candidates=20 plots=false hydra.run.dir=out"
    status, _, stderr = fluxid("design", diffusion_fit.folder, overrides)
    assert status == 0, stderr
    result = run(load("out").summary["overrides"], "method=esmda", "ensemble=smoke", plots=False)
    assert result["truth"]["diffusion"].mean() == pytest.approx(0.01, rel=0.2)
    scenario = result["scenario_0"]
    midpoint_times = (scenario["left_edges"][1:] + scenario["left_edges"][:-1]) / 2
    expected_inlet = compute_sine_wave(midpoint_times, 0, 0.01)
    assert abs(scenario["left_levels"][1:-1] - expected_inlet).mean() < 0.03


def test_inviscid_data_give_no_diffusion_and_biased_sensor_is_reported(working_directory):
    c = add_noise(compute_sine_wave(TIMES[:, None], SENSORS))
    c[:, 6] += 0.08
    result = fit(TIMES, SENSORS, c, QUICK_SAMPLING)
    assert "diffusion" not in result
    assert not (result.folder / "diffusion.csv").exists()
    assert result.summary["diffusion"]["q95"] < 5e-4
    assert score_flux(result)["error"] < 0.01

    (biased_sensor,) = (sensor for sensor in result.summary["sensors"] if sensor["disagrees"])
    assert (biased_sensor["x"], biased_sensor["offset"]) == pytest.approx((0.6, 0.08), abs=0.012)
    assert get_note_codes(result)[0] == "sensor_corrected"
    assert "x = 0.6 " in get_check_text(result, "sensor_corrected")
    assert result.scores["training_rmse"] < 0.011


def test_source_term_is_detected_at_its_position(working_directory):
    # A source s = 0.5 on 0.4 < x < 0.6 adds s / WAVE_SPEED per length of characteristic in it.
    origins = SENSORS - WAVE_SPEED * TIMES[:, None]
    length_in_source = SENSORS.clip(0.4, 0.6) - origins.clip(0.4, 0.6)
    c = add_noise(compute_sine_wave(TIMES[:, None], SENSORS) + 0.5 / WAVE_SPEED * length_in_source)
    result = fit(TIMES, SENSORS, c, QUICK_SAMPLING)
    source = pd.read_csv(result.folder / "source.csv")
    assert np.trapezoid(source["mean"], source.x) == pytest.approx(0.1, rel=0.1)
    assert source["mean"][abs(source.x - 0.5) > 0.2].abs().max() < 0.1
    assert score_flux(result)["error"] < 0.02
    assert get_note_codes(result)[0] == "source_detected"
    assert "steady source" in get_check_text(result, "source_detected")  # as opposed to a sink

    flux_only = fit(TIMES, SENSORS, c, QUICK_SAMPLING, source_term="none", diffusion="none")
    log_evidence = result.summary["diagnostics"]["log_evidence"]
    assert log_evidence > flux_only.summary["diagnostics"]["log_evidence"] + 5
    assert flux_only["posterior"].keys().isdisjoint({"source", "node_diffusion"})


def test_initial_jump_between_sensors_does_not_bias_flux(working_directory):
    rarefaction = (0.5 - (SENSORS - 0.48) / (2 * TIMES[:, None] + 1e-9)).clip(0.1, 0.9)
    result = fit(TIMES, SENSORS, add_noise(rarefaction), QUICK_SAMPLING)
    scores = score_flux(result, lambda c: c * (1 - c))
    assert scores["error"] < 0.06
    assert scores["coverage"] > 0.7


def test_source_term_is_excluded_only_between_two_walls(working_directory):
    def has_source(*boundaries):
        c = add_noise(0.3 + 0.2 * TIMES[:, None] * np.sin(np.pi * SENSORS))
        return "source" in fit(TIMES, SENSORS, c, QUICK_SAMPLING, "c_range=[0,1]", *boundaries)

    assert has_source("boundary.left=wall", "boundary.right=open")
    assert not has_source("boundary=wall")


def test_noise_does_not_widen_c_range_between_walls(working_directory):
    """With walls, f is 0 at the limits of c_range, so a wider range would bias the flux."""
    nodes = np.linspace(0, 1, 51)
    t = TIMES[1:]
    x = SENSORS.clip(0.01, 0.99)
    (c,) = solve(nodes, [nodes * (1 - nodes)], [0.3] * 10, 0.1, t, x, "exact", boundary="wall")
    overrides = "domain=[0,1] boundary=wall init.levels=[0.3] method.moves=2 ensemble.size=40"
    result = fit(t, x, add_noise(c), overrides.split(), plots=False)
    np.testing.assert_allclose(result.c[[0, -1]], [0, 1], atol=0.004)


def test_breakthrough_curve_identifies_flux_and_constant_dispersion(working_directory):
    nodes = np.linspace(0, 1, 3)
    t = np.linspace(0.1, 6, 60)
    boundaries = {"times": [0, 3], "feed": [1, 0]}, "open"
    c = solve(nodes, [0.8 * nodes], np.zeros(200), 0.005, t, [1], "viscous", 0.04, boundaries)
    setup = "domain=[0,1] c_range=[0,1] init.levels=[0] boundary.left={times:[0,3],feed:[1,0]}"
    readings = t, np.ones_like(t), add_noise(c.ravel())
    result = fit(*readings, QUICK_SAMPLING, setup.split(), diffusion="constant")
    assert result["band"]["mean"][-1] == pytest.approx(0.8, rel=0.015)
    np.testing.assert_allclose(result["diffusion"]["mean"], 0.04, rtol=0.15)
    assert np.ptp(result["diffusion"]["mean"]) < 1e-12


@pytest.mark.parametrize("solver", ["rusanov", "viscous"])
def test_run_simulates_true_diffusion(working_directory, solver):
    overrides = "truth=table truth.path=f.txt init=jump observations=sensors_only ensemble=smoke"
    np.savetxt("f.txt", [[0, 0], [0.5, 0.25], [1, 0.5]])
    result = run(overrides.split(), "truth.diffusion=0.05", solver=solver, plots=False)
    t, x = result["observed_data"]["t"], result["observed_data"]["where"]
    expected = erfc((x - 5 - t / 2) / np.sqrt(4 * 0.05 * t)) / 2
    np.testing.assert_allclose(result["truth"]["value"], expected, atol=2e-3)
    assert "node_diffusion" not in result["posterior"]


def test_run_identifies_concentration_dependent_diffusion(working_directory):
    overrides = "experiment=realistic truth=greenshields truth.diffusion=[0.02,0.1] noise=0.005"
    result = run(overrides.split(), QUICK_SAMPLING, "observations=sensors_only", diffusion="free")
    np.testing.assert_allclose(result["diffusion"]["mean"][[60, 140]], [0.044, 0.076], rtol=0.2)


def test_run_simulates_source_term_and_prescribed_flux_boundary(working_directory):
    setup = "init.levels=[0.2] init.edges=[] boundary.left={flow:0.09} truth=greenshields"
    sampling = "observations=sensors_only observations.sensors=[0.1,5]"
    overrides = f"{setup} {sampling} solver=viscous solver.cells=400 {QUICK_RUN}".split()
    without_source = run(overrides)["truth"]["value"]
    with_source = run(overrides, "truth.source=[0,0.1]")["truth"]["value"]
    assert without_source[-2:] == pytest.approx([0.1, 0.2], abs=1e-3)
    assert with_source[-1] == pytest.approx(0.29, abs=3e-3)


def test_inviscid_fit_with_given_conditions_uses_front_tracking_unless_overridden(
    working_directory, main_fit
):
    assert "cells" not in main_fit.summary
    assert "node_diffusion" not in main_fit["posterior"]
    solver = ["solver=viscous", "solver.cells=80"]
    viscous_fit = fit(main_fit.config["file"], COLUMN_SETUP, QUICK_SAMPLING, solver)
    assert viscous_fit.summary["cells"] == 80
    assert "node_diffusion" in viscous_fit["posterior"]


def test_saved_config_without_diffusion_and_source_keys_fits_neither_term(
    fluxid, working_directory, diffusion_fit
):
    config = copy.deepcopy(diffusion_fit.config)
    del config["diffusion"], config["source_term"], config["prior"]["degree"]
    config |= {"solver": {"name": "exact", "smooth_fans": True}, "plots": False}
    (working_directory / "config.yaml").write_text(yaml.safe_dump(config))
    status, _, stderr = fluxid("fit config.yaml hydra.run.dir=out")
    assert status == 0, stderr
    result = load("out")
    assert result["posterior"].keys().isdisjoint({"source", "node_diffusion"})
    assert "trend_score" not in result["iterates"]["parameter"]
    assert "trend_score" in diffusion_fit["iterates"]["parameter"]


def test_calibration_draws_diffusion_from_its_prior(fluxid):
    overrides = "trials=2 diffusion=constant ensemble=smoke plots=false hydra.run.dir=out"
    status, _, stderr = fluxid("calibrate", overrides)
    assert status == 0, stderr
    first, second = (load(f"out/runs/{trial}")["truth"]["diffusion"] for trial in range(2))
    assert np.ptp(first) < 1e-12
    assert 0 < first[0] != second[0]


def test_forecast_interval_is_clipped_to_c_range(fluxid, main_fit):
    overrides = "init.levels=[5,0] init.edges=[1] plots=false hydra.run.dir=out"
    status, _, stderr = fluxid("predict", main_fit.folder, overrides)
    assert status == 0, stderr
    forecast = pd.read_csv("out/predictions.csv")
    assert (forecast.q05.min(), forecast.q95.max()) == (0, 5)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (
            "boundary.left={feed:1}",
            "rusanov supports no feed boundary; try solver=viscous",
        ),
        ("boundary.left={feed:1,flow:2}", "boundary.left: expected one of values, feed and flow"),
        ("boundary.left={times:[0,1],feed:1}", "boundary.left.feed: expected one per time"),
        ("boundary.left={feed:2}", "boundary.left: expected values within c_range"),
        ("truth.diffusion=-1", "truth.diffusion: expected a number >= 0"),
        ("diffusion=some", "diffusion: expected auto, none, constant or free"),
    ],
)
def test_invalid_override_is_rejected_with_cause(working_directory, override, message):
    with pytest.raises(InputError, match=message):
        run(override)
