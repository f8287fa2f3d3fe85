"""The two interfaces that a command's module can implement.

A single job has `run_command(settings, job)`, with `inputs` as a third argument if it reads files.
It rejects invalid input, calls `job.start()`, and returns its result. A command that consists of
many runs has `plan_batch(composer, choices)`, which returns a `Batch`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fluxid_cli.config.compose import ComposedConfig, ConfigTree
from fluxid_cli.errors import InputError
from fluxid_cli.results.result import Result
from fluxid_cli.results.sweep_directory import Sweep


class PlannedJob(NamedTuple):
    """One job of a sweep."""

    swept_values: dict[str, Any]  # by config key
    config: ConfigTree | InputError  # the error, if the config could not be composed
    discarded_groups: tuple[str, ...] = ()  # groups of the result that are not stored
    subdirectory: str = ""  # if empty, the subdirectory is named after the job's index


class Batch(NamedTuple):
    """The runs of a command, and the function that completes its result from theirs."""

    composed: ComposedConfig
    runs: list[PlannedJob]
    complete_result: Callable[[Sweep, Result], Result]
