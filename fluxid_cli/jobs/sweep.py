"""Runs many jobs in one output directory. Repeating a sweep runs only its unfinished jobs."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fluxid_cli.commands.base import PlannedJob
from fluxid_cli.config.commands import COMMANDS
from fluxid_cli.config.compose import ComposedConfig, ConfigComposer, ConfigTree
from fluxid_cli.config.overrides import Choices, expand_sweep
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.errors import InputError, defer_stop_signals, require
from fluxid_cli.jobs.launchers import launch_tasks
from fluxid_cli.jobs.task import Task
from fluxid_cli.progress import ProgressCallback
from fluxid_cli.results.output_directory import create_output_directory
from fluxid_cli.results.sweep_directory import (
    JobRecord,
    Sweep,
    load_job_result,
    validate_subdirectories,
    write_sweep_summary,
)

DataDigests = list[str | None]  # by job index; None if the job has no readable input data


def run_sweep(
    command: str, composer: ConfigComposer, choices: Choices, progress: ProgressCallback
) -> Sweep:
    """Run `fluxid COMMAND -m`: one job for each combination of `choices`.

    An invalid value fails only the jobs that use it. If no job is valid, the first job's
    `InputError` is raised and nothing is created.
    """
    planned_jobs, valid_configs = _plan_jobs(command, composer, choices)
    _require_common_hydra_keys(valid_configs)
    rows = build_rows(planned_jobs)
    composed = valid_configs[0]
    directory = create_output_directory(composed.get_output_directory(is_sweep=True))
    with add_resume_hint(directory):
        return run_jobs(command, planned_jobs, Sweep(directory, rows), composed, progress)


def build_rows(planned_jobs: Sequence[PlannedJob]) -> list[JobRecord]:
    """Return one summary row per job, after checking that their subdirectories are distinct."""
    rows = [
        JobRecord(job_index, job.swept_values, job.subdirectory)
        for job_index, job in enumerate(planned_jobs)
    ]
    validate_subdirectories(rows)
    return rows


@contextmanager
def add_resume_hint(sweep_directory: Path) -> Iterator[None]:
    """Add a note to a `KeyboardInterrupt` that says how to resume the sweep."""
    try:
        yield
    except KeyboardInterrupt as interruption:
        argument = shlex.quote(f"hydra.sweep.dir={sweep_directory}")
        interruption.add_note(f"To run the remaining jobs, repeat the command with {argument}")
        raise


def run_jobs(
    command: str,
    planned_jobs: Sequence[PlannedJob],
    sweep: Sweep,
    composed: ComposedConfig,
    progress: ProgressCallback,
) -> Sweep:
    """Run the jobs that have no complete result yet, and write `summary.csv`.

    Args:
        command: The command that each job runs.
        planned_jobs: The jobs, in the order of `sweep.rows`.
        sweep: Its rows are updated in place, and it is returned.
        composed: Supplies the launcher's settings.
        progress: Receives an update as each job ends.
    """
    directory = sweep.directory.absolute()
    with _lock_directory(directory):
        configs = [job.config for job in planned_jobs]
        sweep.reserve_directory(
            command, [str(c) if isinstance(c, InputError) else c for c in configs]
        )
        digests = _compute_data_digests(command, planned_jobs)
        _require_unchanged_data(sweep, planned_jobs, digests)
        tasks = _create_remaining_tasks(command, planned_jobs, sweep)
        if complete_count := sum(row.status == "complete" for row in sweep.records):
            progress.print_note(_describe_complete_jobs(complete_count, len(planned_jobs)))
        try:
            _run_tasks(tasks, sweep, digests, composed.get_launcher_config(directory), progress)
        finally:
            with defer_stop_signals():
                write_sweep_summary(sweep)
    return sweep


def _describe_complete_jobs(complete_count: int, job_count: int) -> str:
    if complete_count < job_count:
        return f"{complete_count} of {job_count} jobs are already complete."
    if job_count == 1:
        return "The only job is already complete."
    return f"All {job_count} jobs are already complete."


def _plan_jobs(
    command: str, composer: ConfigComposer, choices: Choices
) -> tuple[list[PlannedJob], list[ComposedConfig]]:
    """Return every job, and the configs of the valid jobs, of which there is at least one."""
    planned_jobs: list[PlannedJob] = []
    valid_configs: list[ComposedConfig] = []
    errors: list[InputError] = []
    for job_index, overrides in enumerate(expand_sweep(choices)):
        swept_values = {key: value for key, value in overrides if len(choices[key]) > 1}
        try:
            composed = composer.compose(overrides)
            parse_settings(composed.job, COMMANDS[command].settings)
        except InputError as error:
            errors.append(error.with_traceback(None))
            planned_jobs.append(PlannedJob(swept_values, error))
            continue
        composed.validate_sweep_keys()
        subdirectory = composed.get_job_subdirectory(job_index)
        planned_jobs.append(PlannedJob(swept_values, composed.job, subdirectory=subdirectory))
        valid_configs.append(composed)
    if not valid_configs:
        raise errors[0]
    return planned_jobs, valid_configs


def _require_common_hydra_keys(configs: Sequence[ComposedConfig]) -> None:
    """Require that all jobs have the same sweep directory and the same launcher."""
    directories = {
        config.get_output_directory(is_sweep=True, resolve_time=False) for config in configs
    }
    expected = "one directory for all jobs; name each job's with hydra.sweep.subdir"
    require(len(directories) == 1, "hydra.sweep.dir", expected)
    launcher = configs[0].hydra["launcher"]
    has_one_launcher = all(config.hydra["launcher"] == launcher for config in configs)
    require(has_one_launcher, "hydra.launcher", "the same keys for every job")


def _create_remaining_tasks(
    command: str, planned_jobs: Sequence[PlannedJob], sweep: Sweep
) -> dict[int, Task]:
    """Return the tasks to run by job index, and fill in the rows of invalid and complete jobs."""
    sweep_directory = sweep.directory.absolute()
    tasks = {}
    for row, job in zip(sweep.records, planned_jobs, strict=True):
        if isinstance(job.config, InputError):
            row.status = "failed"
            row.cause = str(job.config)
            continue
        output_directory = sweep.get_job_directory(row)
        task = Task(
            row.index, command, job.config, output_directory, sweep_directory, job.discarded_groups
        )
        if task.has_complete_result():
            load_job_result(sweep, row)
        else:
            tasks[row.index] = task
    return tasks


def _run_tasks(
    tasks: dict[int, Task],
    sweep: Sweep,
    digests: DataDigests,
    launcher: ConfigTree,
    progress: ProgressCallback,
) -> None:
    if tasks:
        progress.update_progress(f"0 of {len(tasks)} jobs", 0)
    outcomes = launch_tasks([*tasks.values()], launcher, sweep.directory.absolute(), progress)
    with closing(outcomes):
        for ended_count, (job_index, error) in enumerate(outcomes, start=1):
            _record_outcome(sweep, tasks[job_index], error, digests[job_index])
            label = f"{ended_count} of {len(tasks)} jobs"
            detail = f"job {job_index} {sweep.records[job_index].status}"
            progress.update_progress(label, ended_count / len(tasks), detail)


def _record_outcome(
    sweep: Sweep, task: Task, error: str | None, expected_digest: str | None
) -> None:
    """Update the row of `task`. A complete result is accepted however its process ended."""
    row = sweep.records[task.job_index]
    if error and not task.has_complete_result():
        row.status = "failed"
        row.cause = error
        return
    result = load_job_result(sweep, row)
    if result and result.metrics.data_digest != expected_digest:
        cause = "its data changed while the sweep ran"
        sweep.records[task.job_index] = JobRecord(
            row.index, row.swept_values, row.subdirectory, "failed", cause
        )
        task.archive_output()


def _compute_data_digests(command: str, planned_jobs: Sequence[PlannedJob]) -> DataDigests:
    """Return the digest of each job's input data, reading each file only once."""
    digests: DataDigests = []
    digests_by_file: dict[str, str | None] = {}
    for job in planned_jobs:
        if isinstance(job.config, InputError) or job.config.get("file") is None:
            digests.append(None)
            continue
        file = job.config["file"]
        if file not in digests_by_file:
            digests_by_file[file] = _compute_data_digest(command, job.config)
        digests.append(digests_by_file[file])
    return digests


def _compute_data_digest(command: str, config: ConfigTree) -> str | None:
    from fluxid_cli.jobs.job import read_job_inputs  # loads Numba

    try:
        inputs = read_job_inputs(parse_settings(config, COMMANDS[command].settings))
    except InputError:  # the job itself will report it
        return None
    return inputs.digest if inputs else None


def _require_unchanged_data(
    sweep: Sweep, planned_jobs: Sequence[PlannedJob], digests: DataDigests
) -> None:
    """Raise `InputError` if a stored result was fitted to another version of its input file."""
    for row, job, digest in zip(sweep.records, planned_jobs, digests, strict=True):
        if isinstance(job.config, InputError) or "file" not in job.config:
            continue
        stored = load_job_result(
            sweep, JobRecord(row.index, row.swept_values, row.subdirectory)
        )  # a copy: `row` is not filled
        if stored and stored.metrics.data_digest != digest:
            raise InputError(
                f"{job.config['file']}: no longer the data that job {row.index} "
                f"in {sweep.directory} was fitted to; choose another output directory"
            )


@contextmanager
def _lock_directory(sweep_directory: Path) -> Iterator[None]:
    try:
        with FileLock(sweep_directory / ".lock", blocking=False):
            yield
    except Timeout:
        raise InputError(f"{sweep_directory}: another sweep is running in this directory") from None
