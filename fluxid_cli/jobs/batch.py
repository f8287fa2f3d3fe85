"""What `calibrate` and `paper` share: a sweep of runs in a subdirectory, and then one result."""

import time

from fluxid_cli.commands.base import Batch
from fluxid_cli.config.compose import to_yaml
from fluxid_cli.errors import RunError, require
from fluxid_cli.jobs.job import run_and_save
from fluxid_cli.jobs.sweep import add_resume_hint, build_rows, run_jobs
from fluxid_cli.progress import ProgressCallback
from fluxid_cli.results.output_directory import create_output_directory, reserve_output_directory
from fluxid_cli.results.result import Result
from fluxid_cli.results.running_job import Job
from fluxid_cli.results.sweep_directory import Sweep

_MIN_FINISHED_RUNS = 2  # for a standard error


def run_batch(command: str, batch: Batch, progress: ProgressCallback) -> tuple[Result, Sweep]:
    """The result follows from the runs alone, so a second call can finish them and renew it."""
    composed, planned, conclude = batch
    start_time = time.perf_counter()
    composed.validate_sweep_keys()
    expected = f"none: {command} numbers its runs"
    require(not composed.get_job_subdirectory(0), "hydra.sweep.subdir", expected)
    directory = create_output_directory(composed.get_output_directory(is_sweep=True))
    reserve_output_directory(directory, to_yaml(composed.job), resume=True)
    (directory / "runs").mkdir(exist_ok=True)
    sweep = Sweep(directory / "runs", build_rows(planned))
    with add_resume_hint(directory):
        sweep = run_jobs("run", planned, sweep, composed, progress)
    if len(sweep.records) - len(sweep.failures) < _MIN_FINISHED_RUNS:
        failure = sweep.failures[0]
        raise RunError(f"too few runs finished; run {failure.index}: {failure.cause}")
    job = Job(Result(command, composed.job, directory), progress, has_started=True)
    return run_and_save(lambda: conclude(sweep, job.result), job, start_time), sweep
