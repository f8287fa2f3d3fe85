"""`fit` from end to end: flux recovery, units, held-out data, case files and invalid input."""

import numpy as np
import pandas as pd
import pytest
import yaml
from samples import (
    COLUMN_EDGES,
    COLUMN_LEVELS,
    COLUMN_SETUP,
    QUICK_FIT,
    compute_column_flux,
    simulate_column,
    simulate_road,
    write_csv,
)
from summary_checks import get_warning_codes

from fluxid_cli import InputError, fit
from fluxid_cli.inference.scores import compute_flux_scores

ROAD_WAVE_SPEED = -5  # m/s, at c = 0.75


def compute_column_scores(result):
    return compute_flux_scores(result.flux, compute_column_flux(result.c))


def compute_road_wave_speed(result):
    """Return the slope of the mean flux's chord from c = 0.65 to 0.85."""
    lower, upper = np.interp([0.65, 0.85], result.c, result["band"]["mean"])
    return (upper - lower) / 0.2


def test_fit_recovers_flux_and_noise_in_units_of_file(main_fit):
    scores = compute_column_scores(main_fit)
    assert scores["error"] < 0.04
    assert scores["coverage"] > 0.7
    assert 0.05 < main_fit.summary["noise"][0]["scale"] < 0.09
    assert 0.8 < main_fit.scores["held_out_coverage"] <= 1
    assert main_fit.summary["labels"]["flux"] == "flux f [g/L · m/s]"
    assert {"space_time", "wave_speeds"} <= main_fit.plots.keys()


def test_initial_and_boundary_conditions_default_to_sensor_readings(working_directory):
    result = fit(*simulate_road(), QUICK_FIT)
    assert compute_road_wave_speed(result) == pytest.approx(ROAD_WAVE_SPEED, rel=0.05)
    assert not result.summary["notes"]
    predictions = pd.read_csv(result.folder / "predictions.csv")
    assert len(predictions) == 4 * 59  # the interior sensors, after the first of 60 times
    assert predictions.x.between(2060, 2240).all()
    assert fit(result.config["file"], QUICK_FIT).scores == result.scores


@pytest.mark.slow
def test_result_is_invariant_under_change_of_units(working_directory):
    t, x, c = simulate_road()
    original = fit(t, x, c, QUICK_FIT)
    rescaled = fit(t / 3600, x / 1000, c * 130, QUICK_FIT)
    flux_factor = 130 * 3.6
    # Rounding errors make the chains diverge, so the fits agree only within sampling error.
    band_width = original["band"]["q95"] - original["band"]["q05"]
    difference = rescaled["band"]["mean"] / flux_factor - original["band"]["mean"]
    assert (abs(difference) <= band_width / 2).all()
    np.testing.assert_allclose(rescaled.flux.std() / flux_factor, original.flux.std(), rtol=0.02)
    assert rescaled.summary["noise"][0]["scale"] / 130 == pytest.approx(
        original.summary["noise"][0]["scale"], rel=0.1
    )


def test_held_out_readings_do_not_affect_flux(working_directory):
    t, x, c = simulate_road()
    original = fit(t, x, c, QUICK_FIT, train_until=200)
    corrupted = fit(t, x, np.where(t > 200, 2 - c, c), QUICK_FIT, train_until=200)
    np.testing.assert_array_equal(original.flux, corrupted.flux)
    assert original.scores["held_out_rmse"] < 0.05 < corrupted.scores["held_out_rmse"]


def test_outliers_are_flagged_and_do_not_bias_fit(working_directory):
    t, x, c = simulate_road()
    c[2] = 40  # in the initial profile
    c[123] = 3  # at an interior sensor
    c[[185, 191]] = -999  # at the right boundary
    result = fit(t, x, c, QUICK_FIT)
    flagged_rows = result.summary["outliers"][0]["rows"]
    assert {4, 125, 187, 193} <= set(flagged_rows)
    assert len(flagged_rows) <= 6
    assert 0.5 < result.c[0] < result.c[-1] < 1
    assert compute_road_wave_speed(result) == pytest.approx(ROAD_WAVE_SPEED, rel=0.05)


def test_data_inconsistent_with_any_conservation_law_are_reported(working_directory):
    t, x, _ = simulate_road()
    result = fit(t, x, np.sin(t / (5 + x % 7) + x**2), QUICK_FIT)
    assert get_warning_codes(result)[0] == "data_not_explained"


@pytest.mark.parametrize(
    "overrides", [["method=esmda", "prior=gaussian"], ["solver=rusanov", "solver.cells=400"]]
)
def test_non_default_method_and_solver_recover_flux(working_directory, overrides):
    result = fit(*simulate_column(), COLUMN_SETUP, "ensemble.size=100", overrides, plots=False)
    assert compute_column_scores(result)["error"] < 0.1


def write_case_with_front(directory):
    """Write a case of two sensor experiments and the track of a shock from c = 0 to 4."""
    rising_levels = np.array([0, 2, 2, 4.0])
    write_csv(directory / "a.csv", "t,x,c", *simulate_column())
    sigma = np.full(240, 0.08)
    write_csv(directory / "b.csv", "t,x,c,sigma", *simulate_column(1, rising_levels), sigma)
    t = np.arange(1, 21) * 40.0
    shock_speed = compute_column_flux(4) / 4
    write_csv(directory / "front.csv", "time,height", t, 1 + shock_speed * t + 0.002 * np.sin(t))

    geometry = {"domain": [0, 2], "boundary": "open"}
    experiments = [
        {
            "file": "a.csv",
            "initial_state": {"levels": COLUMN_LEVELS.tolist(), "edges": COLUMN_EDGES},
            **geometry,
        },
        {
            "file": "b.csv",
            "initial_state": {"levels": rising_levels.tolist(), "edges": COLUMN_EDGES},
            **geometry,
        },
        {
            "fronts": [{"file": "front.csv", "edge": "left", "above": 2}],
            "initial_state": {"levels": [0, 4], "edges": [1]},
            **geometry,
        },
    ]
    path = directory / "case.yaml"
    path.write_text(yaml.safe_dump({"c_range": [0, 5], "experiments": experiments}))
    return path


def test_case_fits_sensor_and_front_experiments_jointly(working_directory):
    result = fit(write_case_with_front(working_directory), QUICK_FIT, plots=True)
    assert result.summary["experiments"] == ["a", "b", "front"]
    predictions = pd.read_csv(result.folder / "predictions.csv")
    assert predictions.experiment.tolist() == [0] * 240 + [1] * 240 + [2] * 20
    assert {"fit_2", "space_time_1"} <= result.plots.keys()

    # The front's speed measures f(4) / 4. Over 13 seeds, f(4) has an error of at most 0.9% and a
    # standard deviation of 0.4% to 0.6%. Without the front, the latter is 1% to 1.8% (3 seeds).
    flux_ratios = result.flux_at([4]) / compute_column_flux(4)
    assert flux_ratios.mean() == pytest.approx(1, abs=0.015)
    assert flux_ratios.std() < 0.008
    # The error of the whole flux is 0.008 to 0.021, except for one seed whose chains end in
    # different modes. Its error is 0.09, which is acceptable only because the fit warns of it.
    error = compute_column_scores(result)["error"]
    assert error < 0.03 or "chains_disagree" in get_warning_codes(result)


T, X, C = simulate_column()


@pytest.mark.parametrize(
    ("readings", "overrides", "message"),
    [
        ((T + X, 0 * X, C), [], "row 2: there is a single sensor"),
        ((T, X, 0 * C + 3), [], "row 2: the readings are constant"),
        ((T, X, C), ["domain=[0,1.4]"], "row 9: x = 1.42 is outside the domain"),
        ((T, X, C), ["start=45"], "row 2: t = 30 is before the start"),
        ((T, X, C), ["train_until=1"], "train_until: expected"),
        ((T, X, C), ["train_until=08:00"], "train_until: expected a number"),
        ((T, X, C), ["c_range=[0,1]"], "far outside c_range"),
        ((T, X, C), ["domain=[0,2]", "boundary=measured"], "boundary.left: expected a sensor"),
        ((T, np.where(X > 1, 1.0, 0.0), C), ["table.repeats=keep"], "at least three sensors"),
        ((T, X[1:], C), [], "one length"),
    ],
)
def test_invalid_input_is_rejected_before_output_directory_is_created(
    working_directory, readings, overrides, message
):
    with pytest.raises(InputError, match=message):
        fit(readings, overrides)
    assert not list(working_directory.iterdir())


@pytest.mark.parametrize(
    ("case_text", "message"),
    [
        ("experiments: [{flie: a.csv}]", r"experiments\[0\]\.flie: no such key"),
        ("experiments:\n- file: a\n  file: b", "row 3: not valid YAML: file is given twice"),
        ("experiments: [{file: gone.csv}]", r"gone\.csv: cannot read"),
        ("- 1", "expected a mapping"),
    ],
)
def test_invalid_case_file_error_names_cause(working_directory, case_text, message):
    (working_directory / "case.yaml").write_text(case_text)
    with pytest.raises(InputError, match=message):
        fit("case.yaml")
