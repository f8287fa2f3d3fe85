"""Dispatches tasks to other processes, locally or on a cluster, so a crash fails only one job.

Hydra's launcher plug-ins supply only the settings. Their launch loops would end the sweep at the
first job that crashes, and would compose every job's config a second time.
"""

import time
from collections import deque
from collections.abc import Generator
from pathlib import Path
from typing import Any

from fluxid_cli.config.compose import ConfigTree
from fluxid_cli.errors import RunError
from fluxid_cli.jobs.task import (
    QUEUE_RECORD_FILE_NAME,
    Task,
    TaskOutcome,
    get_core_count,
    get_submitit_error,
    run_task,
)
from fluxid_cli.jobs.workers import run_in_workers
from fluxid_cli.progress import ProgressCallback

_POLL_INTERVAL_SECONDS = 0.2  # between checks of submitit's local jobs; heuristic


def launch_tasks(
    tasks: list[Task], launcher: ConfigTree, sweep_directory: Path, progress: ProgressCallback
) -> Generator[TaskOutcome, None, None]:
    """Yield each task's outcome as it ends. Closing the generator stops the remaining tasks.

    Args:
        tasks: The tasks to run.
        launcher: The resolved `hydra.launcher` section.
        sweep_directory: The sweep's output directory.
        progress: Receives notes on the state of Slurm's queue.
    """
    launcher_class = launcher["_target_"].rpartition(".")[2]
    record_path = sweep_directory / QUEUE_RECORD_FILE_NAME
    if launcher_class != "SlurmLauncher" and record_path.exists():
        from fluxid_cli.jobs.slurm import require_no_queued_jobs

        require_no_queued_jobs(record_path)
    if launcher_class in ("BasicLauncher", "JoblibLauncher"):
        return run_in_workers(tasks, _get_worker_count(launcher))
    thread_count = launcher["cpus_per_task"] or 1
    if launcher_class == "LocalLauncher":
        return _run_with_local_executor(tasks, _create_executor(launcher, "local"), thread_count)

    from fluxid_cli.jobs.slurm import SlurmQueue  # needs the optional submitit

    executor = _create_executor(launcher, "slurm")
    max_parallel_jobs = launcher["array_parallelism"]
    queue = SlurmQueue(executor, thread_count, max_parallel_jobs, sweep_directory, progress)
    return queue.run_tasks(tasks)


def _get_worker_count(launcher: ConfigTree) -> int:
    """Interpret `n_jobs` as joblib does: -1 is all cores, -2 all but one, and so on."""
    requested = launcher.get("n_jobs") or 1
    if requested > 0:
        return requested
    return max(1, get_core_count() + 1 + requested)


def _create_executor(launcher: ConfigTree, cluster: str) -> Any:
    """Return a `submitit.AutoExecutor` for `cluster`, which is "local" or "slurm"."""
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    options = {key: value for key, value in launcher.items() if key != "_target_"}
    log_directory = options.pop("submitit_folder")
    max_restarts = options.pop("max_num_timeout", 0)
    try:
        executor = submitit.AutoExecutor(
            log_directory, cluster=cluster, slurm_max_num_timeout=max_restarts
        )
    except RuntimeError:
        raise RunError("hydra/launcher: Slurm's commands were not found on this machine") from None
    common_keys = BaseQueueConf.__dataclass_fields__
    parameters = {
        key if key in common_keys else f"slurm_{key}": value for key, value in options.items()
    }
    executor.update_parameters(**parameters)
    return executor


def _run_with_local_executor(
    tasks: list[Task], executor: Any, thread_count: int
) -> Generator[TaskOutcome, None, None]:
    """Submit only as many tasks as the cores allow, because submitit starts each immediately."""
    max_running = max(1, get_core_count() // thread_count)
    pending = deque(tasks)
    handles: dict[int, Any] = {}  # the `submitit.Job` of each running task, by job index
    try:
        while pending or handles:
            while pending and len(handles) < max_running:
                task = pending.popleft()
                handles[task.job_index] = executor.submit(run_task, task, thread_count)
            time.sleep(_POLL_INTERVAL_SECONDS)
            for job_index in [index for index, handle in handles.items() if handle.done()]:
                yield TaskOutcome(job_index, get_submitit_error(handles.pop(job_index)))
    finally:
        for handle in handles.values():
            handle.cancel(check=False)
