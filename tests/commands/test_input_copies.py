"""A fit is repeatable from its output directory, and a sweep never mixes versions of a file."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import COLUMN_SETUP, QUICK_FIT, simulate_column

from fluxid_cli import fit, load
from fluxid_cli.jobs import sweep

OVERRIDES = " ".join([*COLUMN_SETUP, *QUICK_FIT, "solver=exact"]).replace(", ", ",")
pytestmark = pytest.mark.usefixtures("working_directory")


def write_readings(path, seed=0):
    """Write the column's readings, with noise from `seed`, and return them as a table."""
    Path(path).parent.mkdir(exist_ok=True)
    table = pd.DataFrame(np.column_stack(simulate_column(seed, time_count=8)), columns=list("txc"))
    table.to_csv(path, index=False)
    return table


@pytest.mark.parametrize("source", ["data/a.csv", "data/case.yaml", "arrays"])
def test_fit_is_repeatable_after_inputs_change_and_output_directory_moves(fluxid, source):
    table = write_readings("data/a.csv")
    write_readings("other/a.csv", seed=1)
    Path("data/case.yaml").write_text("experiments: [{file: a.csv}, {file: ../other/a.csv}]")
    first = fit(table if source == "arrays" else source, OVERRIDES.split(), "hydra.run.dir=first")

    write_readings("data/a.csv", seed=2)
    shutil.rmtree("other")
    Path("first").rename("moved")
    status, _, stderr = fluxid("fit moved/config.yaml hydra.run.dir=repeated")
    assert status == 0, stderr
    np.testing.assert_array_equal(load("repeated").flux, first.flux)


def test_sweep_resumes_only_with_unchanged_data(fluxid):
    write_readings("a.csv")
    command = f"fit -m a.csv {OVERRIDES} seed=0,1 hydra.sweep.dir=out"
    status, _, stderr = fluxid(command)
    assert status == 0, stderr

    shutil.rmtree("out/1")
    write_readings("a.csv", seed=1)
    status, _, stderr = fluxid(command)
    assert status == 2
    assert "a.csv: no longer the data that job 0" in stderr
    assert not Path("out/1").exists()

    write_readings("a.csv")
    status, stdout, stderr = fluxid(command)
    assert status == 0, stderr
    assert "1 of 2 jobs are already complete" in stdout


def test_job_fails_if_data_change_during_sweep(fluxid, monkeypatch):
    write_readings("a.csv")
    launch_tasks = sweep.launch_tasks

    def change_data_and_launch(*arguments):
        write_readings("a.csv", seed=1)
        return launch_tasks(*arguments)

    monkeypatch.setattr(sweep, "launch_tasks", change_data_and_launch)
    status, _, stderr = fluxid(f"fit -m a.csv {OVERRIDES} seed=0 hydra.sweep.dir=out")
    assert status == 1
    assert "its data changed while the sweep ran" in stderr


def test_clock_time_in_config_file_is_not_parsed_as_base_60(fluxid):
    Path("custom.yaml").write_text(
        "defaults: [fit, _self_]\nstart: 9:05\ntrain_until: 10:25  # a: 1:2"
    )
    _, stdout, _ = fluxid("fit --config-dir . --config-name custom --cfg job")
    assert "start: '9:05'" in stdout
    assert "train_until: '10:25'" in stdout
