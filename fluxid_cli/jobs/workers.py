"""Runs tasks in a pool of local worker processes, replacing any worker that dies."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from fluxid_cli.errors import handle_stop_signals
from fluxid_cli.jobs.task import Task, TaskOutcome, get_core_count, run_task


def run_in_workers(tasks: list[Task], max_workers: int) -> Generator[TaskOutcome, None, None]:
    """Yield each task's outcome as it ends. Closing the generator stops the workers."""
    worker_count = min(max_workers, len(tasks))
    thread_count = max(1, get_core_count() // max(worker_count, 1))
    pending = deque(tasks)
    # Both are keyed by the parent's end of a worker's pipe.
    workers: dict[Any, BaseProcess] = {}
    running: dict[Any, Task] = {}
    try:
        while pending or running:
            while len(workers) < min(worker_count, len(pending) + len(running)):
                connection, process = _start_worker(thread_count)
                workers[connection] = process
            idle_connections = [connection for connection in workers if connection not in running]
            for connection in idle_connections[: len(pending)]:
                running[connection] = pending.popleft()
                with suppress(OSError):  # a dead worker is detected by `recv` below
                    connection.send(running[connection])
            ready_connections: list[Any] = wait(list(running))
            for connection in ready_connections:
                try:
                    error = connection.recv()
                except (EOFError, OSError):
                    error = _describe_exit(workers.pop(connection))
                yield TaskOutcome(running.pop(connection).job_index, error)
    finally:
        for connection, process in workers.items():
            if connection in running:
                process.terminate()  # on SIGTERM, the job saves its partial result
            connection.close()
        for process in workers.values():
            process.join()


def _start_worker(thread_count: int) -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("spawn")
    parent_connection, child_connection = context.Pipe()
    process = context.Process(target=_serve_tasks, args=(child_connection, thread_count))
    process.start()
    child_connection.close()
    return parent_connection, process


def _serve_tasks(connection: Connection, thread_count: int) -> None:
    """Run a worker's main loop: receive a task, run it, and send back its error or None."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, OSError):  # the parent has closed the pipe, or died
        while True:
            task = connection.recv()
            with suppress(KeyboardInterrupt), handle_stop_signals(signal.default_int_handler):
                connection.send(run_task(task, thread_count))


def _describe_exit(process: BaseProcess) -> str:
    process.join()
    exit_code = process.exitcode or 0
    if exit_code < 0:
        return f"killed by {signal.Signals(-exit_code).name}"
    return f"exited with status {exit_code}"
