"""One job of a sweep, as it is sent to a worker process. Running a task is idempotent."""

import itertools
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from fluxid_cli.config.compose import ConfigTree
from fluxid_cli.errors import InputError, describe_error
from fluxid_cli.progress import COMPILATION_NOTICE, ProgressCallback

# In a sweep's directory: the jobs that were submitted to Slurm, so that the sweep can be resumed.
QUEUE_RECORD_FILE_NAME = ".queued.json"


class Task(NamedTuple):
    """Everything that a worker needs to run one job.

    Attributes:
        job_index: The job's index in its sweep.
        command: The name of the command to run.
        config: The job's resolved config.
        output_directory: Where the job writes its result.
        sweep_directory: The output directory of the whole sweep.
        discarded_groups: The groups of the result that are not stored.
    """

    job_index: int
    command: str
    config: ConfigTree
    output_directory: Path
    sweep_directory: Path
    discarded_groups: tuple[str, ...] = ()

    def has_complete_result(self) -> bool:
        """Return whether `output_directory` holds an intact, complete result for `config`."""
        from fluxid_cli.results.hdf5 import load_result
        from fluxid_cli.results.result import encode_json

        try:
            stored = load_result(self.output_directory)  # every group, to detect any corruption
        except InputError:
            return False
        has_same_config = encode_json(stored.config) == encode_json(self.config)
        return stored.status == "complete" and has_same_config

    def archive_output(self) -> None:
        """Move the output of an earlier attempt, if any, to the sweep's `unfinished/` directory."""
        if not self.output_directory.exists():
            return
        archive = self.sweep_directory / "unfinished"
        archive.mkdir(exist_ok=True)
        paths = (archive / f"{self.job_index}-{attempt}" for attempt in itertools.count(1))
        self.output_directory.rename(next(path for path in paths if not path.exists()))


class TaskOutcome(NamedTuple):
    """How a task ended. `error` is None if it succeeded."""

    job_index: int
    error: str | None


class _WorkerProgress(ProgressCallback):
    """Reports only that the solvers are being compiled."""

    def announce_compilation(self) -> None:
        print(COMPILATION_NOTICE, file=sys.stderr)


def run_task(task: Task, thread_count: int) -> str | None:
    """Run `task` in this process. Return an error message, or None if it succeeded."""
    os.environ.setdefault("NUMBA_NUM_THREADS", str(thread_count))
    from fluxid_cli.jobs.job import execute_job  # Numba reads the variable on import

    try:
        if not task.has_complete_result():  # a requeued job may have finished already
            task.archive_output()
            execute_job(
                task.command,
                task.config,
                str(task.output_directory),
                _WorkerProgress(),
                task.discarded_groups,
            )
    except KeyboardInterrupt:
        return "interrupted"
    except Exception as error:
        return describe_error(error.__cause__ or error)
    return None


def get_submitit_error(handle: Any) -> str | None:
    """Return the error message of a `submitit.Job` that has ended, or None if it succeeded."""
    if not handle.paths.result_pickle.exists():
        return f"killed or timed out; see {handle.paths.stderr}"
    if handle.exception():
        return f"it raised an error; see {handle.paths.stderr}"
    return handle.result()


def get_core_count() -> int:
    """Return the number of usable cores, taking a container's CPU quota into account."""
    from joblib import cpu_count

    return cpu_count()
