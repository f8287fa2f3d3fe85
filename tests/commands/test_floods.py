"""Core floods that the recipe does not cover: drainage, steady state, and invalid input."""

import numpy as np
import pandas as pd
import pytest
from decks import read_swof
from flood_data import SATURATIONS, build_corey_truth, build_schedule, simulate_flood, write_case
from summary_checks import get_check_text, get_warning_codes

from fluxid_cli import fit

TRUTH = build_corey_truth((2, 3), (0.7, 0.95), residual=0.25, initial=0.0, pressure=3e4)
QUICK_COREY_FIT = {"law": "corey", "plots": False, "ensemble": {"size": 120}}
PASCALS_PER_BAR = 1e5


def compute_relperm_error(result, min_saturation, max_saturation):
    """Return the mean relative error of both relative permeabilities against `TRUTH`."""
    relperm = result["relperm"]
    rows = (relperm["c"] > min_saturation) & (relperm["c"] < max_saturation)
    ratios = [
        relperm[fluid][rows] / np.interp(relperm["c"][rows], SATURATIONS, true_relperm)
        for fluid, true_relperm in {
            "injected": TRUTH.injected,
            "displaced": TRUTH.displaced,
        }.items()
    ]
    return abs(np.subtract(ratios, 1)).mean()


def test_drainage_recovers_capillary_pressure_and_exports_swof_in_water_saturation(
    working_directory, fluxid
):
    truth = TRUTH._replace(capillary=TRUTH.capillary - 3.5e4)
    hours, rates = build_schedule([4, 30, 200], [8, 11, 12], 25)
    case_path, _ = write_case(".", truth, hours, rates, seed=0, capillary="inferred", cells=120)
    case_path.write_text(case_path.read_text() + "water: displaced\n")
    result = fit(case_path, **QUICK_COREY_FIT)
    assert compute_relperm_error(result, 0.25, 0.55) < 0.1

    table = pd.read_csv(result.folder / "capillary.csv").query("0.1 < c < 0.55")
    expected = np.interp(table.c, SATURATIONS, truth.capillary) / PASCALS_PER_BAR
    np.testing.assert_allclose(table["mean"], expected, rtol=0.12)

    water_saturation, krw, kro, pc = read_swof(result)
    assert (np.diff(water_saturation) > 0).all()
    assert krw[0] == kro[-1] == 0
    row = [np.interp(0.6, water_saturation, column) for column in (krw, kro, pc)]
    assert row == pytest.approx([0.0965, 0.199, 0.355], rel=0.12)

    # Keys and commands that do not apply to a core flood are rejected.
    status, _, _ = fluxid("predict", result.folder, "boundary=wall")
    assert status == 2
    status, _, stderr = fluxid("design", result.folder)
    assert status == 2
    assert "expected a field that design supports" in stderr


def test_steady_state_flood_recovers_relative_permeabilities(working_directory):
    truth = TRUTH._replace(capillary=np.zeros_like(SATURATIONS))
    hours, fractions = build_schedule([0.2, 0.6, 0.9, 1], [2, 4, 6, 8], 20)
    rates = np.full(hours.size, 60.0)  # cm³/h
    _, _, produced, pressure_drops = simulate_flood(truth, hours, rates, fractions, cells=200)
    noise = np.random.default_rng(0).standard_normal((2, hours.size))
    history = {
        "t [h]": hours,
        "rate [cm3/min]": 1,
        "fraction": fractions,
        "produced [cm3]": produced + 0.05 * noise[0],
        "dp [bar]": pressure_drops * (1 + 0.01 * noise[1]),
    }
    # Only the case file is used; the history that `write_case` simulates is overwritten.
    case_path, _ = write_case(".", truth, hours[:2], fractions[:2], seed=0, cells=10)
    pd.DataFrame(history).to_csv("history.csv", index=False)
    assert compute_relperm_error(fit(case_path, **QUICK_COREY_FIT), 0.15, 0.55) < 0.05


def test_keys_inconsistent_with_core_flood_are_rejected(working_directory, fluxid):
    case_path, _ = write_case(".", TRUTH, np.arange(1.0, 9), np.ones(8), seed=0, cells=10)
    for arguments, message in [
        (["fit", case_path, "law=linear"], "law: expected free or one of corey, let"),
        (["fit", case_path, "field=traffic"], "field: expected coreflood"),
        (["fit history.csv field=coreflood"], "core: expected a case file"),
        (["run field=coreflood"], "a core flood is fitted"),
    ]:
        _, _, stderr = fluxid(*arguments)
        assert message in stderr


def test_shock_interior_is_not_identifiable_and_wrong_pressure_unit_warns(working_directory):
    truth = build_corey_truth((3, 2.2), (0.45, 0.9), pressure=0)
    case_path, _ = write_case(".", truth, *build_schedule([30], [3], 40), seed=0)
    result = fit(case_path, **QUICK_COREY_FIT)
    ((lower, upper),) = result.summary["decided_by_data"]
    assert 0.45 < lower < 0.6  # Welge's front saturation is 0.56
    assert 0.68 < upper < 0.82
    assert not result.summary["warnings"]

    history_path = working_directory / "history.csv"
    history_path.write_text(history_path.read_text().replace("[bar]", "[MPa]"))
    result = fit(case_path, **QUICK_COREY_FIT)
    assert get_warning_codes(result)[0] == "low_initial_relperm"
    assert "units" in get_check_text(result, "low_initial_relperm")
