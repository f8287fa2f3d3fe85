"""The thresholds of the diagnostics, and how a summary stores them."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fluxid_cli import fit, pipeline, run
from fluxid_cli.diagnostics import fit_checks
from fluxid_cli.inference.samplers import esmda, particles, random_walk
from fluxid_cli.results.migration import migrate_summary
from fluxid_cli.results.result import Result
from fluxid_cli.results.summary import deserialize_summary

FLOOD_INPUTS = Path(__file__).with_name("released") / "coreflood" / "kept_input"
PASSING_SCORES = {
    "explained": 0.9,
    "systematic_error": 0,
    "model_error_over_noise": 0,
    "training_rmse": 0.1,
}


@pytest.fixture
def check_stub(monkeypatch):
    """A function that checks a stub of a fit with the given scores, and joins the messages."""
    monkeypatch.setattr(fit_checks, "describe_largest_residuals", lambda _: "")

    def run_checks(
        is_measured=True, checks_convergence=False, identifiable=((0, 1),), misfit=1, **scores
    ):
        model = SimpleNamespace(
            infers_noise=is_measured,
            noise_model=SimpleNamespace(model_error=is_measured),
            flux_model=SimpleNamespace(c_range=(0, 1), get_parameters=dict),
            training_data=SimpleNamespace(code=np.zeros(1), group_by_operator=list),
            observation_scales=np.array([10.0]),
        )
        stub = SimpleNamespace(
            model=model,
            dataset=SimpleNamespace(is_measured=is_measured, units=None),
            sampler=SimpleNamespace(checks_convergence=checks_convergence, tuning_advice=""),
            misfit=misfit,
            scores=PASSING_SCORES | scores,
            identifiable_intervals=list(identifiable),
        )
        checks = (
            fit_checks.check_misfit,
            fit_checks.check_explained_variance,
            fit_checks.check_held_out_coverage,
            fit_checks.check_identifiability,
            fit_checks.check_systematic_residuals,
        )
        return " ".join(diagnostic.message for check in checks for diagnostic in check(stub))

    return run_checks


@pytest.mark.parametrize(
    ("score", "passing", "failing", "message"),
    [
        ("explained", 0.1, 0.09, "explains 9% of their variance"),
        ("systematic_error", 0.5, 0.51, "does not describe"),
        ("held_out_coverage", 0.6, 0.59, "Only 59% of the held-out"),
        ("model_error_over_noise", 1.5, 1.6, "systematic, at 1.6 times"),
        ("misfit", 1.5, 1.6, "has not reached the posterior"),
    ],
)
def test_fit_check_starts_at_its_threshold(check_stub, score, passing, failing, message):
    assert not check_stub(**{score: passing})
    assert message in check_stub(**{score: failing})


@pytest.mark.parametrize(
    ("check", "passing", "failing", "message"),
    [
        (particles._check_r_hat, [1.2], [1.21], "R̂ = 1.21"),
        (esmda._check_failure_count, [10, 100], [11, 100], "11 simulations failed"),
        (
            random_walk._check_effective_sample_size,
            [50, 0.25],
            [49, 0.25],
            "is 49 (acceptance rate 25.0%)",
        ),
    ],
)
def test_sampler_check_starts_at_its_threshold(check, passing, failing, message):
    assert not check(*passing)
    assert message in check(*failing)[0].message


def test_misfit_limit_depends_on_whether_noise_is_stated(check_stub):
    assert not check_stub(is_measured=False, misfit=4)
    assert not check_stub(checks_convergence=True, misfit=9)
    assert "misfit is 4.1" in check_stub(is_measured=False, misfit=4.1)
    assert "misfit is nan" in check_stub(is_measured=False, misfit=float("nan"))


def test_negligible_systematic_residuals_are_not_reported(check_stub):
    assert not check_stub(model_error_over_noise=9, training_rmse=0.029)


def test_small_identifiable_range_is_reported(check_stub):
    assert "on no interval of c" in check_stub(identifiable=())
    assert "only 9% of the range" in check_stub(identifiable=[(0, 0.09)])
    assert not check_stub(identifiable=[(0, 0.11)])


def test_summary_without_trust_gets_its_verdict_from_its_warnings():
    warnings = ["Slow.", "So do not trust its band."]
    summary = migrate_summary({"command": "design", "warnings": warnings, "verdict": "x"})
    metrics, messages = deserialize_summary(summary)
    result = Result("design", {}, Path(), metrics=metrics, messages=messages)
    assert result.verdict == ("unreliable", "Unreliable. So do not trust its band.")


def assert_checks_agree_with_summary(result):
    summary = json.loads((result.folder / "summary.json").read_text())
    checks = summary["checks"]
    assert isinstance(checks, list)
    assert all(check.keys() == {"code", "severity", "message"} for check in checks)
    assert all(check["code"].isidentifier() for check in checks)
    severities = {check["severity"] for check in checks}
    assert severities <= {"note", "warning", "error"}
    assert summary["notes"] == [c["message"] for c in checks if c["severity"] == "note"]
    # This check needs the true flux, so it affects `trust` but is not among the warnings.
    listed = [check for check in checks if check["code"] != "truth_outside_band"]
    assert summary["warnings"] == [c["message"] for c in listed if c["severity"] != "note"]
    assert (summary["trust"] == "unreliable") == ("error" in severities)
    assert (summary["trust"] == "sound") == (severities <= {"note"})


def test_checks_of_sound_result_agree_with_summary(main_run):
    assert main_run.verdict.trust == "sound"
    assert_checks_agree_with_summary(main_run)


def test_checks_of_unreliable_result_agree_with_summary(working_directory):
    result = run("method=mcmc", "method.steps=20", "method.burn_in=0", "method.thin=1", plots=False)
    assert result.verdict.trust == "unreliable"
    assert "low_effective_sample_size" in [check["code"] for check in result.summary["checks"]]
    assert_checks_agree_with_summary(result)


@pytest.mark.parametrize(
    ("column", "label"), [("dp [bar]", "pressure drop"), ("oil out [cm3]", "produced")]
)
def test_largest_residuals_name_the_distorted_flood_series(
    working_directory, monkeypatch, column, label
):
    shutil.copytree(FLOOD_INPUTS, working_directory, dirs_exist_ok=True)
    history = pd.read_csv("0/history.csv")
    history[column] *= 0.8 + 0.2 * np.cos(history["time [h]"] / 3)
    if label == "produced":  # the loader rejects a cumulative volume that falls
        history[column] = history[column].cummax()
    history.to_csv("0/history.csv", index=False)
    locations = []

    def check_and_locate(fitted_model):
        locations.append(fit_checks.describe_largest_residuals(fitted_model))
        return fit_checks.check_fit(fitted_model)

    monkeypatch.setattr(pipeline, "check_fit", check_and_locate)
    result = fit("flood.yaml", "law=corey", "ensemble.size=16", "method.moves=3", plots=False)
    assert label in locations[0]
    assert_checks_agree_with_summary(result)
