"""The figures of one result: which ones each command has, and their rendering."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fluxid_cli.application import get_result_application
from fluxid_cli.arrays import Floats
from fluxid_cli.errors import InputError
from fluxid_cli.report.figures import data_panels, flux_panels, study_figures
from fluxid_cli.report.figures.canvas import (
    NamedFigures,
    PanelFigure,
    add_colorbar,
    use_figure_style,
)
from fluxid_cli.report.labels import format_title, get_axis_label
from fluxid_cli.results.result import Result

_TERM_TITLES = {"diffusion": "Diffusion coefficient", "source": "Steady source term"}
# The histogram of c is drawn in a margin below the flux.
_HISTOGRAM_MARGIN = 0.15  # fraction of the flux axis's range; heuristic
_HISTOGRAM_HEIGHT = 0.12  # fraction of the panel's height; fits within that margin
_COLOR_LIMIT_QUANTILE = 0.99  # keeps outliers from setting a colour scale; heuristic


def render_figures(
    result: Result, figures: Iterable[tuple[str, PanelFigure]] | None = None
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Render figures to images, without changing `result`.

    Args:
        result: A complete result.
        figures: (name, figure) pairs. By default, all figures of the result's command.

    Returns:
        The PNG of each figure by name, and the copies in the format that the config key `plots`
        names (PDF or SVG), if any, by their path within the output directory.
    """
    extra_format = result.config["plots"]
    plots = {}
    files = {}
    with use_figure_style():
        for name, figure in _draw_all_figures(result) if figures is None else figures:
            plots[name] = figure.render()
            if isinstance(extra_format, str):
                files[f"plots/{name}.{extra_format}"] = figure.render(extra_format)
    return plots, files


def draw_main_figure(result: Result) -> tuple[str, PanelFigure]:
    """Draw only the first figure of `result`, and return it with its name."""
    with use_figure_style():
        return next(_draw_all_figures(result))


def draw_figure(result: Result, name: str | None) -> PanelFigure:
    """Draw the figure called `name`, or the main figure if `name` is None."""
    if result.status != "complete" or result.command not in _DRAWERS_BY_COMMAND:
        cause = "stores its figures under plots/" if result.plots else "has no plots"
        raise InputError(f"{result.folder}: a {result.status} {result.command} {cause}")
    available_names = []
    with use_figure_style():
        for figure_name, figure in _draw_all_figures(result):
            if name in (figure_name, None):
                return figure
            available_names.append(figure_name)
    raise InputError(f"plot: expected one of {', '.join(available_names)}, got {name!r}")


def _draw_all_figures(result: Result) -> NamedFigures:
    return _DRAWERS_BY_COMMAND[result.command](result)


def _draw_run_figures(result: Result) -> NamedFigures:
    application = get_result_application(result)
    yield from application.draw_figures(result)
    yield "flux", _draw_single_panel("Posterior flux", _draw_annotated_flux, result)
    for name in flux_panels.find_term_groups(result):
        if name not in application.figure_names:
            title = _TERM_TITLES.get(name, format_title(name))
            yield name, _draw_single_panel(title, flux_panels.draw_term_band, result, name)
    yield from _draw_series_figures(result, "fit", "Readings and fit")
    if "iterates" in result:
        yield "flux_iterations", _draw_iteration_figure(result)
        caption = "Misfit by sampler iteration"
        yield "misfit", _draw_single_panel(caption, data_panels.draw_misfit_history, result)


def _draw_fit_figures(result: Result) -> NamedFigures:
    yield from _draw_run_figures(result)
    yield "wave_speeds", _draw_single_panel("Wave speed", flux_panels.draw_wave_speeds, result)
    observed = result["observed_data"]["value"]
    predicted = result["predictions"]["mean"]
    fields = {"Readings": observed, "Fit": predicted, "Readings − fit": observed - predicted}
    yield from _draw_space_time_figures(result, fields)


def _draw_comparison_figures(result: Result) -> NamedFigures:
    caption = "Mean flux and posterior probability of each candidate"
    yield "comparison", _draw_single_panel(caption, flux_panels.draw_candidate_fluxes, result)
    yield from _draw_fit_figures(result)


def _draw_forecast_figures(result: Result) -> NamedFigures:
    yield from _draw_series_figures(result, "forecast", "Predicted readings")
    band = result["predictions"]
    fields = {"Forecast": band["mean"], "Width of the 90% band": band["q95"] - band["q05"]}
    yield from _draw_space_time_figures(result, fields)


def _draw_single_panel(caption: str, draw: Callable[..., None], *arguments: object) -> PanelFigure:
    figure = PanelFigure()
    draw(figure.panels[0], *arguments)
    return figure.apply_layout(caption)


def _draw_annotated_flux(ax: Axes, result: Result) -> None:
    flux_panels.draw_flux_band(ax, result)
    flux_panels.draw_measured_flows(ax, result)
    get_result_application(result).annotate_flux(ax, result)
    if data_panels.get_point_value_mask(result).any():
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom - _HISTOGRAM_MARGIN * (top - bottom), top)
        flux_panels.draw_value_histogram(ax, result, relative_height=_HISTOGRAM_HEIGHT)


def _draw_iteration_figure(result: Result) -> PanelFigure:
    """Draw the ensemble at the start, at half and three quarters of the run, and at its end."""
    last = len(result["iterates"]["alpha"]) - 1
    iterations = sorted({0, (last + 1) // 2, (3 * last + 2) // 4, last})
    figure = PanelFigure(len(iterations), plot_height=1.6)
    for ax, iteration in zip(figure.panels, iterations, strict=True):
        flux_panels.draw_ensemble(ax, result, iteration)
    return figure.apply_layout("Flux ensemble, from the prior to the final iteration")


def _iterate_experiments(result: Result, base_name: str) -> Iterator[tuple[int, str, str]]:
    """Yield each experiment's index, figure name and title prefix."""
    experiment_names = result.messages.experiments or []
    if len(experiment_names) <= 1:
        yield 0, base_name, ""
        return
    for index, experiment_name in enumerate(experiment_names):
        yield index, f"{base_name}_{index}", f"{experiment_name}: "


def _draw_series_figures(result: Result, base_name: str, caption: str) -> NamedFigures:
    if data_panels.has_one_series_per_experiment(result):
        yield base_name, _draw_single_panel(caption, data_panels.draw_experiment_series, result)
        return
    for index, name, prefix in _iterate_experiments(result, base_name):
        drawers = data_panels.build_panel_drawers(result, index)
        figure = PanelFigure(len(drawers))
        for ax, draw in zip(figure.panels, drawers, strict=True):
            draw(ax)
            ax.set_title(f"{prefix}{ax.get_title()}".removesuffix(": "))
        yield name, figure.apply_layout(prefix + caption)


def _draw_space_time_figures(result: Result, fields: dict[str, Floats]) -> NamedFigures:
    """Draw one heat map per entry of `fields`, which holds values (data,) by title.

    The last field is a difference, and has a separate colour scale. The others span `c_range`.
    """
    c_min, c_max = result["scenario_0"]["c_range"]
    *value_fields, difference = fields.values()
    for index, name, prefix in _iterate_experiments(result, "space_time"):
        is_sensor, _ = data_panels.get_series_masks(result, index)
        if not is_sensor.any():
            continue
        styles = [{"vmin": c_min, "vmax": c_max} for _ in value_fields]
        styles.append(_select_difference_style(difference[is_sensor]))
        figure = PanelFigure(len(fields), 3, plot_height=2.3)
        for ax, (title, values), style in zip(figure.panels, fields.items(), styles, strict=True):
            image = data_panels.draw_space_time(ax, result, index, values, **style)
            add_colorbar(ax, image, get_axis_label(result, "c"))
            ax.set_title(prefix + title)
        yield name, figure.apply_layout(f"{prefix}All sensors and times")


def _select_difference_style(difference: Floats) -> dict[str, Any]:
    limit = np.quantile(abs(difference), _COLOR_LIMIT_QUANTILE)
    if difference.min() < 0:
        return {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit}
    return {"cmap": "Blues", "vmax": limit}


_DRAWERS_BY_COMMAND: dict[str, Callable[[Result], NamedFigures]] = {
    "run": _draw_run_figures,
    "fit": _draw_fit_figures,
    "compare": _draw_comparison_figures,
    "predict": _draw_forecast_figures,
    "design": study_figures.draw_design_figures,
    "calibrate": study_figures.draw_calibration_figures,
}
