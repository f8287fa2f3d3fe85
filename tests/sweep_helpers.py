"""Helpers for the tests of sweeps."""

import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from samples import QUICK_RUN

SWEEP = f"run -m {QUICK_RUN} hydra.sweep.dir=out"
SLOW_FIRST_JOB = "solver.cells=60000,200,201 ensemble.steps=3"
TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.05


def read_statuses():
    """Return the status of each job of the sweep in `out/`."""
    return pd.read_csv("out/summary.csv").status.tolist()


def wait_until(condition):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(POLL_INTERVAL_SECONDS)
    return value


def start_sweep(*arguments, ready_path="out/0/config.yaml", command=SWEEP):
    """Start fluxid in a subprocess, and return the process once `ready_path` exists."""
    argv = [sys.executable, "-m", "fluxid_cli", *" ".join([command, *arguments]).split()]
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_until(Path(ready_path).exists)
    return process
