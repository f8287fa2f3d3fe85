"""Panels that show the flux, or another term of the conservation law."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from fluxid_cli.arrays import Floats
from fluxid_cli.model.observations import FlowRate
from fluxid_cli.report.figures.canvas import (
    BLACK,
    BLUE,
    GREEN,
    ORANGE,
    SERIES_COLORS,
    UNIDENTIFIED_COLOR,
    add_legend_entry,
)
from fluxid_cli.report.labels import get_axis_label, get_unidentified_label
from fluxid_cli.results.result import Result
from fluxid_cli.results.serialization import deserialize_observations
from fluxid_cli.variables import Group

# Heuristic limits, for legibility and drawing time.
_MAX_MEMBERS = 100  # a larger ensemble is thinned to about this many curves
_MAX_OPAQUE_MEMBERS = 9  # more curves are drawn translucent
_MAX_FLOW_POINTS = 3000
_HISTOGRAM_BIN_COUNT = 40

_BAND_VARIABLES = {"mean", "q05", "q95"}


def draw_flux_band(ax: Axes, result: Result) -> None:
    """Draw the posterior mean and 90% band of f(c), and the true flux if it is known."""
    band = result["band"]
    _draw_band(ax, band["c"], band)
    shade_unidentified_intervals(ax, result)
    _draw_truth(ax, result, "flux")
    _label_axes(ax, result, "c", "flux")


def draw_wave_speeds(ax: Axes, result: Result) -> None:
    """Draw the posterior mean and 90% band of f′(c)."""
    band = result["band"]
    _draw_band(ax, band["c"], band, prefix="speed_")
    shade_unidentified_intervals(ax, result)
    ax.axhline(0, color=BLACK, lw=0.5)
    _label_axes(ax, result, "c", "speed")


def find_term_groups(result: Result) -> list[str]:
    """Return the names of the groups that hold a band over c or x, other than the flux's.

    Such a group has `mean`, `q05` and `q95`, and the coordinate `c` or `place`.
    """
    return sorted(
        name
        for name, group in result.groups.items()
        if name != "band" and group.keys() >= _BAND_VARIABLES and ("c" in group or "place" in group)
    )


def draw_term_band(ax: Axes, result: Result, name: str) -> None:
    """Draw the posterior mean and 90% band in the group `name`, over c or over x."""
    group = result[name]
    if "c" in group:
        _draw_band(ax, group["c"], group)
        _draw_truth(ax, result, name)
        _label_axes(ax, result, "c", name)
    else:
        _draw_band(ax, group["place"], group)
        _label_axes(ax, result, "x", name)
    ax.axhline(0, color=BLACK, lw=0.5)


def shade_unidentified_intervals(ax: Axes, result: Result) -> None:
    """Shade the intervals of c in which the data do not identify the flux."""
    label = get_unidentified_label(result)
    for start, end in result.metrics.prior_only or []:
        ax.axvspan(start, end, color=UNIDENTIFIED_COLOR, lw=0, zorder=0, label=label)


def draw_measured_flows(ax: Axes, result: Result) -> None:
    """Plot each measured flow against the c that was measured at the same position and time."""
    data = deserialize_observations(result["observed_data"])
    is_flow_operator = np.array([operator == FlowRate() for operator in data.operators])
    rows = np.flatnonzero(is_flow_operator[data.operator_index])
    rows = rows[:: 1 + rows.size // _MAX_FLOW_POINTS]
    c, flows = data.colocated_c[rows], data.value[rows]
    if np.isfinite(c).any():
        ax.plot(c, flows, ".", color=GREEN, ms=1.5, alpha=0.4, zorder=1, label="measured flows")


def draw_candidate_fluxes(ax: Axes, result: Result) -> None:
    """Draw the mean flux of each candidate of a comparison, labelled with its probability."""
    curves = result["comparison"]
    candidates = result.metrics.comparison or []
    draw_measured_flows(ax, result)
    for candidate, mean, color in zip(candidates, curves["mean"], cycle(SERIES_COLORS)):
        style: dict[str, Any] = {"color": color}
        if candidate["law"] == "free":
            style = {"color": BLACK, "ls": "--"}
        label = f"{candidate['law']} ({candidate['probability']:.0%})"
        ax.plot(curves["c"], mean, label=label, **style)
    ax.set_xlim(curves["c"][0], curves["c"][-1])
    _label_axes(ax, result, "c", "flux")


def draw_ensemble(ax: Axes, result: Result, iteration: int) -> None:
    """Draw the members' fluxes at one `iteration` of the sampler: 0 is the prior, -1 the last."""
    iterates = result["iterates"]
    c_min, c_max = result["scenario_0"]["c_range"]
    nodes = iterates["node"]
    fluxes = iterates["flux"][iteration]
    fluxes = fluxes[:: max(1, len(fluxes) // _MAX_MEMBERS)]
    interior = np.flatnonzero((nodes > c_min) & (nodes < c_max))
    visible = slice(interior[0] - 1, interior[-1] + 2)
    opacity = 0.25 if len(fluxes) > _MAX_OPAQUE_MEMBERS else 1
    add_legend_entry(ax, "members", "-", color=BLUE, lw=0.7)
    lines = [(nodes[visible], flux[visible]) for flux in fluxes]
    draw_line_collection(ax, lines, colors=BLUE, alpha=opacity)
    _draw_truth(ax, result, "flux")
    index = iteration % len(iterates["alpha"])
    ax.set(xlim=(c_min, c_max), title=f"iteration {index}" if index else "prior")
    _label_axes(ax, result, "c", "flux")


def draw_line_collection(
    ax: Axes, lines: Iterable[tuple[Floats, Floats]], **style: Any
) -> LineCollection:
    """Draw many (x, y) `lines` as one artist, which is faster than one call of `plot` each."""
    style.setdefault("linewidths", 0.5)
    collection = LineCollection([np.column_stack(line) for line in lines], **style)
    ax.add_collection(collection)
    ax.autoscale_view()
    return collection


def draw_value_histogram(ax: Axes, result: Result, relative_height: float | None = None) -> None:
    """Draw a histogram of the training readings of c.

    Args:
        relative_height: To add the histogram to another plot over c, the fraction of the panel's
            height that it fills from the bottom. By default it is the panel's only content.
    """
    data = deserialize_observations(result["observed_data"])
    c_min, c_max = result["scenario_0"]["c_range"]
    values = data.value[data.is_sensor & ~data.held_out]
    if not values.size:
        return
    counts, edges = np.histogram(values.clip(c_min, c_max), _HISTOGRAM_BIN_COUNT, (c_min, c_max))
    heights = np.append(counts, 0)
    style: dict[str, Any] = {"step": "post", "color": ORANGE, "lw": 0, "label": "histogram of c"}
    if relative_height is None:
        ax.fill_between(edges, heights, **style)
        ax.set(xlim=(c_min, c_max), ylim=0, xlabel=get_axis_label(result, "c"), ylabel="readings")
    else:
        scale = relative_height / max(counts.max(), 1)
        ax.fill_between(edges, scale * heights, transform=ax.get_xaxis_transform(), **style)


def _draw_band(ax: Axes, coordinate: Floats, group: Group, prefix: str = "") -> None:
    mean, q05, q95 = (group[prefix + name] for name in ("mean", "q05", "q95"))
    ax.plot(coordinate, mean, color=BLUE, label="posterior mean")
    ax.fill_between(coordinate, q05, q95, color=BLUE, alpha=0.3, lw=0, label="90% band")
    ax.set_xlim(coordinate[0], coordinate[-1])


def _draw_truth(ax: Axes, result: Result, name: str) -> None:
    truth = result.groups.get("truth")
    if truth and name in truth:
        ax.plot(truth["c"], truth[name], "--", color=BLACK, label="truth")


def _label_axes(ax: Axes, result: Result, x_quantity: str, y_quantity: str) -> None:
    ax.set(xlabel=get_axis_label(result, x_quantity), ylabel=get_axis_label(result, y_quantity))
