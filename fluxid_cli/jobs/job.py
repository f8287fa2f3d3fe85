"""One job, from its config to its output directory."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from fluxid_cli.config.commands import COMMANDS
from fluxid_cli.config.compose import ConfigTree, to_yaml
from fluxid_cli.config.settings import FitSettings, Section
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.errors import RunError, defer_stop_signals, describe_error
from fluxid_cli.jit import notify_on_compile
from fluxid_cli.pde.flux_laws import FluxLaw
from fluxid_cli.progress import ProgressCallback
from fluxid_cli.results.export import save_result
from fluxid_cli.results.outcome import conclude_result
from fluxid_cli.results.output_directory import (
    create_output_directory,
    reserve_output_directory,
    write_file,
)
from fluxid_cli.results.result import Result
from fluxid_cli.results.running_job import Job

if TYPE_CHECKING:
    import pandas as pd

    from fluxid_cli.data.inputs import Inputs


def import_command(command: str) -> ModuleType:
    """Import a command's module only when it runs."""
    return import_module(f"fluxid_cli.commands.{command}")


def execute_job(
    command: str,
    config: ConfigTree,
    directory: str,
    progress: ProgressCallback,
    discard: tuple[str, ...] = (),
    frame: "pd.DataFrame | None" = None,
    law: FluxLaw | None = None,
) -> Result:
    """Run a command, and save its result.

    Args:
        directory: The output directory, or "" for a new timestamped one.
        discard: Groups of the result that are not stored.
        frame: A table to fit that has no file.
        law: The user's own law, passed from Python.
    """
    run_command = import_command(command).run_command
    # The matrices are small. BLAS threads would compete with the solvers', and change the rounding.
    with threadpool_limits(1, "blas"), notify_on_compile(progress.announce_compilation):
        start_time = time.perf_counter()
        settings = parse_settings(config, COMMANDS[command].settings)
        inputs = read_job_inputs(settings, frame)
        if inputs:
            run_command = partial(run_command, inputs=replace(inputs, law=law))
        reserve_output = partial(_reserve_output, directory, inputs)
        job = Job(Result(command, config, Path()), progress, reserve_output)
        return run_and_save(lambda: run_command(settings, job), job, start_time, discard)


def read_job_inputs(settings: Section, frame: "pd.DataFrame | None" = None) -> "Inputs | None":
    """Read the input files, if the command has any."""
    if not isinstance(settings, FitSettings):
        return None
    from fluxid_cli.input_reader import read_inputs

    return read_inputs(settings, frame)


def run_and_save(
    compute_result: Callable[[], Result], job: Job, start_time: float, discard: tuple[str, ...] = ()
) -> Result:
    """Compute the result, draw its plots, and save it.

    After an interruption or an error in a job that has started, what was finished is saved, and
    the exception is raised again. `start_time` is on the clock of `time.perf_counter`.
    """
    try:
        job.result = compute_result()
        timings = {"compute_seconds": time.perf_counter() - start_time}
        job.result = _add_plots(job.result)
        timings["total_seconds"] = time.perf_counter() - start_time
        job.result = job.result.set_metrics(timings=timings)
    except (KeyboardInterrupt, SystemExit) as interruption:  # submitit exits to be requeued
        if job.has_started:
            job.result = replace(job.result, status="interrupted")
            interruption.add_note(f"What was finished is in {job.result.folder}")
        raise
    except Exception as error:
        if not job.has_started:
            raise
        cause = describe_error(error)
        job.result = replace(job.result, status="failed").set_messages(error=cause)
        raise RunError(f"{cause} (what was finished is in {job.result.folder})") from error
    finally:
        if job.has_started:
            with defer_stop_signals():
                job.result = conclude_result(job.result).drop_groups(discard)
                save_result(job.result)
    return job.result


def _add_plots(result: Result) -> Result:
    if not result.config["plots"] or result.plots:
        return result
    from fluxid_cli.report.figures.result_figures import render_figures  # loads Matplotlib

    plots, files = render_figures(result)
    return result.add_files(files, plots)


def _reserve_output(directory: str, inputs: "Inputs | None", result: Result) -> Result:
    """Create the directory, with a copy of the data and a config that repeats the job from it."""
    result = replace(result, folder=create_output_directory(directory))
    if not inputs:
        reserve_output_directory(result.folder, to_yaml(result.config))
        return result
    main_copy = result.folder.absolute() / next(iter(inputs.copies))
    saved_config = result.config | {"file": str(main_copy)}
    reserve_output_directory(result.folder, to_yaml(saved_config))
    for relative_path, content in inputs.copies.items():
        write_file(result.folder / relative_path, content)
    if inputs.frame is not None:
        result = replace(result, config=saved_config)
    return result.set_metrics(data_digest=inputs.digest)
