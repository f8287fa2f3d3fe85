from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from samples import COLUMN_SETUP, simulate_column

from fluxid_cli import fit, run
from fluxid_cli.cli.main import run_cli

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def fluxid(working_directory, capsys):
    """A function that runs the CLI in this process, and returns (exit status, stdout, stderr)."""

    def run_fluxid(*arguments):
        argv = []
        for argument in arguments:  # a string is split at whitespace, but a path is not
            argv += argument.split() if isinstance(argument, str) else [str(argument)]
        return (run_cli(argv), *capsys.readouterr())

    return run_fluxid


@pytest.fixture(scope="session")
def main_run(tmp_path_factory):
    """The result of the README's simulated experiment."""
    with chdir(tmp_path_factory.mktemp("run")):
        return run("chi=200", "init=c0_06_03")


@pytest.fixture(scope="session")
def main_fit(tmp_path_factory):
    """A fit of the sample column, with plots and held-out readings."""
    directory = tmp_path_factory.mktemp("fit")
    table = pd.DataFrame(np.column_stack(simulate_column()), columns=["t [s]", "z [m]", "c [g/L]"])
    table.to_csv(directory / "column.csv", index=False)
    with chdir(directory):
        return fit("column.csv", COLUMN_SETUP, "train_until=700", plots=True)
