"""Sweeps: launchers, failed jobs, resuming and locking."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import QUICK_RUN
from sweep_helpers import SLOW_FIRST_JOB, SWEEP, read_statuses, start_sweep

from fluxid_cli import load, run

SLURM = pytest.param("submitit_slurm", marks=pytest.mark.cluster)


@pytest.mark.parametrize("launcher", ["basic", "joblib", "submitit_local", SLURM])
def test_each_launcher_matches_single_run(fluxid, launcher):
    status, output, error = fluxid(SWEEP, "chi=50,1e9,120 init=jump", f"hydra/launcher={launcher}")
    assert status == 1 and read_statuses() == ["complete", "failed", "complete"]
    assert "job 1 (chi=1000000000.0) failed: chi: expected waves" in error and "coverage" in output
    single_run = run(QUICK_RUN.split(), chi=120, init="jump")
    np.testing.assert_array_equal(load("out/2").flux, single_run.flux)
    assert pd.read_csv("out/summary.csv").error[2] == pytest.approx(single_run.scores["error"])


def test_sweep_without_valid_job_is_invalid_input(fluxid, working_directory):
    assert fluxid(SWEEP, "sead=1,2")[0] == 2 and not list(working_directory.iterdir())
    assert fluxid(SWEEP, "seed=range(1000) chi=range(1000)")[0] == 2


def test_repeated_sweep_reruns_only_incomplete_jobs_and_archives_them(fluxid, working_directory):
    assert fluxid(SWEEP, "seed=range(3)")[0] == 0
    modification_time = (working_directory / "out/0/result.h5").stat().st_mtime_ns
    (working_directory / "out/1/result.h5").write_bytes(b"damaged")
    status, output, _ = fluxid(SWEEP, "seed=range(3)")
    assert status == 0 and "2 of 3 jobs are already complete" in output
    assert (working_directory / "out/0/result.h5").stat().st_mtime_ns == modification_time
    assert (working_directory / "out/unfinished/1-1/result.h5").read_bytes() == b"damaged"
    assert fluxid(SWEEP, "seed=range(3) chi=0")[0] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
def test_killed_worker_fails_only_its_job(working_directory):
    with start_sweep(SLOW_FIRST_JOB) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        (worker_pid,) = (
            pid for pid in children if "spawn_main" in Path(f"/proc/{pid}/cmdline").read_text()
        )
        os.kill(int(worker_pid), signal.SIGKILL)
        assert "killed by SIGKILL" in process.communicate()[1] and process.returncode == 1
    assert read_statuses() == ["failed", "complete", "complete"]


def test_running_sweep_locks_its_directory_and_stops_on_sigterm(fluxid):
    with start_sweep(SLOW_FIRST_JOB) as process:
        assert "another sweep is running" in fluxid(SWEEP, SLOW_FIRST_JOB)[2]
        process.terminate()
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    assert load("out/0").status == "interrupted" and "complete" not in read_statuses()


def test_summary_csv_escapes_formulas_in_swept_values(fluxid):
    fluxid(SWEEP, "prior=gaussian,'=1+1'")
    assert pd.read_csv("out/summary.csv").prior.tolist() == ["gaussian", "'=1+1"]
