"""Figures that compare the jobs of a sweep."""

import os
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fluxid_cli.arrays import Floats
from fluxid_cli.report.figures.canvas import (
    BLACK,
    BLUE,
    ORANGE,
    SERIES_COLORS,
    PanelFigure,
    add_colorbar,
    add_legend_entry,
)
from fluxid_cli.report.figures.data_panels import get_point_value_mask
from fluxid_cli.report.figures.flux_panels import draw_line_collection
from fluxid_cli.report.labels import append_unit, get_axis_label
from fluxid_cli.report.text_summary import SCORE_STYLES
from fluxid_cli.results.comparisons import NOMINAL_COVERAGE, FluxFamily
from fluxid_cli.results.sweep_directory import FinishedJobs, JobRecord

_SCORES_BY_PRIORITY = ("error", "coverage", "held_out_rmse", "held_out_coverage", "gain", "misfit")
_LINE_STYLES: list[dict[str, Any]] = [
    {"ls": line_style, "color": color}
    for line_style, color in product(("-", "-.", ":"), SERIES_COLORS)
]

# Heuristic limits, for legibility.
_MAX_SCORES = 2  # panels per swept key
_MAX_CURVES = 200
_MAX_TRUE_FLUXES = 12  # if a sweep has more, none is drawn
_MAX_FAMILY_TRUE_FLUXES = 24  # if a family has more, they are thinned
_MAX_LABELED_CATEGORIES = 60
_CATEGORY_LINE_LENGTH = 22  # characters
_CATEGORY_LINE_HEIGHT = 0.2  # inches
_MIN_SCORE_PLOT_HEIGHT = 2.3  # inches

_JOB_OPACITY = 0.35


def draw_sweep_figures(
    keys: list[str], jobs: FinishedJobs, families: dict[str, FluxFamily]
) -> Iterator[PanelFigure]:
    """Yield the jobs' curves overlaid, their scores against each key, and each family of fluxes.

    Args:
        keys: The swept config keys.
        jobs: The finished jobs.
        families: The families of fluxes over χ, by the other swept settings.
    """
    rows = [row for row, _ in jobs]
    varying_keys = [key for key in keys if len({str(row.swept_values[key]) for row in rows}) > 1]
    keys = [key for key in varying_keys if key != "seed"] or varying_keys
    if forecasts := [(row, result) for row, result in jobs if result.command == "predict"]:
        yield _draw_forecast_figure(keys, forecasts)
    elif fits := [(row, result) for row, result in jobs if "band" in result]:
        yield _draw_flux_figure(keys, fits)
    if scores := [name for name in _SCORES_BY_PRIORITY if any(name in row.metrics for row in rows)]:
        for key in keys:
            yield _draw_score_figure(key, rows, scores[:_MAX_SCORES])
    for other_settings, family in families.items():
        caption = "Family of fluxes over χ"
        if other_settings:
            caption += f", with {other_settings}"
        yield draw_family_figure(family, caption)


def draw_family_figure(family: FluxFamily, caption: str) -> PanelFigure:
    """Draw the identified and the true fluxes for all χ, and their errors against χ."""
    figure = PanelFigure(2)
    flux_ax, error_ax = figure.panels
    identified_lines = [(family.c, flux) for flux in family.identified]
    stride = 1 + family.chi.size // _MAX_FAMILY_TRUE_FLUXES
    true_lines = [(family.c, flux) for flux in family.truth[::stride]]
    collection = draw_line_collection(flux_ax, identified_lines, array=family.chi, linewidths=1.6)
    draw_line_collection(flux_ax, true_lines, colors=BLACK, linestyles="--", label="truth")
    add_colorbar(flux_ax, collection, "χ of the identified flux")
    flux_ax.set(xlabel="c", ylabel="f(c; χ)")

    for errors, color, label in [
        (family.fitted_errors, BLUE, "median, fitted at this χ"),
        (family.left_out_errors, ORANGE, "median, predicted from the neighbouring χ"),
    ]:
        errors_by_chi = dict(zip(family.chi.tolist(), errors, strict=True))
        _draw_strip_plot(error_ax, errors_by_chi, color, "median", label)
    add_legend_entry(error_ax, "one seed", ".", alpha=_JOB_OPACITY)
    error_ax.set(xlabel="χ", ylabel="flux error", ylim=0)
    error_ax.yaxis.set_major_formatter(PercentFormatter(1))
    return figure.apply_layout(caption)


def _draw_flux_figure(keys: list[str], jobs: FinishedJobs) -> PanelFigure:
    results = [result for _, result in jobs]
    figure = PanelFigure(plot_height=3)
    ax = figure.panels[0]
    lines = [(result["band"]["c"], result["band"]["mean"]) for result in results]
    caption_suffix = _overlay_job_lines(ax, keys, [row for row, _ in jobs], lines)
    truths = (result["truth"] for result in results if "truth" in result)
    distinct_truths = {truth["flux"].tobytes(): truth for truth in truths}
    if len(distinct_truths) <= _MAX_TRUE_FLUXES:
        for truth in distinct_truths.values():
            ax.plot(truth["c"], truth["flux"], "--", color=BLACK, lw=0.8, label="truth")
    ax.set(xlabel=get_axis_label(results[0], "c"), ylabel=get_axis_label(results[0], "flux"))
    return figure.apply_layout(f"Posterior mean fluxes{caption_suffix}")


def _draw_forecast_figure(keys: list[str], jobs: FinishedJobs) -> PanelFigure:
    profiles = []
    time_series = []
    for _, result in jobs:
        is_point_value = get_point_value_mask(result)
        t = result["observed_data"]["t"][is_point_value]
        x = result["observed_data"]["where"][is_point_value]
        c = result["predictions"]["mean"][is_point_value]
        positions = np.unique(x)
        is_middle = x == positions[positions.size // 2]
        is_final = t == t.max()
        profiles.append((x[is_final], c[is_final]))
        time_series.append((t[is_middle], c[is_middle]))

    figure = PanelFigure(2)
    _, first_result = jobs[0]
    panels = [(profiles, "x", "At the final time"), (time_series, "t", "At the middle sensor")]
    for ax, (lines, axis, title) in zip(figure.panels, panels, strict=True):
        caption_suffix = _overlay_job_lines(ax, keys, [row for row, _ in jobs], lines)
        ax.set_title(title)
        ax.set(xlabel=get_axis_label(first_result, axis), ylabel=get_axis_label(first_result, "c"))
    return figure.apply_layout(f"Mean forecasts{caption_suffix}")


def _overlay_job_lines(
    ax: Axes, keys: list[str], rows: list[JobRecord], lines: list[tuple[Floats, Floats]]
) -> str:
    """Draw one line per job, with a legend if there are few and a colour bar otherwise.

    Returns:
        A suffix for the caption, which is empty unless the jobs were thinned.
    """
    stride = 1 + (len(rows) - 1) // _MAX_CURVES
    rows = rows[::stride]
    lines = lines[::stride]
    value_texts = {
        key: _format_swept_values([row.swept_values[key] for row in rows]) for key in keys
    }
    labels = [
        " ".join(f"{key}={value_texts[key][index]}" for key in keys) for index in range(len(rows))
    ]
    has_numeric_scale = len(keys) == 1 and all(
        _is_number(row.swept_values[keys[0]]) for row in rows
    )
    max_legend_entries = len(SERIES_COLORS) if has_numeric_scale else len(_LINE_STYLES)
    if len(set(labels)) <= max_legend_entries:
        styles = dict(zip(dict.fromkeys(labels), _LINE_STYLES, strict=False))
        for label, line in zip(labels, lines, strict=True):
            ax.plot(*line, lw=1, label=label, **styles[label])
    else:
        color_values = [
            row.swept_values[keys[0]] if has_numeric_scale else row.index for row in rows
        ]
        collection = draw_line_collection(ax, lines, array=color_values, linewidths=0.9)
        add_colorbar(ax, collection, keys[0] if has_numeric_scale else "job")
    return f", for one job in {stride}" if stride > 1 else ""


def _draw_score_figure(key: str, rows: list[JobRecord], scores: list[str]) -> PanelFigure:
    """Draw each score against `key`, which is on the x axis if numeric and else on the y axis."""
    values = list(dict.fromkeys(_get_swept_value(row, key) for row in rows))
    is_numeric = all(map(_is_number, values))
    category_labels = [
        textwrap.fill(text, _CATEGORY_LINE_LENGTH)
        for text in _format_swept_values(values)[:_MAX_LABELED_CATEGORIES]
    ]
    plot_height = _MIN_SCORE_PLOT_HEIGHT
    if not is_numeric:
        lines_per_label = max(label.count("\n") + 1 for label in category_labels)
        line_count = len(category_labels) * lines_per_label
        plot_height = max(plot_height, line_count * _CATEGORY_LINE_HEIGHT)

    units = {name: unit for row in rows for name, unit in row.units.items()}
    figure = PanelFigure(len(scores), plot_height=plot_height)
    for ax, score in zip(figure.panels, scores, strict=True):
        samples = defaultdict(list)
        for row in rows:
            if row.metrics.get(score) is not None:
                value = _get_swept_value(row, key)
                samples[value if is_numeric else values.index(value)].append(row.metrics[score])
        _draw_score_panel(ax, score, units.get(score, ""), samples, is_vertical=is_numeric)
        key_axis = ax.xaxis if is_numeric else ax.yaxis
        key_axis.set_label_text(key)
        if all(isinstance(value, int) for value in values):
            key_axis.set_major_locator(MaxNLocator(5, integer=True))
        if not is_numeric:
            ax.set_ylim(len(values) - 0.5, -0.5)
            if len(values) <= _MAX_LABELED_CATEGORIES:
                ax.set_yticks(range(len(values)), category_labels)
    return figure.apply_layout(f"Scores against {key}")


def _draw_score_panel(
    ax: Axes, score: str, unit: str, samples: dict[float, list[float]], is_vertical: bool
) -> None:
    """Draw one score's `samples`, and set up its axis: the y axis if `is_vertical`, else x."""
    is_coverage = "coverage" in score
    statistic = "mean" if is_coverage else "median"
    add_legend_entry(ax, "one job", ".", color=BLUE, alpha=_JOB_OPACITY)
    _draw_strip_plot(ax, samples, BLUE, statistic, statistic, is_vertical)

    score_axis = ax.yaxis if is_vertical else ax.xaxis
    score_axis.set_label_text(append_unit(SCORE_STYLES[score].title, unit))
    if SCORE_STYLES[score].is_percentage:
        score_axis.set_major_formatter(PercentFormatter(1))
    if is_coverage:
        draw_line = ax.axhline if is_vertical else ax.axvline
        draw_line(NOMINAL_COVERAGE, color=BLACK, ls="--", lw=0.8, label="90%")
    max_score = 1 if is_coverage else np.nanmax(np.concatenate([[0], *samples.values()]))
    set_limits = ax.set_ylim if is_vertical else ax.set_xlim
    set_limits(0, 1.06 * max_score if 0 < max_score < np.inf else 1)


def _draw_strip_plot(
    ax: Axes,
    samples: dict[float, Any],
    color: str,
    statistic: str,
    label: str,
    is_vertical: bool = True,
) -> None:
    """Draw the `samples` at each position as dots, and their `statistic`, "mean" or "median"."""
    positions = sorted(samples)
    groups = [samples[position] for position in positions]
    dot_positions = np.repeat(positions, [len(group) for group in groups])
    dot_values = np.concatenate([[], *groups])
    centers = [np.mean(group) if statistic == "mean" else np.median(group) for group in groups]
    if is_vertical:
        ax.plot(dot_positions, dot_values, ".", color=color, alpha=_JOB_OPACITY)
        ax.plot(positions, centers, "o-", color=color, ms=4, label=label)
    else:
        ax.plot(dot_values, dot_positions, ".", color=color, alpha=_JOB_OPACITY)
        ax.plot(centers, positions, "D", color=color, ms=4, label=label)


def _get_swept_value(row: JobRecord, key: str) -> Any:
    """Return the job's value of `key` in a hashable form: a number or a string."""
    value = row.swept_values[key]
    return value if _is_number(value) else str(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _format_swept_values(values: list[Any]) -> list[str]:
    """Convert `values` to text, without the leading directories that all of them have in common."""
    texts = list(map(str, values))
    common_prefix = os.path.commonprefix(texts)  # noqa: RUF071 (cut at a separator below)
    return [text[common_prefix.rfind(os.sep) + 1 :] for text in texts]
