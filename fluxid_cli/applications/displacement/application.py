"""The application of `field=displacement`."""

from typing import TYPE_CHECKING, ClassVar

from fluxid_cli.application import Application
from fluxid_cli.applications.displacement.quantities import compute_displacement_quantities

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fluxid_cli.results.result import Result


class Displacement(Application):
    """One fluid that displaces another from a pipe, a channel or a column."""

    quantities = dict.fromkeys(
        ["front_value", "front_speed", "breakthrough_time"], compute_displacement_quantities
    )
    quantity_remarks: ClassVar = {"breakthrough_time": "Welge's, without capillarity or diffusion"}

    def annotate_flux(self, ax: "Axes", result: "Result") -> None:
        from fluxid_cli.applications.displacement.plots import draw_welge_tangent

        draw_welge_tangent(ax, result)
