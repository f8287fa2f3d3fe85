"""The page of a sweep: a table of its jobs, figures that compare them, and a section per job."""

import shlex
from typing import Any

from fluxid_cli.report import text_summary
from fluxid_cli.report.pages import result_page
from fluxid_cli.report.pages.blocks import (
    Block,
    Cell,
    Code,
    KeyValueTable,
    Section,
    Table,
    Text,
    VerdictBox,
)
from fluxid_cli.report.pages.effective_settings import format_settings, get_effective_settings
from fluxid_cli.report.panel_images import PanelImages
from fluxid_cli.results.comparisons import FluxFamily
from fluxid_cli.results.hdf5 import load_result
from fluxid_cli.results.result import Result
from fluxid_cli.results.sweep_directory import FinishedJobs, JobRecord, Sweep

# Either limit keeps the page at about 10 MB.
_MAX_JOBS_WITH_ALL_PLOTS = 24
_MAX_JOBS_WITH_MAIN_PLOT = 200


def build_sections(
    sweep: Sweep, jobs: FinishedJobs, families: dict[str, FluxFamily]
) -> list[Section]:
    """Return all sections of the page.

    Args:
        sweep: All planned jobs, finished or not.
        jobs: The finished jobs, with the groups of their results that the figures need.
        families: The families of fluxes over χ, by the other swept settings.
    """
    results = {row.index: result for row, result in jobs}
    settings = {job: get_effective_settings(result) for job, result in results.items()}
    common_settings = _find_common_settings(list(settings.values()))
    sections = [
        Section("", [VerdictBox(*sweep.verdict, [])]),
        Section("Jobs", [_build_job_table(sweep)], "jobs"),
        Section("Comparison of jobs", _build_comparison_images(sweep, jobs, families)),
    ]
    for row in sweep.records:
        if row.index in results:
            job_settings = {
                key: value
                for key, value in settings[row.index].items()
                if key not in common_settings
            }
            blocks = _build_job_blocks(results[row.index], job_settings, len(sweep.records))
        else:
            blocks = [VerdictBox("unreliable", row.failure_message, [])]
        sections.append(Section(_format_job_title(row), blocks, f"job-{row.index}"))
    if common_settings:
        sections.append(Section("Common settings", [Code(format_settings(common_settings))]))
    return sections


def _find_common_settings(all_settings: list[dict[str, Any]]) -> dict[str, Any]:
    if not all_settings:
        return {}
    return {
        key: value
        for key, value in all_settings[0].items()
        if all(settings.get(key) == value for settings in all_settings)
    }


def _build_comparison_images(
    sweep: Sweep, jobs: FinishedJobs, families: dict[str, FluxFamily]
) -> list[Block]:
    from fluxid_cli.report.figures.canvas import use_figure_style  # loads Matplotlib
    from fluxid_cli.report.figures.sweep_figures import draw_sweep_figures

    with use_figure_style():
        figures = draw_sweep_figures(sweep.swept_keys, jobs, families)
        return [PanelImages.from_png("", figure.render()) for figure in figures]


def _build_job_table(sweep: Sweep) -> Table:
    columns = text_summary.get_sweep_columns(sweep)
    rows = [
        [
            Cell(str(row.index), row.index, f"#job-{row.index}"),
            *map(Cell.from_value, row.swept_values.values()),
            Cell(row.status_label),
            *(_build_metric_cell(name, row.metrics.get(name)) for name in columns),
        ]
        for row in sweep.records
    ]
    return Table(["job", *sweep.swept_keys, "status", *columns.values()], rows, is_sortable=True)


def _build_metric_cell(name: str, value: Any) -> Cell:
    return Cell.from_value(value)._replace(text=text_summary.format_metric(name, value))


def _format_job_title(row: JobRecord) -> str:
    overrides = " ".join(f"{key}={value}" for key, value in row.swept_values.items())
    return f"Job {row.index}: {overrides}" if overrides else f"Job {row.index}"


def _build_job_blocks(result: Result, settings: dict[str, Any], job_count: int) -> list[Block]:
    blocks: list[Block] = [
        result_page.build_verdict_box(result),
        KeyValueTable(text_summary.build_answer_rows(result)),
    ]
    if result.metrics.comparison:
        blocks.append(Table.from_text(*text_summary.build_ranking_table(result)))
    blocks += _build_job_images(result, job_count)
    if settings:
        blocks.append(Code(format_settings(settings)))
    if job_count > _MAX_JOBS_WITH_ALL_PLOTS:
        command = shlex.join(["fluxid", "report", str(result.folder)])
        blocks += [Text("For this job's full report:"), Code(command)]
    return blocks


def _build_job_images(partial_result: Result, job_count: int) -> list[PanelImages]:
    """Return a job's stored plots, or its main figure if it stores none, as the limits allow."""
    from fluxid_cli.report.figures import result_figures  # loads Matplotlib

    has_stored_plots = partial_result.config["plots"]
    if job_count > (_MAX_JOBS_WITH_MAIN_PLOT if has_stored_plots else _MAX_JOBS_WITH_ALL_PLOTS):
        return []
    result = load_result(partial_result.folder, ["plots"] if has_stored_plots else None)
    plots = dict(result.plots)
    if not plots:
        plots, _ = result_figures.render_figures(result, [result_figures.draw_main_figure(result)])
    names = result_page.select_main_plots(result, plots)
    if job_count > _MAX_JOBS_WITH_ALL_PLOTS:
        return result_page.build_images(plots, names[:1])
    return result_page.build_images(plots, names + result_page.select_plots(plots, ["fit"]))
