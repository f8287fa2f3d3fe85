"""Panels that compare measured data with the model's predictions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator, NullLocator

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.formatting import format_distinct_numbers
from fluxid_cli.gridding import SampleGrid
from fluxid_cli.report.figures.canvas import (
    BLACK,
    BLUE,
    HELD_OUT_COLOR,
    RED,
    SERIES_COLORS,
    add_legend_entry,
    use_plain_ticks,
)
from fluxid_cli.report.labels import format_series_label, get_axis_label
from fluxid_cli.results.result import Result
from fluxid_cli.results.scenario_text import format_coordinate
from fluxid_cli.results.serialization import deserialize_observations

# Heuristic limits, for legibility and drawing time.
_MAX_SERIES = 6  # per panel
_MAX_DENSE_SERIES = 3  # per panel
_DENSE_POINT_COUNT = 100  # points per series, above which a series is dense
_THIN_LINE_POINT_COUNT = 200  # points per series, from which its line is drawn thinner
_MAX_POINTS = 1500  # per series
_MAX_LINEAR_PRESSURE_RATIO = 20  # maximum / 10% quantile; a wider range gets a logarithmic axis

_BAND_OPACITY = 0.18


def get_point_value_mask(result: Result) -> Mask:
    """Return which data (data,) are values of c at a position, the observation type 0."""
    return result["observed_data"]["kind"] == 0


def get_series_masks(result: Result, experiment: int = 0) -> tuple[Mask, Mask]:
    """Return masks (data,) of an experiment's sensor readings and of its other measured data."""
    data = deserialize_observations(result["observed_data"])
    is_selected = (data.experiment == experiment) & data.is_measured
    return is_selected & data.is_sensor, is_selected & ~data.is_sensor


def build_panel_drawers(result: Result, experiment: int) -> list[Callable[[Axes], None]]:
    """Return a function that draws the sensors' panel, and one for each other type of data."""
    data = deserialize_observations(result["observed_data"])
    is_sensor, is_other = get_series_masks(result, experiment)
    type_names = np.array([operator.measures for operator in data.operators])[data.operator_index]
    drawers: list[Callable[[Axes], None]] = []
    if is_sensor.any():
        drawers.append(partial(draw_sensor_series, result=result, experiment=experiment))
    for type_name in np.unique(type_names[is_other]):
        rows = np.flatnonzero(is_other & (type_names == type_name))
        drawers.append(partial(draw_other_series, result=result, rows=rows))
    return drawers


def draw_sensor_series(ax: Axes, result: Result, experiment: int = 0) -> None:
    """Draw a few time series of c, or a few profiles if there are more positions than times."""
    data = result["observed_data"]
    is_sensor, _ = get_series_masks(result, experiment)
    rows = np.flatnonzero(is_sensor)
    grid = SampleGrid.from_samples(data["t"][rows], data["where"][rows])
    is_time_series = grid.t.size >= grid.x.size
    if is_time_series:
        plot_axis, series_axis = "t", "x"
        coordinates, series_index = grid.x, grid.column
    else:
        plot_axis, series_axis = "x", "t"
        coordinates, series_index = grid.t, grid.row

    selected = _select_series(
        ax, coordinates.size, rows.size, "sensors" if is_time_series else "times"
    )
    coordinate_texts = format_distinct_numbers(*coordinates[selected])
    for color, index, text in zip(SERIES_COLORS, selected, coordinate_texts, strict=False):
        series_rows = rows[series_index == index]
        label = format_coordinate(series_axis, text, result.metrics.units)
        is_held_out = data["held_out"][series_rows].all() and not data["held_out"].all()
        if is_held_out and not is_time_series:
            label += ", held out"
        _draw_series(ax, result, series_rows, plot_axis, color, label)
    _add_marker_legend(ax, result, rows)
    if is_time_series:
        _shade_held_out_times(ax, result, rows)
    ax.set(xlabel=get_axis_label(result, plot_axis), ylabel=get_axis_label(result, "c"))


def draw_other_series(ax: Axes, result: Result, rows: Integers | None = None) -> None:
    """Draw a few time series of data other than readings of c, such as front positions.

    Args:
        rows: Indices of the data to draw. By default, all such data of the first experiment.
    """
    data = deserialize_observations(result["observed_data"])
    if rows is None:
        _, is_other = get_series_masks(result)
        rows = np.flatnonzero(is_other)
    _, first_indices, series_index = np.unique(
        data.get_series_index()[rows], return_index=True, return_inverse=True
    )
    selected = _select_series(ax, first_indices.size, rows.size, "series")
    is_single_series = first_indices.size == 1
    first_rows = rows[first_indices[selected]]
    position_texts = format_distinct_numbers(*data.coordinate[first_rows].tolist())
    for color, index, row, position in zip(
        SERIES_COLORS, selected, first_rows, position_texts, strict=False
    ):
        operator = data.operators[data.operator_index[row]]
        coordinate = float(position) if operator.has_position else data.coordinate[row]
        label = format_series_label(result, operator, coordinate)
        if is_single_series:  # the title names it, so the legend needs only the marker styles
            ax.set_title(label)
            _draw_series(ax, result, rows, "t", color, label=None, marker_color=BLACK)
        else:
            _draw_series(ax, result, rows[series_index == index], "t", color, label)
    ax.set(xlabel=get_axis_label(result, "t"), ylabel=get_axis_label(result, operator.dimension))

    low, high = np.quantile(result["predictions"]["mean"][rows], [0.1, 1])
    if operator.dimension == "pressure" and 0 < _MAX_LINEAR_PRESSURE_RATIO * low < high:
        ax.set_yscale("log")
        use_plain_ticks(ax.yaxis)
    _add_marker_legend(ax, result, rows, mean_color=color if is_single_series else BLACK)
    _shade_held_out_times(ax, result, rows)


def has_one_series_per_experiment(result: Result) -> bool:
    """Return whether a few experiments have one series each, of one type, and so fit one panel."""
    data = deserialize_observations(result["observed_data"])
    experiment_count = data.experiment.max() + 1
    return (
        1 < experiment_count <= len(SERIES_COLORS)
        and data.get_series_index().max() + 1 == experiment_count
        and not np.ptp(data.operator_index)
    )


def draw_experiment_series(ax: Axes, result: Result) -> None:
    """Draw the only series of every experiment, labelled with the experiment's name."""
    data = deserialize_observations(result["observed_data"])
    names = result.messages.experiments or []
    short_names = [name.rpartition(", ")[2] for name in names]
    if len(set(short_names)) == len(names):
        names = short_names
    for index, name in enumerate(names):
        rows = np.flatnonzero(data.experiment == index)
        # Matplotlib omits labels that start with "_" from legends, so a zero-width space leads.
        _draw_series(ax, result, rows, "t", SERIES_COLORS[index], f"\u200b{name}")
    _add_marker_legend(ax, result, np.arange(len(data)))
    quantity = data.operators[data.operator_index[0]].dimension
    ax.set(xlabel=get_axis_label(result, "t"), ylabel=get_axis_label(result, quantity))


def draw_space_time(
    ax: Axes, result: Result, experiment: int, values: Floats, **style: Any
) -> AxesImage:
    """Draw `values` (data,) as a heat map over t and x, and mark where held-out times start."""
    data = result["observed_data"]
    is_sensor, _ = get_series_masks(result, experiment)
    t = data["t"][is_sensor]
    grid = SampleGrid.from_samples(t, data["where"][is_sensor])
    cell_values = grid.compute_cell_means(values[is_sensor]).T
    t_edges, x_edges = _compute_cell_edges(grid.t), _compute_cell_edges(grid.x)
    image = ax.pcolorfast(t_edges, x_edges, cell_values, **style)
    is_held_out = data["held_out"][is_sensor]
    if is_held_out.any() and not is_held_out.all():
        ax.axvline(t[~is_held_out].max(), color=RED, ls="--", lw=1, label="start of held-out data")
    ax.set(xlabel=get_axis_label(result, "t"), ylabel=get_axis_label(result, "x"))
    return image  # type: ignore[return-value]


def draw_misfit_history(ax: Axes, result: Result) -> None:
    """Draw the misfit of the mean prediction at each iteration of the sampler."""
    ax.plot(result["iterates"]["misfit"], "o-", color=BLUE, ms=4, label="mean prediction")
    ax.axhline(1, color=BLACK, ls="--", lw=0.8, label="noise level")
    ax.set(yscale="log", xlabel="iteration", ylabel="misfit, χ² per datum", ylim=0.5)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    use_plain_ticks(ax.yaxis)
    ax.yaxis.set_minor_locator(NullLocator())


def draw_initial_state(ax: Axes, result: Result, label: str | None = None) -> None:
    """Draw the first experiment's piecewise constant initial state."""
    scenario = result["scenario_0"]
    x_min, x_max = scenario["domain"]
    edges = np.concatenate([[x_min], scenario.get("initial_edges", []), [x_max]])
    values = scenario["initial_levels"]
    ax.step(edges, np.append(values, values[-1]), where="post", color=BLACK, label=label)
    ax.set(xlabel=get_axis_label(result, "x"), ylabel=get_axis_label(result, "c"))


def _select_series(ax: Axes, series_count: int, point_count: int, noun: str) -> Integers:
    """Return evenly spaced indices of the series to draw. The title says if any are omitted."""
    is_dense = point_count / series_count > _DENSE_POINT_COUNT
    selected_count = min(series_count, _MAX_DENSE_SERIES if is_dense else _MAX_SERIES)
    if selected_count < series_count:
        ax.set_title(f"{selected_count} of {series_count:,} {noun}")
    return np.linspace(0, series_count - 1, selected_count).round().astype(int)


def _draw_series(
    ax: Axes,
    result: Result,
    rows: Integers,
    axis: str,
    color: str,
    label: str | None,
    marker_color: str | None = None,
) -> None:
    """Draw the readings, predicted mean and 90% band of `rows` against `axis`, "t" or "x"."""
    data = result["observed_data"]
    predictions = result["predictions"]
    coordinates = data["t" if axis == "t" else "where"]
    outlier_rows = rows[predictions["outlier"][rows]]
    rows = rows[np.argsort(coordinates[rows])][:: 1 + rows.size // _MAX_POINTS]

    q05, q95 = predictions["q05"][rows], predictions["q95"][rows]
    ax.fill_between(coordinates[rows], q05, q95, color=color, alpha=_BAND_OPACITY, lw=0)
    line_width = 1.2 if rows.size < _THIN_LINE_POINT_COUNT else 0.7
    ax.plot(coordinates[rows], predictions["mean"][rows], color=color, lw=line_width, label=label)
    readings = np.where(predictions["outlier"][rows], np.nan, data["value"][rows])
    marker_size = 3.5 if rows.size < _DENSE_POINT_COUNT else 1.5
    ax.plot(coordinates[rows], readings, ".", color=marker_color or color, ms=marker_size)
    if outlier_rows.size:
        # Clipped to the band's range, so that outliers do not set the axis limits.
        outliers = data["value"][outlier_rows].clip(q05.min(), q95.max())
        ax.plot(coordinates[outlier_rows], outliers, "x", color=RED, ms=4, label="outliers")


def _add_marker_legend(ax: Axes, result: Result, rows: Integers, mean_color: str = BLACK) -> None:
    """Add legend entries for the marker styles that all series share."""
    if np.isfinite(result["observed_data"]["value"][rows]).any():
        add_legend_entry(ax, "readings", ".")
    add_legend_entry(ax, "mean", "-", color=mean_color, lw=1.2)
    add_legend_entry(
        ax, "90% band", "-", color=BLUE, alpha=_BAND_OPACITY, lw=7, solid_capstyle="butt"
    )


def _shade_held_out_times(ax: Axes, result: Result, rows: Integers) -> None:
    t = result["observed_data"]["t"][rows]
    is_held_out = result["observed_data"]["held_out"][rows]
    if is_held_out.any() and not is_held_out.all():
        start = t[~is_held_out].max()
        ax.axvspan(start, t.max(), color=HELD_OUT_COLOR, lw=0, zorder=0, label="held out")
    ax.margins(x=0.01)


def _compute_cell_edges(centers: Floats) -> Floats:
    """Return the edges (n + 1,) of the cells around `centers` (n,)."""
    if centers.size == 1:
        return centers + np.array([-0.5, 0.5]) * (abs(centers[0]) or 1) / 10
    midpoints = (centers[1:] + centers[:-1]) / 2
    first_edge = 2 * centers[0] - midpoints[0]
    last_edge = 2 * centers[-1] - midpoints[-1]
    return np.concatenate([[first_edge], midpoints, [last_edge]])
