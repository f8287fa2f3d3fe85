"""Sweeps on the private Slurm of tests/with_slurm.sh, whose arrays hold at most 3 jobs."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from sweep_helpers import SLOW_FIRST_JOB, SWEEP, read_statuses, start_sweep, wait_until

from fluxid_cli import load

pytestmark = pytest.mark.cluster
SLURM = "hydra/launcher=submitit_slurm"


def run_slurm_command(command):
    return subprocess.check_output(command.split(), text=True).split()


def test_killed_job_does_not_affect_other_jobs(working_directory):
    with start_sweep(SLOW_FIRST_JOB, SLURM) as process:
        # SIGKILL, as from a node's memory limit, so that submitit writes no result.
        job = next(Path("out/.submitit").glob("*_0")).name
        (job_id,) = run_slurm_command(f"squeue -h -j {job} -o %A")
        for pid in run_slurm_command(f"scontrol listpids {job_id}")[5::5]:
            if "submitit.core._submit" in Path(f"/proc/{pid}/cmdline").read_text():
                os.kill(int(pid), signal.SIGKILL)
        assert "failed: killed" in process.communicate()[1] and process.returncode == 1
    assert read_statuses() == ["failed", "complete", "complete"]


def test_preempted_job_is_requeued_and_completes(working_directory):
    with start_sweep("solver.cells=60000,200 ensemble.steps=3", SLURM) as process:
        run_slurm_command("sbatch --wait --partition=urgent --cpus-per-task=2 --wrap=true")
        (job,) = wait_until(lambda: run_slurm_command("squeue -h -r -t PENDING -o %i")[:1])
        subprocess.run(["scontrol", "update", f"job={job.split('_')[0]}", "starttime=now"])
        assert process.wait() == 0
    assert read_statuses() == ["complete"] * 2 and Path("out/unfinished/0-1/config.yaml").exists()


def test_sweep_larger_than_max_array_size_completes(fluxid):
    assert fluxid(SWEEP, "seed=range(8)", SLURM)[0] == 0 and read_statuses() == ["complete"] * 8


def test_sweep_reattaches_to_jobs_pending_in_hidden_partition(
    fluxid, working_directory, monkeypatch
):
    overrides = "seed=0,1", SLURM, "hydra.launcher.partition=hidden"
    run_slurm_command("scontrol update partition=hidden state=down")
    with start_sweep(*overrides, ready_path="out/.queued.json") as process:
        process.send_signal(signal.SIGHUP)
    queued = run_slurm_command("squeue --all -h -r -o %i")
    monkeypatch.setenv("SQUEUE_PARTITION", "main")
    monkeypatch.setattr("fluxid_cli.jobs.slurm.FILE_CACHE_GRACE_SECONDS", 1)
    with subprocess.Popen("sleep 12; scontrol update partition=hidden state=up", shell=True):
        status, output, _ = fluxid(SWEEP, *overrides)
    assert status == 0 and "Reattached to 2 jobs" in output and load("out/1").flux.size
    assert sorted(p.name for p in Path("out/.submitit").glob("*_*/")) == sorted(queued)


def test_interruption_cancels_queued_jobs(working_directory):
    with start_sweep(SLOW_FIRST_JOB, SLURM) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    # The second job may have finished, and still be listed while it exits.
    assert all(
        job.endswith("_1") for job in run_slurm_command("squeue -h -r -t PENDING,RUNNING -o %i")
    )
