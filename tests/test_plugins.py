"""Each kind of plug-in needs one module in `plugins/` and one registration, and nothing else."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from plugins.drift_term import Drift

from fluxid_cli import load, registry, solve
from fluxid_cli.model.observations import PointValue
from fluxid_cli.model.surrogate_coordinates import FluxDiffusionCoordinates
from fluxid_cli.pde.terms import ConservationLaw

NODES = np.linspace(0, 1, 101)
TIMES, SENSORS = np.arange(1, 41) * 0.05, np.array([0.5, 1.0, 1.5])
RIG = "domain=[0,2] c_range=[0,1] init.levels=[0] boundary.left={feed:1} boundary.right=open"
QUICK = "ensemble.size=60 plots=false hydra.run.dir=out"


@pytest.fixture(autouse=True)
def restore_registries(monkeypatch):
    for name in ("TERMS", "OBSERVATION_OPERATORS", "SAMPLERS", "APPLICATIONS"):
        entries = getattr(registry, name)
        monkeypatch.setattr(entries, "_entries", dict(entries._entries))


def simulate_step(flux, positions):
    """Return c (times, positions) after a step at the inlet of a domain of length 2."""
    boundaries = {"feed": 1}, "open"
    return solve(
        NODES, [flux], np.zeros(400), 0.005, TIMES, positions, "viscous", 0.02, boundaries
    )[0]


def write_sensor_file(flux):
    c = simulate_step(flux, SENSORS) + np.random.default_rng(0).normal(0, 0.005, (TIMES.size, 3))
    columns = {"t [s]": TIMES.repeat(3), "x [m]": np.tile(SENSORS, TIMES.size), "c": c.ravel()}
    pd.DataFrame(columns).to_csv("sensors.csv", index=False)


def run_successfully(fluxid, *arguments):
    status, _, errors = fluxid(*arguments)
    assert status == 0, errors


def test_term_is_fitted_stored_plotted_and_used_in_forecasts(fluxid):
    registry.TERMS.register("drift", "plugins.drift_term:DriftPrior")
    flux = 0.5 * NODES * (1 - NODES) + 0.8 * NODES
    write_sensor_file(flux)
    # With f(0) = f(1) = 0, only the drift can carry the inflow at c = 1.
    keys = "field.terms=[diffusion,drift] prior.fixed=[[1,0]] plots=true"
    run_successfully(fluxid, "fit sensors.csv", RIG, QUICK, keys)
    result = load("out")
    assert result["posterior"]["drift_velocity"].mean() == pytest.approx(0.8, rel=0.05)
    assert result["posterior"].variables["drift_velocity"].axes == ("chain", "draw")
    assert pd.read_csv("out/drift.csv")["mean"].iloc[-1] == pytest.approx(0.8, rel=0.05)
    assert "drift" in result.plots

    run_successfully(
        fluxid,
        "predict out observations.sensors=[0.75] observations.interval=0.05",
        "plots=false hydra.run.dir=forecast",
    )
    expected = simulate_step(flux, [0.75])[:, 0]
    np.testing.assert_allclose(load("forecast")["predictions"]["mean"], expected, atol=0.03)

    del registry.TERMS._entries["drift"]
    status, _, errors = fluxid("predict out plots=false hydra.run.dir=without_drift")
    assert status == 2 and "the term drift, which is not registered" in errors


def test_surrogate_step_keeps_term_that_adds_to_flux():
    law = ConservationLaw.from_tables(NODES[None] ** 2).set_term(Drift(np.array([0.8])))
    coordinates = FluxDiffusionCoordinates(law, NODES, diffusion_scale=1)
    total_flux = coordinates.compute_coordinates(law) + coordinates.steps[2]
    stepped = coordinates.build_law(total_flux, law)
    assert stepped.require_term(Drift).velocity == 0.8
    np.testing.assert_allclose(stepped.flux, total_flux - 0.8 * NODES)


def test_observation_type_is_read_fitted_stored_and_predicted(fluxid):
    registry.OBSERVATION_OPERATORS.register("mass", "plugins.mass_observation:TotalMass")
    mass = 2 * simulate_step(0.6 * NODES, None).mean(axis=1)
    noisy = mass + np.random.default_rng(0).normal(0, 0.005, mass.size)
    pd.DataFrame({"t [s]": TIMES, "mass": noisy}).to_csv("balance.csv", index=False)
    run_successfully(fluxid, "fit balance.csv measures=mass law=linear", RIG, QUICK)
    result = load("out")
    assert result.parameters["speed"]["mean"] == pytest.approx(0.6, rel=0.02)
    assert set(result["observed_data"]["kind"]) == {100}
    assert set(pd.read_csv("out/predictions.csv")["measures"]) == {"mass"}

    run_successfully(fluxid, "report out")
    run_successfully(fluxid, "predict out plots=false hydra.run.dir=forecast")
    forecast = pd.read_csv("forecast/predictions.csv").query("measures == 'mass'")
    assert forecast["mean"].iloc[-1] == pytest.approx(mass[-1], rel=0.02)


def test_observation_type_with_code_of_another_is_rejected(fluxid, monkeypatch):
    registry.OBSERVATION_OPERATORS.register("mass", "plugins.mass_observation:TotalMass")
    monkeypatch.setattr(registry.OBSERVATION_OPERATORS["mass"], "code", PointValue.code)
    pd.DataFrame({"t [s]": TIMES, "mass": 0.6 * TIMES}).to_csv("balance.csv", index=False)
    status, _, errors = fluxid("fit balance.csv measures=mass law=linear", RIG, QUICK)
    assert status == 2 and f"measures=mass: its code {PointValue.code} belongs to value" in errors


def test_sampler_is_selected_configured_and_named_in_result(fluxid):
    registry.SAMPLERS.register("importance", "plugins.importance_sampler:ImportanceSettings")
    keys = "truth=linear law=linear solver=exact observations=sensors_only noise=0.3"
    run_successfully(fluxid, "run method=importance method.proposals=4000", keys, QUICK)
    result = load("out")
    assert result.config["method"] == {"name": "importance", "proposals": 4000}
    assert result.summary["algorithm"] == "importance_resampling"
    assert result.summary["solves"] == 4000 + 60  # the proposals, and the misfit of the draws
    assert result.parameters["speed"]["mean"] == pytest.approx(1, rel=0.15)


def test_application_supplies_terms_quantities_checks_and_files(fluxid):
    registry.APPLICATIONS.register("pipe", "plugins.pipe_application:Pipe")
    write_sensor_file(0.8 * NODES)
    run_successfully(fluxid, "compare sensors.csv field=pipe", RIG, QUICK)
    result = load("out")
    summary = result.summary
    assert [row["law"] for row in summary["comparison"]] == ["linear", "free"]
    assert result.quantities["residence_time"]["mean"] == pytest.approx(2 / 0.8, rel=0.02)
    assert result.quantities["residence_time"]["unit"] == "s"
    assert "source" not in result["posterior"]
    assert summary["trust"] == "doubtful" and summary["checks"][0]["code"] == "pipe_length"
    assert summary["pipe_length"] == 2 and Path("out/pipe.txt").read_text() == "length 2"


@pytest.mark.parametrize(
    ("override", "key"),
    [
        ("field.terms=[drift]", "field.terms"),
        ("field.terms=[diffusion,compression]", "field.terms"),
        ("field.terms=[capillarity]", "field.terms"),
        ("field.terms=[source] diffusion=free", "field.terms"),
        ("field=coreflood field.terms=[source]", "field.terms"),
        ("field=coreflood field.terms=[capillarity,diffusion]", "field.terms"),
        ("measures=mass", "measures"),
        ("method=importance", "method"),
        ("field=pipe", "field"),
    ],
)
def test_unregistered_or_unsuitable_name_is_rejected(fluxid, override, key):
    write_sensor_file(0.8 * NODES)
    status, _, errors = fluxid("fit sensors.csv", RIG, QUICK, override)
    assert status == 2 and f"{key}: expected" in errors
    assert not Path("out").exists()


def test_registered_name_cannot_be_replaced():
    with pytest.raises(ValueError, match="'smc' is already registered"):
        registry.SAMPLERS.register("smc", "plugins.importance_sampler:ImportanceSettings")
