"""Runs a sweep's tasks as Slurm job arrays.

submitit submits the jobs and requeues those that are preempted. It detects a killed job only
through Slurm's accounting, which many clusters lack, so this module polls `squeue` instead.
"""

import os
import re
import subprocess
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import submitit

from fluxid_cli.errors import InputError, RunError, defer_stop_signals
from fluxid_cli.formatting import format_count
from fluxid_cli.jobs.task import (
    QUEUE_RECORD_FILE_NAME,
    Task,
    TaskOutcome,
    get_submitit_error,
    run_task,
)
from fluxid_cli.progress import ProgressCallback
from fluxid_cli.results.hdf5 import RESULT_FILE_NAME
from fluxid_cli.results.output_directory import write_file

FILE_POLL_INTERVAL_SECONDS = 0.5  # between checks for the jobs' result files; heuristic
QUEUE_POLL_INTERVAL_SECONDS = 5.0  # between requests to the controller; heuristic
REQUEUE_GRACE_SECONDS = 10.0  # for a failed job to reappear in the queue; heuristic
FILE_CACHE_GRACE_SECONDS = 90.0  # for a job's files to appear: NFS can hide them for up to 60 s
CONTROLLER_TIMEOUT_SECONDS = 180.0  # for an unresponsive or busy controller; heuristic
COMMAND_TIMEOUT_SECONDS = CONTROLLER_TIMEOUT_SECONDS / 3  # for one command, to leave time to retry
_MAX_ARRAY_SIZE = 1000  # jobs; Slurm's default limit

_ROUTINE_PENDING_REASONS = ("", "None", "Priority", "Resources", "BeginTime", "JobArrayTaskLimit")
_FAILURE_MESSAGES = {  # by job state
    "BOOT_FAIL": "its node did not boot",
    "CANCELLED": "cancelled",
    "DEADLINE": "past its deadline",
    "FAILED": "killed",
    "NODE_FAIL": "its node failed",
    "OUT_OF_MEMORY": "out of memory",
    "PREEMPTED": "preempted, and not requeued",
    "TIMEOUT": "timed out",
}
# Errors of sbatch. It words all policy limits alike, so a limit on the number of submitted jobs
# is one that matches the first pattern but not the second.
_SUBMIT_LIMIT_ERROR = re.compile(r"(Max|Grp)Submit|job array|submit limit", re.IGNORECASE)
_OTHER_LIMIT_ERROR = re.compile(r"(QOS|Assoc)(?!\w*Submit)(Max|Min|Grp)")
_TRANSIENT_ERROR = re.compile(
    r"timed out|Unable to contact|temporarily|Zero Bytes|standby", re.IGNORECASE
)


class _RequeueableRunner(submitit.helpers.Checkpointable):
    """`run_task`, in the form that submitit requeues after a preemption or a timeout."""

    def __call__(self, task: Task, thread_count: int) -> str | None:
        return run_task(task, thread_count)


class _QueueEntry(NamedTuple):
    """One line of `squeue`."""

    state: str
    reason: str


@dataclass
class _SubmittedJob:
    task: Task
    handle: Any  # its `submitit.Job`
    last_active_time: float = field(default_factory=time.monotonic)
    final_state: str = ""  # empty while the job is pending or running


class SlurmQueue:
    """Submits tasks within the cluster's limits, and tracks them until they end.

    Args:
        executor: A submitit executor for Slurm.
        thread_count: The number of threads of each job.
        max_parallel_jobs: The launcher's `array_parallelism`, applied across all job arrays.
        sweep_directory: Where the record of the submitted jobs is kept.
        progress: Receives notes on the state of the queue.
    """

    def __init__(
        self,
        executor: Any,
        thread_count: int,
        max_parallel_jobs: int,
        sweep_directory: Path,
        progress: ProgressCallback,
    ) -> None:
        self._executor = executor
        self._thread_count = thread_count
        self._max_parallel_jobs = max_parallel_jobs
        self._record_path = sweep_directory / QUEUE_RECORD_FILE_NAME
        self._progress = progress
        self._jobs: dict[int, _SubmittedJob] = {}  # by job index
        self._max_array_size = _query_max_array_size()
        self._array_size = self._max_array_size  # halved at a submit limit, doubled on success
        self._reported_reasons = set(_ROUTINE_PENDING_REASONS)
        # All times are values of `time.monotonic()`.
        self._last_poll_time = float("-inf")  # of the last successful poll
        self._next_poll_time = float("-inf")
        self._next_submit_time = float("-inf")
        self._last_response_time = time.monotonic()
        self._last_accepted_time = time.monotonic()

    def run_tasks(self, tasks: list[Task]) -> Generator[TaskOutcome, None, None]:
        """Yield each task's outcome as it ends.

        An interruption, or closing the generator, cancels the jobs. After any other exit they stay
        in the queue, and the next call for the same sweep directory reattaches to them.
        """
        try:
            self._reattach_jobs(tasks)
            pending = [task for task in tasks if task.job_index not in self._jobs]
            while pending or self._jobs:
                submitted_count = self._submit_array(pending)
                pending = pending[submitted_count:]
                time.sleep(FILE_POLL_INTERVAL_SECONDS)
                if self._jobs and time.monotonic() >= self._next_poll_time:
                    self._poll_queue()
                yield from self._collect_ended_jobs()
        except (KeyboardInterrupt, GeneratorExit):
            self._cancel_jobs()
            raise
        self._record_path.unlink(missing_ok=True)

    def _reattach_jobs(self, tasks: list[Task]) -> None:
        """Track the jobs that an earlier call submitted for `tasks` and that are still active."""
        record = _read_record(self._record_path)
        if not record:
            return
        while (states := self._query_states()) is None:
            time.sleep(QUEUE_POLL_INTERVAL_SECONDS)
        for task in tasks:
            job_id, log_directory = record.get(task.job_index, ("", ""))
            if _is_active(states.get(job_id)):
                handle: Any = submitit.SlurmJob(log_directory, job_id)
                self._jobs[task.job_index] = _SubmittedJob(task, handle)
        if self._jobs:
            job_count = format_count(len(self._jobs), "job")
            self._progress.print_note(f"Reattached to {job_count} still in the queue.")

    def _cancel_jobs(self) -> None:
        job_ids = [job.handle.job_id for job in self._jobs.values()]
        if not job_ids:
            return
        if _run_slurm_command("scancel", *job_ids) is None:
            job_count = format_count(len(job_ids), "job")
            self._progress.print_note(f"scancel failed, leaving {job_count} in the queue.")
        else:
            self._record_path.unlink(missing_ok=True)

    def _submit_array(self, pending: list[Task]) -> int:
        """Submit the first tasks of `pending` if there is capacity, and return how many."""
        if not pending or time.monotonic() < self._next_submit_time:
            return 0
        # Slurm applies `array_parallelism` within one array, so a further array must fit in the
        # remaining capacity. Waiting until half is free avoids many tiny arrays.
        capacity = self._max_parallel_jobs - len(self._jobs) if self._jobs else self._array_size
        if 2 * capacity < min(self._max_parallel_jobs, self._array_size):
            return 0
        tasks = pending[: min(self._array_size, capacity)]
        try:
            with defer_stop_signals():  # so that every submitted job is recorded
                thread_counts = [self._thread_count] * len(tasks)
                handles = self._executor.map_array(_RequeueableRunner(), tasks, thread_counts)
                for task, handle in zip(tasks, handles, strict=True):
                    self._jobs[task.job_index] = _SubmittedJob(task, handle)
                self._write_record()
        except submitit.core.utils.FailedJobError as error:
            unique_lines = dict.fromkeys(str(error).splitlines())
            self._handle_submit_error(" ".join(unique_lines), len(tasks))
            return 0
        self._last_accepted_time = time.monotonic()
        self._array_size = min(2 * self._array_size, self._max_array_size)
        return len(tasks)

    def _write_record(self) -> None:
        log_directory = str(self._executor.folder)
        record = {index: (job.handle.job_id, log_directory) for index, job in self._jobs.items()}
        write_file(self._record_path, msgspec.json.encode(record))

    def _handle_submit_error(self, message: str, array_size: int) -> None:
        """Shrink the array, schedule a retry, or raise `RunError` if the error is permanent.

        A retry is safe even if sbatch timed out after the array was accepted: the jobs of that
        array find no task and exit.
        """
        now = time.monotonic()
        is_at_limit = _SUBMIT_LIMIT_ERROR.search(message) and not _OTHER_LIMIT_ERROR.search(message)
        is_retryable = is_at_limit or _TRANSIENT_ERROR.search(message)
        if self._jobs:
            self._last_accepted_time = now  # no timeout: capacity is freed as these jobs end
        if is_at_limit and array_size > 1 and not self._jobs:
            self._array_size = array_size // 2
        elif is_retryable and now - self._last_accepted_time < CONTROLLER_TIMEOUT_SECONDS:
            self._next_submit_time = now + QUEUE_POLL_INTERVAL_SECONDS
        else:
            raise RunError(f"the jobs were not accepted: {message}")

    def _query_states(self) -> dict[str, str] | None:
        """Return the state of each of the user's jobs by Slurm job ID, or None if squeue fails."""
        entries = _query_queue()
        if entries is None:
            if time.monotonic() - self._last_response_time > CONTROLLER_TIMEOUT_SECONDS:
                raise RunError(
                    f"squeue has not responded for {CONTROLLER_TIMEOUT_SECONDS:g} s. The jobs stay "
                    "in the queue: to reattach to them, repeat the command with the same "
                    "output directory"
                )
            return None
        self._last_response_time = time.monotonic()
        self._report_pending_reasons(entries)
        return {job_id: entry.state for job_id, entry in entries.items()}

    def _report_pending_reasons(self, entries: dict[str, _QueueEntry]) -> None:
        """Print each unusual reason for a pending job, once."""
        for job in self._jobs.values():
            state, reason = entries.get(job.handle.job_id, ("", ""))
            if state == "PENDING" and reason not in self._reported_reasons:
                self._reported_reasons.add(reason)
                self._progress.print_note(f"Jobs are pending in Slurm, with the reason {reason}.")

    def _poll_queue(self) -> None:
        """Update the state of each job from squeue."""
        poll_time = time.monotonic()
        self._next_poll_time = poll_time + QUEUE_POLL_INTERVAL_SECONDS
        if (states := self._query_states()) is None:
            return
        self._last_poll_time = poll_time
        for job in self._jobs.values():
            state = states.get(job.handle.job_id)
            if _is_active(state):
                job.last_active_time = time.monotonic()
                job.final_state = ""
            else:
                job.final_state = state or job.final_state or "COMPLETED"

    def _collect_ended_jobs(self) -> Iterator[TaskOutcome]:
        for job_index, job in list(self._jobs.items()):
            if outcome := self._get_outcome(job):
                del self._jobs[job_index]
                self._last_response_time = time.monotonic()
                yield outcome

    def _get_outcome(self, job: _SubmittedJob) -> TaskOutcome | None:
        """Return the outcome of `job`, or None if it is active or its files may still appear."""
        result_path = job.task.output_directory / RESULT_FILE_NAME
        has_failed = job.final_state in _FAILURE_MESSAGES
        grace_seconds = REQUEUE_GRACE_SECONDS if has_failed else FILE_CACHE_GRACE_SECONDS
        is_overdue = self._last_poll_time - job.last_active_time > grace_seconds

        if job.handle.paths.result_pickle.exists():  # `run_task` has returned
            error = get_submitit_error(job.handle)
            if error or is_overdue or result_path.exists():
                return TaskOutcome(job.task.job_index, error)
            return None
        if is_overdue or (
            job.final_state and result_path.exists() and job.task.has_complete_result()
        ):
            return TaskOutcome(job.task.job_index, _describe_termination(job))
        return None


def require_no_queued_jobs(record_path: Path) -> None:
    """Raise `InputError` if a job in the record at `record_path` is still active.

    Another launcher would run that job a second time, in the same output directory.
    """
    entries = _query_queue() or {}
    for job_id, _ in _read_record(record_path).values():
        if job_id in entries and _is_active(entries[job_id].state):
            expected = "submitit_slurm, since jobs of this sweep are still in Slurm's queue"
            raise InputError(f"hydra/launcher: expected {expected}")


def _describe_termination(job: _SubmittedJob) -> str:
    """Return the error message for a job that ended before `run_task` returned."""
    cause = _FAILURE_MESSAGES.get(job.final_state, "it left the queue")
    log_path = job.handle.paths.stderr
    return f"{cause}; see {log_path}" if log_path.exists() else f"{cause} before it started"


def _read_record(record_path: Path) -> dict[int, tuple[str, str]]:
    """Return the Slurm job ID and the log directory of each submitted task, by job index."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(record_path.read_bytes(), type=dict[int, tuple[str, str]])
    return {}


def _is_active(state: str | None) -> bool:
    return state is not None and state not in (*_FAILURE_MESSAGES, "COMPLETED")


def _query_max_array_size() -> int:
    """Return the largest number of jobs to submit as one array."""
    config = _run_slurm_command("scontrol", "show", "config") or ""
    if match := re.search(r"MaxArraySize *= *(\d+)", config):
        return max(1, min(int(match[1]) - 1, _MAX_ARRAY_SIZE))
    return _MAX_ARRAY_SIZE


def _query_queue() -> dict[str, _QueueEntry] | None:
    """Return the user's jobs by Slurm job ID, or None if squeue fails."""
    options = ("--me", "--all", "--array", "--noheader", "--states=all", "--format=%i %T %r")
    if (output := _run_slurm_command("squeue", *options)) is None:
        return None
    entries = {}
    for line in output.splitlines():
        job_id, state, reason, *_ = [*line.split(maxsplit=2), "", "", ""]
        entries[job_id] = _QueueEntry(state, reason)
    return entries


def _run_slurm_command(*command: str) -> str | None:
    """Return the output of `command`, or None if it fails."""
    # A default such as SQUEUE_PARTITION would filter out some of the sweep's jobs.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    try:
        return subprocess.check_output(
            command,
            text=True,
            env=environment,
            timeout=COMMAND_TIMEOUT_SECONDS,
            stderr=subprocess.DEVNULL,
        )
    except (OSError, subprocess.SubprocessError):
        return None
