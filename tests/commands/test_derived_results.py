"""What `paper` and `design` derive from their runs, mostly checked on synthetic results."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from fluxid_cli import run
from fluxid_cli.commands import paper
from fluxid_cli.config.compose import ConfigComposer
from fluxid_cli.config.overrides import Override, parse_overrides
from fluxid_cli.config.settings import DesignSettings
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.experiment_design.problem import build_design_problem
from fluxid_cli.results import stored_fit
from fluxid_cli.results.result import Result
from fluxid_cli.simulation.family import build_flux_family
from fluxid_cli.variables import Variable


def test_left_out_chi_is_predicted_linearly_from_its_neighbors():
    def build_exact_run(chi):
        c = Variable(np.arange(2), ("c",))
        flux = Variable(np.array([0, 1 + chi**2]), ("c",))
        result = Result("run", {"chi": {"value": chi}}, Path())
        return result.add_variables({"band": {"c": c, "mean": flux}, "truth": {"flux": flux}})

    # The fluxes are 1, 2 and 10. The line through the other two gives -2, 4 and 4.
    family = build_flux_family([build_exact_run(chi) for chi in (0, 1, 3)])
    assert_allclose(np.ravel(family.left_out_errors), [3, 1, 0.6])


def test_paper_seeds_count_up_from_configured_seed():
    choices = parse_overrides(["seed=7", "seeds=2", "ensembles=[smoke]", "chi_values=[0,100,200]"])
    jobs = paper.plan_batch(ConfigComposer("paper"), choices).runs
    assert {job.config["seed"] for job in jobs} == {7, 8}


def test_design_inflates_noise_after_fit_with_correlated_errors(working_directory, monkeypatch):
    source = run("ensemble.size=8", "ensemble.steps=1", "solver=exact", "plots=false")
    source = replace(source, command="fit")
    source = source.set_metrics(noise=[{"count": 400, "effective_readings": 25}])
    monkeypatch.setattr(stored_fit, "load_result", lambda _: source)
    config = ConfigComposer("design").compose([Override("source", str(source.folder))]).job
    problem = build_design_problem(parse_settings(config, DesignSettings), np.random.default_rng(0))
    assert problem.noise_inflation == 4
