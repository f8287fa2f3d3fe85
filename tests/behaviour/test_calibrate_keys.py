"""The keys `trials`, `family` and `vary`, and the scores that `calibrate` computes."""

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from fluxid_cli import load

FAST_SETTINGS = "ensemble=smoke ensemble.steps=1 solver=exact observations.interval=0.25"


def load_trials(result):
    directories = [path.parent for path in result.folder.glob("runs/*/result.h5")]
    return [load(path) for path in sorted(directories, key=lambda path: int(path.name))]


def test_scores_aggregate_trials_with_truths_from_prior(run_command):
    # With this much noise each band is the prior's, which is calibrated for truths from the prior.
    result = run_command(
        "calibrate trials=12 family=prior vary=[[noise.sigma,60,100]]", FAST_SETTINGS
    )
    trials = load_trials(result)
    coverage = np.array([trial.scores["coverage"] for trial in trials])
    expected = {
        "trials": 12,
        "coverage": coverage.mean(),
        "coverage_error": coverage.std(ddof=1) / np.sqrt(12),
    }
    for name in ("error", "band_width", "crps"):
        expected[name] = np.median([trial.scores[name] for trial in trials])
    assert result.scores == pytest.approx(expected)

    stored = result["calibration"]
    lower_count = np.array(
        [(trial.flux < trial["truth"]["flux"]).sum(axis=0)[1:] for trial in trials]
    )
    rank = (lower_count + 0.5) / 41
    assert_allclose(stored["rank"], rank)
    trial_coverage = np.array(
        [(abs(rank - 0.5) <= level / 2).mean(axis=1) for level in stored["level"]]
    )
    assert_allclose(stored["coverage"], trial_coverage.mean(axis=1))
    assert_allclose(stored["coverage_error"], trial_coverage.std(axis=1, ddof=1) / np.sqrt(12))

    assert {trial.config["truth"]["law"] for trial in trials} == {"prior"}
    assert len({trial["truth"]["flux"][100] for trial in trials}) == 12
    assert result.scores["coverage"] > 0.7 and "too few trials to pass" in result.summary["verdict"]
    assert "Trial 0: The data determine the flux on no interval" in result.summary["warnings"][-1]
    noise_stds = np.sort([trial["predictions"]["scale"][0] for trial in trials])
    assert_allclose(noise_stds, np.linspace(60, 100, 12), atol=18)
    assert noise_stds[0] >= 60 and noise_stds[-1] <= 100


@pytest.mark.parametrize(
    ("family", "law", "vary"),
    [
        ("", "prior", []),
        ("family=chi", "displacement", [["chi.value", -200, 300]]),
        ("family=richardson_zaki", "richardson_zaki", [["truth.exponent", 1, 8]]),
        ("family=triangular", "triangular", [["truth.peak", 0.2, 0.6]]),
        ("family=single", "displacement", []),
    ],
)
def test_family_sets_true_law_and_varied_keys(fluxid, family, law, vary):
    config = yaml.safe_load(fluxid("calibrate", family, "--cfg job")[1])
    assert (config["truth"]["law"], config["vary"]) == (law, vary)


def test_each_trial_uses_its_drawn_parameters(run_command):
    trials = load_trials(run_command("calibrate trials=3 family=corey", FAST_SETTINGS))
    exponent, ratio = (
        np.array([trial.config["truth"][key] for trial in trials])
        for key in ("exponent", "viscosity_ratio")
    )
    assert np.unique([exponent, ratio]).size == 6
    assert ((exponent > 1.5) & (exponent < 4) & (ratio > 0.3) & (ratio < 5)).all()
    quarter_fluxes = [trial["truth"]["flux"][50] for trial in trials]
    assert_allclose(quarter_fluxes, ratio / (ratio + 3**exponent))


def test_trials_cycle_through_listed_truths_and_low_coverage_is_reported(run_command):
    result = run_command("calibrate trials=4 chi=0,100 noise=100 prior.sigma=0.01", FAST_SETTINGS)
    trials = load_trials(result)
    midpoint_fluxes = [trial["truth"]["flux"][100] for trial in trials]
    assert_allclose(midpoint_fluxes, 11 / 16 + np.array([0, 100, 0, 100]) * 7 / 3072)
    assert (trials[0]["observed_data"]["value"] != trials[2]["observed_data"]["value"]).all()
    assert result.scores["coverage"] == 0 and "too narrow" in result.summary["warnings"][0]
