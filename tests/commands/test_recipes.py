"""The commands on each recipe page must recover the true values that the page states."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from decks import read_swof
from flood_data import build_corey_truth, build_schedule, simulate_flood

from fluxid_cli import load
from fluxid_cli.cli.main import run_cli

REPOSITORY_ROOT = Path(__file__).parents[2]
CASE_FILE_PATTERN = re.compile(r"`(\w+\.yaml)`:\n\n```yaml\n(.*?)```", re.DOTALL)
COMMAND_PATTERN = re.compile(r"^    ((?:fluxid|python) .*)", re.MULTILINE)


def run_recipe(page_name):
    """Write a page's case files, run its commands, and return the results of the fluxid ones."""
    page = (REPOSITORY_ROOT / "docs" / page_name).read_text()
    for file_name, content in CASE_FILE_PATTERN.findall(page):
        Path(file_name).write_text(content)

    results = []
    for command in COMMAND_PATTERN.findall(page):
        program, *arguments = shlex.split(command)
        if program == "python":
            case_files = set(Path().glob("*.yaml"))
            runpy.run_path(str(REPOSITORY_ROOT / arguments[0]), run_name="__main__")
            assert set(Path().glob("*.yaml")) == case_files, "a data script wrote a case file"
            continue
        overrides = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
        output_directory = overrides.get("hydra.run.dir")
        if output_directory is None:
            output_directory = f"outputs/{len(results)}"
            arguments.append(f"hydra.run.dir={output_directory}")
        assert run_cli(arguments) == 0, command
        results.append(load(output_directory))
    return results


def get_means(estimates):
    return {name: estimate["mean"] for name, estimate in estimates.items()}


def get_units(estimates):
    return [estimate["unit"] for estimate in estimates.values()]


def read_ranking(comparison):
    """Check comparison.csv for consistency, and return its laws, best first."""
    table = pd.read_csv(comparison.folder / "comparison.csv")
    assert list(table) == ["law", "log_evidence", "probability", "held_out_rmse"]
    odds = np.exp(table.log_evidence - table.log_evidence[0])
    np.testing.assert_allclose(table.probability, odds / odds.sum(), atol=1e-9)
    assert table.log_evidence.is_monotonic_decreasing
    return table.law.tolist()


def test_traffic_recipe_recovers_fundamental_diagram(working_directory, capsys):
    free_fit, comparison, interpolation, forecast = run_recipe("traffic.md")
    expected = {
        "free_speed": 100,
        "capacity": 4333,
        "critical_density": 43.3,
        "jam_density": 260,
        "wave_speed": -20,
    }
    assert get_means(comparison.quantities) == pytest.approx(expected, rel=0.09)
    # The nonparametric flux smooths the kink at capacity.
    assert get_means(free_fit.quantities) == pytest.approx(expected, rel=0.25)
    assert free_fit.summary["from_prior"] == ["jam_density"]
    assert get_units(free_fit.quantities) == ["km/h", "veh/h", "veh/km", "veh/km", "km/h"]
    assert free_fit.flux.min() == 0
    assert free_fit["band"]["mean"].max() == pytest.approx(4333, rel=0.08)
    scores = free_fit.scores
    assert scores["held_out_rmse"] < scores["held_out_rmse_interpolation"] / 3
    assert scores["held_out_rmse"] < scores["held_out_rmse_no_change"] / 3
    assert re.search(r"capacity +4\d+ veh/h \(90% band", capsys.readouterr().out)

    assert read_ranking(comparison)[-1] == "greenshields"
    assert "triangular law is" in comparison.summary["verdict"]
    assert np.unique(interpolation["observed_data"]["where"]).tolist() == [375, 1125]
    assert forecast["observed_data"]["t"].min() > 2400
    assert forecast["observed_data"]["t"].max() == 2600


def test_settling_recipe_recovers_vesilind_law(working_directory):
    free_fit, comparison, law_fit, forecast = run_recipe("settling.md")
    expected = {f"settling_velocity_at_{c:g}": 0.12 * np.exp(-0.4 * c) for c in (2, 3, 4.5, 6)}
    expected["max_flux"] = 0.12 / 0.4 / np.e
    means = get_means(free_fit.quantities)
    assert means.pop("compression_from") == pytest.approx(7, abs=0.5)  # within two node spacings
    assert means == pytest.approx(expected, rel=0.03)
    assert free_fit.flux.max() == 0
    assert "fit" in free_fit.plots

    assert read_ranking(comparison)[0] == "vesilind"
    assert get_means(law_fit.parameters) == pytest.approx({"v0": 0.12, "k": 0.4}, rel=0.025)
    assert get_units(law_fit.parameters) == ["m/min", "L/g"]

    table = pd.read_csv(forecast.folder / "predictions.csv")
    interface = table.query("measures == 'front' and t < 12")
    np.testing.assert_allclose(interface["mean"], 1 - 0.12 * np.exp(-1.4) * interface.t, atol=0.008)
    # The fit had no concentration sensors, so predictions of c include no sensor noise.
    undisturbed = table.query("measures == 'value' and t < 2 and 0.4 < x < 0.6")
    assert len(undisturbed) > 0
    assert (undisturbed.q95 - undisturbed.q05).max() < 1e-3


@pytest.mark.slow
def test_displacement_recipe_recovers_welge_front_and_corey_law(working_directory):
    free_fit, comparison, law_fit, pulse_forecast = run_recipe("displacement.md")
    c = np.linspace(1e-6, 1, 2001)
    chord_slopes = 2 * c**1.5 / (c**2.5 + (1 - c) ** 2.5 / 3)  # f(c) / c
    expected_quantities = {
        "front_value": c[chord_slopes.argmax()],
        "front_speed": chord_slopes.max(),
        "breakthrough_time": 30 / chord_slopes.max(),
    }
    assert get_means(law_fit.quantities) == pytest.approx(expected_quantities, rel=0.04)
    assert get_means(free_fit.quantities) == pytest.approx(expected_quantities, rel=0.12)
    expected_parameters = {"speed": 2, "exponent": 2.5, "viscosity_ratio": 3}
    assert get_means(law_fit.parameters) == pytest.approx(expected_parameters, rel=0.1)

    ranking = read_ranking(comparison)
    assert ranking[0] in ("corey", "let")
    assert ranking[-1] == "linear"
    effluent = pulse_forecast["predictions"]["mean"]
    assert effluent[-1] < 0.3 < effluent.max()


def test_core_flood_recipe_recovers_relative_permeabilities(working_directory):
    free_fit, law_fit, comparison, forecast = run_recipe("core-floods.md")
    expected_parameters = {
        "injected_exponent": 3,
        "displaced_exponent": 2.2,
        "injected_end_point": 0.45,
        "displaced_end_point": 0.9,
        "residual": 0.2,
    }
    assert get_means(law_fit.parameters) == pytest.approx(expected_parameters, rel=0.06)
    assert read_ranking(comparison)[0] == "corey"
    assert {"relperm", "capillary"} <= free_fit.plots.keys()

    table = pd.read_csv(free_fit.folder / "relperm.csv")
    header = "c,injected,injected_q05,injected_q95,displaced,displaced_q05,displaced_q95"
    assert ",".join(table) == header
    identifiable = table.query("0.45 < c < 0.72")
    saturation = (identifiable.c - 0.2) / 0.6  # normalized to the mobile range
    true_relperms = {"injected": 0.45 * saturation**3, "displaced": 0.9 * (1 - saturation) ** 2.2}
    for fluid, expected in true_relperms.items():
        np.testing.assert_allclose(identifiable[fluid], expected, rtol=0.08)
        is_covered = expected.between(identifiable[f"{fluid}_q05"], identifiable[f"{fluid}_q95"])
        assert is_covered.mean() > 0.8
    assert free_fit.summary["prior_only"][-1] == pytest.approx([0.8, 1], abs=0.05)

    water_saturation, krw, kro, pc = read_swof(free_fit)
    expected_columns = table[["c", "injected", "displaced"]][::2].T
    np.testing.assert_allclose(
        [water_saturation, krw, kro], expected_columns, rtol=1e-6, atol=1e-12
    )
    assert krw[0] == kro[-1] == 0
    assert (np.diff(pc) <= 0).all()
    expected_pc = [1 - 0.08 / 1.08, 0]
    assert np.interp([0.2, 0.5], water_saturation, pc) == pytest.approx(expected_pc, abs=0.01)

    predictions = pd.read_csv(forecast.folder / "predictions.csv")
    truth = build_corey_truth((3, 2.2), (0.45, 0.9))
    hours, rates = build_schedule([10, 100], [3, 6], 50)
    _, _, produced, pressure_drops = simulate_flood(truth, hours, rates, cells=160)
    for name, expected in {"produced": produced, "pressure_drop": pressure_drops}.items():
        predicted = predictions[predictions.measures == name]["mean"]
        np.testing.assert_allclose(predicted, expected, rtol=0.04)
