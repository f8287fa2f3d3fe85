"""The commands that consist of many runs: `calibrate` and `paper`."""

import numpy as np
import pandas as pd
import pytest

from fluxid_cli import load
from fluxid_cli.inference.scores import compute_rank


def test_rank_counts_ties_as_half():
    draws = np.array([[1.0, 5, 2], [2, 5, 3], [3, 5, 4]])
    np.testing.assert_allclose(compute_rank(np.array([2.5, 5, 0]), draws), [2.5 / 4, 0.5, 0.5 / 4])


@pytest.mark.slow
def test_calibration_passes_smc_and_fails_esmda_with_equal_steps(fluxid):
    smc = "method=smc solver=exact observations=no_rates ensemble.size=200 method.moves=12"
    assert fluxid("calibrate trials=60 hydra/launcher=joblib hydra.run.dir=calibrated", smc)[0] == 0
    esmda = "family=chi ensemble=paper plots=false"
    assert fluxid("calibrate trials=12 hydra.run.dir=overconfident", esmda)[0] == 0
    calibrated, overconfident = load("calibrated"), load("overconfident")
    assert calibrated.scores["coverage"] == pytest.approx(0.9, abs=0.08)
    assert calibrated["calibration"]["rank"].shape == (60, 200)
    assert calibrated.plots.keys() == {"coverage", "ranks"}
    assert (
        overconfident.scores["coverage"] < 0.7
        and "too narrow" in overconfident.summary["warnings"][0]
    )
    assert (
        calibrated.messages.outcome.startswith("The calibration passed")
        and "failed" in overconfident.messages.verdict
    )
    assert (
        overconfident.messages.trust == "unreliable"
        and "for c in [" in overconfident.messages.verdict
    )
    chi = pd.read_csv("overconfident/runs/summary.csv")["chi.value"]
    assert chi.between(-200, 300).all() and chi.nunique() == 12


def test_calibration_cycles_through_listed_values(fluxid):
    overrides = "chi=0,50 ensemble=smoke plots=false hydra.run.dir=out"
    assert fluxid("calibrate trials=3", overrides)[0] == 0
    configs = [load(f"out/runs/{trial}").config for trial in range(3)]
    assert [config["chi"]["value"] for config in configs] == [0, 50, 0]
    assert configs[0]["truth"]["law"] == "displacement"


def test_each_listed_family_varies_its_parameters(fluxid):
    families = "family=corey,triangular ensemble=smoke plots=false hydra.run.dir=out"
    assert fluxid("calibrate trials=2", families)[0] == 0
    corey, triangular = (load(f"out/runs/{trial}").config["truth"] for trial in range(2))
    assert corey["exponent"] != 2 and triangular["peak"] != 0.35


@pytest.mark.slow
def test_paper_produces_figures_2_to_19_and_tables(fluxid):
    overrides = (
        "seeds=1 ensembles=[smoke] chi_values=[0,100,200] hydra/launcher=joblib hydra.run.dir=out"
    )
    assert fluxid("paper", overrides)[0] == 0
    assert load("out").plots.keys() == {f"fig{n:02}" for n in range(2, 20)} | {"family"}
    assert pd.read_csv("out/left_out_chi.csv").error_left_out[1] < 0.03
    assert pd.read_csv("out/findings.csv", index_col=0).acceptance_rate["mcmc"] > 0
