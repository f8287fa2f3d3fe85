"""`predict` and `design` from end to end."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from samples import QUICK_RUN, compute_column_flux

from fluxid_cli import load, solve
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.data.case_file import CaseFile

QUICK_DESIGN = "design.candidates=150 hydra.run.dir=out"


def test_forecast_interval_for_new_initial_state_covers_true_solution(fluxid, main_fit):
    setup = "init.levels=[4,1] init.edges=[1] observations.sensors=[0.9,1.05,1.2] horizon=1500"
    status, _, stderr = fluxid("predict", main_fit.folder, setup, "hydra.run.dir=out")
    assert status == 0, stderr
    forecast = pd.read_csv("out/predictions.csv")
    times = forecast.t.unique()
    assert times[-1] == 1500
    assert forecast.observed.isna().all()

    nodes = np.linspace(0, 5, 501)
    c0 = np.repeat([4, 1], 10)
    sensors = [0.9, 1.05, 1.2]
    expected = solve(nodes, [compute_column_flux(nodes)], c0, 0.1, times, sensors, "exact").ravel()
    assert ((forecast.q05 < expected) & (expected < forecast.q95)).mean() > 0.97
    assert (forecast.q95 - forecast.q05).median() < 0.5
    assert load("out").plots.keys() == {"forecast", "space_time"}


def test_forecast_follows_given_inlet_series(fluxid, main_fit):
    setup = "init.levels=[0] boundary.left={times:[0,300],values:[1,0]} observations.sensors=[0.01]"
    status, _, stderr = fluxid("predict", main_fit.folder, setup, "plots=false hydra.run.dir=out")
    assert status == 0, stderr
    forecast = pd.read_csv("out/predictions.csv")
    assert np.interp([200, 600], forecast.t, forecast["mean"]) == pytest.approx([1, 0], abs=0.15)


@pytest.mark.parametrize(
    ("override", "key"),
    [
        ("init.levels=[9]", "initial_state.levels"),
        ("boundary=wall", "boundary"),
        ("horizon=-1", "observations.horizon"),
    ],
)
def test_invalid_forecast_is_rejected_with_key_name(fluxid, main_fit, override, key):
    status, _, stderr = fluxid("predict", main_fit.folder, override)
    assert status == 2
    assert stderr.startswith(f"error: {key}: expected")


def test_design_satisfies_constraints_and_its_overrides_run(fluxid):
    status, _, stderr = fluxid(
        "design experiment=realistic design.duration=2",
        "design.sensors=3 design.sensor_range=[4,7] design.sensor_gap=0.4 design.ordered=true",
        QUICK_DESIGN,
    )
    assert status == 0, stderr
    design = load("out")
    sensors = design["design"]["sensors"]
    assert sensors.size == 3
    assert 4 <= sensors[0] <= sensors[-1] <= 7
    assert np.diff(sensors).min() >= 0.4 - 1e-9
    assert (np.diff(design["scenario_0"]["initial_levels"]) <= 0).all()
    widths = [design.scores["width_proposed"], *design["design"]["width_with_next"]]
    assert (np.diff(widths) < 0).all()

    status, _, stderr = fluxid("run", QUICK_RUN, *design.summary["overrides"], "hydra.run.dir=run")
    assert status == 0, stderr
    config = load("run").config
    assert config["observations"]["sensors"] == sensors.tolist()
    assert config["train_until"] == 2


def test_design_is_independent_of_true_flux(fluxid, working_directory):
    summaries = []
    for chi in (-200, 300):
        fluxid(f"design chi={chi} design.candidates=20 plots=false hydra.run.dir={chi}")
        summaries.append(json.loads((working_directory / str(chi) / "summary.json").read_text()))
    assert summaries[0]["overrides"] == summaries[1]["overrides"]


@pytest.mark.parametrize("source_fixture", ["main_run", "main_fit"])
def test_proposed_experiment_narrows_band_more_than_repeat(
    fluxid, request, working_directory, source_fixture
):
    source = request.getfixturevalue(source_fixture)
    status, _, stderr = fluxid(
        "design", source.folder, "design.sensors=6 plots=false", QUICK_DESIGN
    )
    assert status == 0, stderr
    design = load("out")
    scores = design.scores
    assert scores["width_proposed"] < scores["width_present"] < scores["width_before"]

    entries = yaml.safe_load((working_directory / "out" / "experiment.yaml").read_text())
    (entry,) = parse_settings({"experiments": entries}, CaseFile).experiments
    assert entry.initial_state.levels == tuple(design["scenario_0"]["initial_levels"])
    status, _, stderr = fluxid("run", QUICK_RUN, *design.summary["overrides"])
    assert status == 0, stderr


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (
            "design.sensor_range=[4,5] design.sensor_gap=1",
            "design.sensor_gap: expected at most 0.3333",
        ),
        ("design.edge_range=[8,12]", "design.edge_range: expected an interval within the domain"),
        ("design.fixed=[sensors,levels,edges]", "design.fixed: expected at least one of"),
        (
            "design.fixed=[sensors] design.sensor_range=[0,1]",
            "design.fixed: expected the fixed sensors",
        ),
        ("design.focus=[0.5,2]", "design.focus: expected"),
        ("design.duration=0.01", "design.duration: expected"),
        ("design.sensors=0", "design.sensors: expected"),
    ],
)
def test_infeasible_constraints_are_rejected_with_cause(
    fluxid, working_directory, constraints, message
):
    status, _, stderr = fluxid("design", constraints)
    assert status == 2
    assert message in stderr
    assert not list(working_directory.iterdir())
