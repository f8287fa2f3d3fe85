"""Annotations of the flux plot of a displacement."""

import numpy as np
from matplotlib.axes import Axes

from fluxid_cli.report.figures.canvas import BLACK
from fluxid_cli.results.result import Result


def draw_welge_tangent(ax: Axes, result: Result) -> None:
    """Draw the chord of f from the first experiment's initial c to `front_value`, if known."""
    if "front_value" not in result.quantities:
        return
    initial_c = result["scenario_0"]["initial_levels"]
    front_c = result.quantities["front_value"]["mean"]
    c_ahead = initial_c[-1] if front_c > initial_c[-1] else initial_c[0]
    c = np.array([c_ahead, front_c])
    flux = np.interp(c, result.c, result["band"]["mean"])
    ax.plot(c, flux, "o--", color=BLACK, lw=0.9, ms=3, markevery=[1], label="Welge tangent")
