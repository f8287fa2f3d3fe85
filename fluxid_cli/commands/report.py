"""`fluxid report`: one HTML page for a result or a sweep."""

from pathlib import Path

from fluxid_cli.report.pages import html, result_page, sweep_page
from fluxid_cli.results.hdf5 import RESULT_FILE_NAME, load_result
from fluxid_cli.results.output_directory import write_file
from fluxid_cli.results.result import Result
from fluxid_cli.results.sweep_directory import MANIFEST_FILE_NAME, JobRecord, Sweep, load_job_result
from fluxid_cli.simulation.family import build_sweep_families


def write_report(path: Path) -> tuple[Path, list[str]]:
    """Write `report.html` into an output directory, given that directory or its `result.h5`.

    Returns:
        The path of the page, and a message for each job of a sweep that has no complete result.
    """
    directory = path.parent if path.name == RESULT_FILE_NAME else path
    if (directory / MANIFEST_FILE_NAME).exists():
        sweep = Sweep.read(directory)
        results = [(record, _load_plotted_groups(sweep, record)) for record in sweep.records]
        jobs = [(record, result) for record, result in results if result]
        subject = "sweep"
        sections = sweep_page.build_sections(sweep, jobs, build_sweep_families(jobs))
        failure_messages = [record.failure_message for record in sweep.failures]
    else:
        result = load_result(directory)
        subject = result.command
        sections = result_page.build_sections(result)
        failure_messages = []
    report_path = directory / "report.html"
    title = f"fluxid {subject}: {directory.resolve().name}"
    write_file(report_path, html.render_page(title, sections))
    return report_path, failure_messages


def _load_plotted_groups(sweep: Sweep, record: JobRecord) -> Result | None:
    """Load a job's result with only the groups that the sweep's page plots."""
    result = load_job_result(sweep, record, ("band", "truth"))
    if result and result.command == "predict":
        return load_job_result(sweep, record, ("observed_data", "predictions", "scenario_0"))
    return result
