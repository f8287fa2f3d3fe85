"""Figures of a core flood: relative permeabilities and capillary pressure."""

from fluxid_cli.report.figures import flux_panels
from fluxid_cli.report.figures.canvas import BLUE, GREEN, PanelFigure, use_plain_ticks
from fluxid_cli.report.labels import get_axis_label
from fluxid_cli.results.result import Result

_FLUID_COLORS = {"injected": BLUE, "displaced": GREEN}
_LOG_AXIS_LIMITS = (1e-4, 1.5)  # relative permeability; heuristic


def draw_relative_permeabilities(result: Result) -> PanelFigure:
    """Draw both fluids' curves with their 90% bands, on a linear and on a logarithmic axis."""
    figure = PanelFigure(2, plot_height=3)
    curves = result["relperm"]
    c = curves["c"]
    for ax in figure.panels:
        for fluid, color in _FLUID_COLORS.items():
            ax.plot(c, curves[fluid], color=color, label=f"{fluid} fluid")
            q05, q95 = curves[f"{fluid}_q05"], curves[f"{fluid}_q95"]
            ax.fill_between(c, q05, q95, color=color, alpha=0.3, lw=0, label=f"{fluid}: 90% band")
        flux_panels.shade_unidentified_intervals(ax, result)
        ax.set(xlim=c[[0, -1]], xlabel=get_axis_label(result, "c"), ylabel="relative permeability")
    linear_ax, log_ax = figure.panels
    linear_ax.set_ylim(0)
    log_ax.set(yscale="log", ylim=_LOG_AXIS_LIMITS)
    use_plain_ticks(log_ax.yaxis)
    return figure.apply_layout("Relative permeabilities, on a linear and a logarithmic axis")


def draw_capillary_pressure(result: Result) -> PanelFigure:
    """Draw the capillary pressure with its 90% band, and shade the unidentified saturations."""
    figure = PanelFigure()
    flux_panels.draw_term_band(figure.panels[0], result, "capillary")
    flux_panels.shade_unidentified_intervals(figure.panels[0], result)
    return figure.apply_layout("Capillary pressure")
