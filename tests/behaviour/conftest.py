"""Shared runs and fits. The tests in this directory use only the public interface."""

from contextlib import chdir

import numpy as np
import pytest
import yaml
from samples import (
    COLUMN_EDGES,
    COLUMN_LEVELS,
    QUICK_FIT,
    QUICK_RUN,
    compute_column_flux,
    simulate_column,
    simulate_road,
    write_csv,
)

from fluxid_cli import fit, load, run


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory):
    """`run` with a small ensemble and no plots.

    Each argument holds overrides separated by spaces. The last value of a repeated key is used.
    """

    def run_with_overrides(*override_strings):
        overrides = " ".join([QUICK_RUN, *override_strings]).split()
        overrides_by_key = {override.split("=")[0]: override for override in overrides}
        with chdir(tmp_path_factory.mktemp("run")):
            return run(list(overrides_by_key.values()))

    return run_with_overrides


@pytest.fixture(scope="session")
def minimal_run(quick_run):
    """`quick_run` with 8 members and one step, for tests of the truth, the data and the prior."""
    return lambda *overrides: quick_run("ensemble.size=8 ensemble.steps=1 solver=exact", *overrides)


@pytest.fixture(scope="session")
def quick_fit(tmp_path_factory):
    """`fit` with a small ensemble, 17 flux nodes and no plots."""

    def fit_with_overrides(*arguments):
        with chdir(tmp_path_factory.mktemp("fit")):
            return fit(*arguments, QUICK_FIT, "prior.nodes=17")

    return fit_with_overrides


@pytest.fixture
def run_command(fluxid, tmp_path_factory):
    """A function that runs a CLI command, asserts that it succeeds, and returns its result."""

    def run_and_load(*arguments):
        output_directory = tmp_path_factory.mktemp("command") / "out"
        status, _, stderr = fluxid(*arguments, "plots=false", f"hydra.run.dir={output_directory}")
        assert status == 0, stderr
        return load(output_directory)

    return run_and_load


@pytest.fixture(scope="session")
def road_fit(quick_fit):
    """A fit whose domain, c_range, initial and boundary conditions all come from the readings."""
    return quick_fit(*simulate_road(), "train_until=200")


def write_front_files(directory):
    """Write the tracks of both edges of a hump and of a dip, which start at x = 0.6 and 1.2 m."""
    t = np.arange(1, 11) * 80.0
    rng = np.random.default_rng(0)
    shock_speed = compute_column_flux(4) / 4
    fan_speed = compute_column_flux(1.5) - compute_column_flux(0.5)  # f'(1), as f is quadratic
    for name, initial_position, speed in [
        ("hump_left", 0.6, shock_speed),
        ("hump_right", 1.2, fan_speed),
        ("dip_left", 0.6, fan_speed),
        ("dip_right", 1.2, shock_speed),
    ]:
        position = initial_position + speed * t + rng.normal(0, 0.003, t.size)
        write_csv(directory / f"{name}.csv", "time,position", t, position)


def build_front_experiment(name, levels, side):
    """Return the case entry that tracks both edges of the region where c is `side` 1."""
    fronts = [{"file": f"{name}_{edge}.csv", "edge": edge, side: 1} for edge in ("left", "right")]
    initial_state = {"levels": levels, "edges": [0.6, 1.2]}
    return {"name": name, "domain": [0, 2], "initial_state": initial_state, "fronts": fronts}


@pytest.fixture(scope="session")
def case_file(tmp_path_factory):
    """A case of two experiments with sensors and two with front positions."""
    directory = tmp_path_factory.mktemp("case")
    write_csv(directory / "falling.csv", "t,x,c", *simulate_column(time_count=15))
    t, x, c = simulate_column(1, np.array([0, 1, 1, 3.2]), time_count=15)
    rows = x < 1.4
    write_csv(directory / "rising.csv", "t,x,c", t[rows] + 100, x[rows], c[rows])
    write_front_files(directory)

    experiments = [
        {
            "file": "falling.csv",
            "domain": [0, 2],
            "initial_state": {"levels": COLUMN_LEVELS.tolist(), "edges": COLUMN_EDGES},
            "train_until": 700,
            "sigma": 0.08,
        },
        {
            "name": "late start",
            "file": "rising.csv",
            "domain": [0.25, 2.5],
            "initial_state": {"levels": [0, 1, 3.2], "edges": [0.8, 1.2]},
            "boundary": {"left": 0, "right": "open"},
            "start": 100,
            "sigma": 0.2,
        },
        build_front_experiment("hump", [0, 4, 0], "above"),
        build_front_experiment("dip", [4, 0, 4], "below"),
    ]
    path = directory / "case.yaml"
    path.write_text(yaml.safe_dump({"c_range": [0, 5], "experiments": experiments}))
    return path


@pytest.fixture(scope="session")
def case_fit(quick_fit, case_file):
    """The fit of `case_file`, with point sensors."""
    return quick_fit(case_file, "observations.width=0")
