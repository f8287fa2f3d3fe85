"""The figures of `fluxid design` and `fluxid calibrate`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from fluxid_cli.formatting import format_distinct_numbers
from fluxid_cli.report.figures.canvas import (
    BLACK,
    BLUE,
    ORANGE,
    SAMPLING_ERROR_COLOR,
    NamedFigures,
    PanelFigure,
    use_plain_ticks,
)
from fluxid_cli.report.figures.data_panels import draw_initial_state
from fluxid_cli.report.labels import get_axis_label
from fluxid_cli.results.comparisons import NOMINAL_COVERAGE, compute_pointwise_coverage
from fluxid_cli.results.result import Result
from fluxid_cli.results.scenario_text import format_coordinate
from fluxid_cli.variables import Group

# Of the largest band width. Below it the flux is fixed by a constraint, and a logarithmic axis
# would show only rounding error. Heuristic.
_MIN_RELATIVE_WIDTH = 1e-6
_RANK_BIN_COUNT = 10  # heuristic
_RANK_POSITIONS = (0.2, 0.45, 0.7, 0.95)  # fractions of the range of c; heuristic


def draw_design_figures(result: Result) -> NamedFigures:
    """Yield the figure of a proposed layout and of the band widths that it is expected to give."""
    figure = PanelFigure(3, 3)
    layout_ax, width_ax, addition_ax = figure.panels
    _draw_layout(layout_ax, result)
    _draw_expected_widths(width_ax, result)
    _draw_additional_sensors(addition_ax, result)
    for ax in (width_ax, addition_ax):
        ax.set_ylabel(f"band width of {get_axis_label(result, 'flux')}")
    yield "design", figure.apply_layout("Proposed design and expected band width")


def draw_calibration_figures(result: Result) -> NamedFigures:
    """Yield the coverage figure and the rank histograms of a calibration."""
    yield "coverage", _draw_coverage_figure(result["calibration"])
    yield "ranks", _draw_rank_figure(result)


def _draw_layout(ax: Axes, result: Result) -> None:
    draw_initial_state(ax, result, label="initial state")
    for x in result["design"]["sensors"]:
        ax.axvline(x, color=BLUE, ls=":", label="sensors")
    ax.set_title("Proposed layout")


def _draw_expected_widths(ax: Axes, result: Result) -> None:
    design = result["design"]
    is_free = design["width_before"] > _MIN_RELATIVE_WIDTH * design["width_before"].max()
    for variable, label, color in [
        ("width_before", "current", BLACK),
        ("width_present", "after a repeat", ORANGE),
        ("width_proposed", "after the proposed experiment", BLUE),
    ]:
        ax.plot(design["c"][is_free], design[variable][is_free], color=color, label=label)
    ax.set(yscale="log", xlabel=get_axis_label(result, "c"), title="Expected width of the 90% band")
    bottom, top = ax.get_ylim()
    if top < 100 * bottom:  # ticks at powers of ten alone could be fewer than two
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    use_plain_ticks(ax.yaxis)
    ax.yaxis.set_minor_formatter(NullFormatter())


def _draw_additional_sensors(ax: Axes, result: Result) -> None:
    design = result["design"]
    sensor_counts = design["sensors"].size + np.arange(design["next_sensor"].size + 1)
    widths = np.append(result.scores["width_proposed"], design["width_with_next"])
    label = f"one more sensor, labelled with its {get_axis_label(result, 'x')}"
    ax.plot(sensor_counts, widths, "o-", color=BLUE, label=label)
    # The existing sensors take part only in choosing the number of digits.
    positions = format_distinct_numbers(*design["next_sensor"], *design["sensors"], digits=3)
    for count, width, position in zip(sensor_counts[1:], widths[1:], positions, strict=False):
        ax.annotate(position, (count, width), (0, 7), textcoords="offset points", ha="center")
    ax.set(
        xlabel="sensor count", ylim=(0, 1.2 * widths.max()), title="Effect of additional sensors"
    )
    ax.margins(x=0.12)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_coverage_figure(calibration: Group) -> PanelFigure:
    figure = PanelFigure(2)
    level_ax, pointwise_ax = figure.panels
    level_ax.plot([0, 1], [0, 1], "--", color=BLACK, lw=0.8, label="calibrated")
    level_ax.errorbar(
        calibration["level"],
        calibration["coverage"],
        2 * calibration["coverage_error"],
        fmt="o",
        color=BLUE,
        ms=4,
        label="measured ± 2 standard errors",
    )
    level_ax.set(xlabel="nominal level of the band", ylabel="coverage")
    level_ax.xaxis.set_major_formatter(PercentFormatter(1, 0))

    coverage, tolerance = compute_pointwise_coverage(calibration["rank"])
    pointwise_ax.plot(calibration["c"], coverage, color=BLUE, label="measured")
    _shade_sampling_error(
        pointwise_ax, NOMINAL_COVERAGE - tolerance, NOMINAL_COVERAGE + tolerance, "90%"
    )
    pointwise_ax.set(xlabel="c", ylabel="coverage of the 90% band", ylim=(0, 1.02))
    for ax in figure.panels:
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return figure.apply_layout("Coverage of the true flux")


def _draw_rank_figure(result: Result) -> PanelFigure:
    ranks = result["calibration"]["rank"]
    c = result["calibration"]["c"]
    expected_count = len(ranks) / _RANK_BIN_COUNT
    tolerance = 2 * np.sqrt(expected_count * (1 - 1 / _RANK_BIN_COUNT))  # 2 binomial std
    figure = PanelFigure(len(_RANK_POSITIONS), plot_height=1.5)
    for ax, fraction in zip(figure.panels, _RANK_POSITIONS, strict=True):
        index = int(fraction * c.size)
        ax.hist(
            ranks[:, index], _RANK_BIN_COUNT, range=(0, 1), color=BLUE, rwidth=0.85, label="trials"
        )
        low = max(expected_count - tolerance, 0)
        _shade_sampling_error(ax, low, expected_count + tolerance, "uniform")
        title = format_coordinate("c", c[index], result.metrics.units, digits=4)
        ax.set(xlabel="rank of the true flux", ylabel="trials", title=title)
    caption = "Rank histograms: a U shape indicates too narrow a band, and a slope a bias"
    return figure.apply_layout(caption)


def _shade_sampling_error(ax: Axes, low: float, high: float, expectation: str) -> None:
    label = f"{expectation} ± sampling error"
    ax.axhspan(low, high, color=SAMPLING_ERROR_COLOR, lw=0, zorder=0, label=label)
