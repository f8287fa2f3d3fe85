"""The page of one result: verdict, estimates, goodness of fit, diagnostics and settings."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from fluxid_cli.application import get_result_application
from fluxid_cli.formatting import format_distinct_numbers, format_interval_numbers, format_number
from fluxid_cli.report import text_summary
from fluxid_cli.report.labels import (
    ENSEMBLE_TITLES,
    format_series_label,
    format_title,
    get_axis_label,
)
from fluxid_cli.report.pages import flux_table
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
from fluxid_cli.results.result import Result
from fluxid_cli.results.scenario_text import LabeledRows, format_coordinate
from fluxid_cli.results.serialization import deserialize_observations

Plots = Mapping[str, bytes]  # PNG images by name

# Plots by section, in their order. Every other plot belongs to the main section.
_FIT_PLOTS = ("fit", "space_time")
_DIAGNOSTIC_PLOTS = ("flux_iterations", "misfit", "ranks")

_MAX_FORECAST_ROWS = 40  # positions are thinned to about this many; heuristic
_FORECAST_TIME_FRACTIONS = np.array([0.25, 0.5, 1])  # of the output times: one column each
_NON_PERCENT_COLUMNS = ("misfit", "effective_sample_size")  # in the tables of `fluxid paper`


def build_sections(result: Result) -> list[Section]:
    """Return all sections of the page. The figures are rendered if the result stores none."""
    plots = dict(result.plots)
    if not plots and result.status == "complete" and result.command != "paper":
        from fluxid_cli.report.figures.result_figures import render_figures  # loads Matplotlib

        plots, _ = render_figures(result)

    *leading_sections, main_section = build_summary_sections(result)
    fit_blocks = _build_row_blocks(text_summary.build_score_rows(result))
    fit_blocks += build_images(plots, select_plots(plots, _FIT_PLOTS))
    diagnostic_blocks = _build_row_blocks(text_summary.build_sampler_rows(result))
    diagnostic_blocks += build_images(plots, select_plots(plots, _DIAGNOSTIC_PLOTS))
    input_log = result.messages.parse_log
    return [
        *leading_sections,
        _add_main_plots(main_section, result, plots),
        *_build_paper_sections(result),
        Section("Goodness of fit" if "posterior" in result else "Details", fit_blocks),
        Section("Input data", [Code("\n".join(input_log))] if input_log else []),
        Section("Diagnostics", diagnostic_blocks),
        Section("Effective settings", [Code(format_settings(get_effective_settings(result)))]),
    ]


def build_summary_sections(result: Result) -> list[Section]:
    """Return the verdict and the command's main output, without plots."""
    sections = [Section("", [build_verdict_box(result)])]
    if result.status == "complete":
        sections += _SECTION_BUILDERS[result.command](result)
    return sections


def build_verdict_box(result: Result) -> VerdictBox:
    """Return the verdict, with the warnings, outcome and notes that its text does not give."""
    trust, text = result.verdict
    details = [*result.further_warnings]
    if result.messages.outcome and trust != "sound":
        details.append(result.messages.outcome)
    return VerdictBox(trust, text, [*details, *result.messages.notes])


def select_plots(plots: Plots, base_names: Collection[str]) -> list[str]:
    """Return the names in `plots` that have one of `base_names`, in that order.

    A plot's base name lacks its experiment's index: that of `fit_2` is `fit`.
    """
    names = sorted(plots, key=_get_numeric_sort_key)
    return [name for base in base_names for name in names if _get_base_name(name) == base]


def select_main_plots(result: Result, plots: Plots) -> list[str]:
    """Return the names of the main section's plots, in their order on the page."""
    application_names = get_result_application(result).figure_names
    leading_names = ("comparison", "flux", *application_names, "wave_speeds")
    assigned_names = {*leading_names, *_FIT_PLOTS, *_DIAGNOSTIC_PLOTS}
    other_names = [name for name in plots if _get_base_name(name) not in assigned_names]
    return select_plots(plots, leading_names) + sorted(other_names, key=_get_numeric_sort_key)


def build_images(plots: Plots, names: list[str]) -> list[PanelImages]:
    return [PanelImages.from_png(name, plots[name]) for name in names]


def _get_base_name(plot_name: str) -> str:
    return re.sub(r"_\d+$", "", plot_name)


def _get_numeric_sort_key(plot_name: str) -> tuple[float, str]:
    """Sort by the number in the name, so that 2 precedes 10. Names without one come last."""
    digits = re.sub(r"\D", "", plot_name)
    return int(digits) if digits else math.inf, plot_name


def _build_row_blocks(rows: LabeledRows) -> list[Block]:
    return [KeyValueTable(rows)] if rows else []


def _add_main_plots(section: Section, result: Result, plots: Plots) -> Section:
    blocks = list(section.blocks)
    images = build_images(plots, select_main_plots(result, plots))
    if blocks and isinstance(blocks[-1], Table):
        if images:
            blocks.insert(-1, images.pop(0))  # the style sheet puts the table beside it
        if "posterior" in result:
            blocks.append(flux_table.build_flux_lookup(result))
    return section._replace(blocks=[*blocks, *images])


def _build_fit_sections(result: Result) -> list[Section]:
    sections = []
    if result.metrics.comparison:
        ranking = Table.from_text(*text_summary.build_ranking_table(result))
        sections.append(Section("Candidate laws", [ranking]))
    estimates = _build_row_blocks(text_summary.build_answer_rows(result))
    sections.append(Section("Parameters and quantities", estimates))
    for title, table in get_result_application(result).build_tables(result).items():
        sections.append(Section(title, [table]))
    explanation = map(Text, flux_table.explain_flux(result))
    sections.append(Section("Flux", [*explanation, flux_table.build_flux_table(result)]))
    return sections


def _build_forecast_sections(result: Result) -> list[Section]:
    explanation = Text(
        "The mean and the 90% band, which includes model uncertainty and sensor noise. "
        "predictions.csv lists all positions and times."
    )
    return [
        Section("Scenario", _build_row_blocks(text_summary.build_answer_rows(result))),
        Section("Forecast", [explanation, _build_forecast_table(result)]),
    ]


def _build_forecast_table(result: Result) -> Table:
    """Tabulate the forecast, with one row per series and one column for each of a few times."""
    data = deserialize_observations(result["observed_data"])
    band = result["predictions"]
    all_times = np.unique(data.t)
    time_indices = np.ceil(_FORECAST_TIME_FRACTIONS * all_times.size).astype(int) - 1
    times = np.unique(all_times[time_indices])
    is_selected_time = np.isin(data.t, times)
    series_index = data.get_series_index()
    stride = 1 + series_index.max() // _MAX_FORECAST_ROWS

    table_rows = []
    for index in range(series_index.max() + 1):
        data_rows = np.flatnonzero((series_index == index) & is_selected_time)
        operator = data.operators[data.operator_index[data_rows[0]]]
        if operator.has_position and index % stride:
            continue
        series_label = format_series_label(result, operator, data.coordinate[data_rows[0]])
        cells = [f"{get_axis_label(result, operator.dimension)}, {series_label}"]
        for row in data_rows:
            mean, q05, q95 = format_interval_numbers(
                band["mean"][row], band["q05"][row], band["q95"][row]
            )
            cells.append(f"{mean} ({q05} to {q95})")
        table_rows.append(cells)
    time_texts = format_distinct_numbers(*times)
    header = [format_coordinate("t", text, result.metrics.units) for text in time_texts]
    return Table.from_text(["", *header], table_rows)


def _build_design_sections(result: Result) -> list[Section]:
    blocks = _build_row_blocks(text_summary.build_answer_rows(result))
    if command := text_summary.format_rehearsal_command(result):
        blocks += [Text("To simulate this experiment first:"), Code(command)]
    if case_entry := result.messages.case_entry:
        instruction = (
            "Save the readings as designed.csv, and add this entry under experiments: in the case "
            "file to fit."
        )
        blocks += [Text(instruction), Code(case_entry)]
    return [Section("Proposed experiment", blocks)]


def _build_study_sections(result: Result) -> list[Section]:
    return [Section("Figures", [])]


def _build_paper_sections(result: Result) -> list[Section]:
    """Return a section for each table of `fluxid paper`, with the paper's experiment titles."""
    titles = result.config.get("titles", {}) | ENSEMBLE_TITLES

    def build_cell(column: str, value: Any) -> Cell:
        if not isinstance(value, float) or column == "chi":
            return Cell.from_value(titles.get(value, value))
        if math.isnan(value):
            return Cell("")
        text = format_number(value) if column in _NON_PERCENT_COLUMNS else f"{value:.1%}"
        return Cell(text, value)

    sections = []
    for name, rows in (result.metrics.tables or {}).items():
        header = [column.replace("_", " ") for column in rows[0]]
        cells = [[build_cell(column, value) for column, value in row.items()] for row in rows]
        sections.append(Section(format_title(name), [Table(header, cells, is_sortable=True)]))
    return sections


_SECTION_BUILDERS: dict[str, Callable[[Result], list[Section]]] = {
    "run": _build_fit_sections,
    "fit": _build_fit_sections,
    "compare": _build_fit_sections,
    "predict": _build_forecast_sections,
    "design": _build_design_sections,
    "calibrate": _build_study_sections,
    "paper": _build_study_sections,
}
