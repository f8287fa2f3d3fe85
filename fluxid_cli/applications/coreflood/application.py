"""The application of `field=coreflood`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fluxid_cli.applications.coreflood import results
from fluxid_cli.applications.coreflood.checks import check_flood_fit
from fluxid_cli.applications.coreflood.relperm_laws import RELPERM_LAWS
from fluxid_cli.applications.coreflood.relperm_model import RelativePermeabilityModel
from fluxid_cli.applications.displacement.application import Displacement
from fluxid_cli.config.settings import (
    HISTORY_COLUMNS,
    AutoSettings,
    InferenceSettings,
    PredictSettings,
    RunSettings,
    ViscousSettings,
)
from fluxid_cli.errors import require
from fluxid_cli.fitted_model import FittedModel
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.units import Units
from fluxid_cli.pde.flux_laws import FluxLaw
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import Diffusion
from fluxid_cli.registry import TERMS
from fluxid_cli.verdict import Diagnostic

if TYPE_CHECKING:
    from fluxid_cli.data.case_file import CaseFile
    from fluxid_cli.data.loader import DatasetLoader
    from fluxid_cli.report.figures.canvas import PanelFigure
    from fluxid_cli.report.pages.blocks import Table
    from fluxid_cli.results.result import Result


class CoreFlood(Displacement):
    """Two-phase displacement in a core, parameterised by relative permeabilities."""

    # Config.

    law_names = tuple(RELPERM_LAWS)

    def validate_settings(self, settings: InferenceSettings) -> None:
        super().validate_settings(settings)
        expected = "another: a core flood is fitted, from a case file"
        require(not isinstance(settings, RunSettings), "field", expected)
        expected = "no fixed values and no shape: relative permeabilities have their own"
        require(not settings.prior.has_constraints, "prior", expected)
        is_viscous = isinstance(settings.solver, AutoSettings | ViscousSettings)
        require(is_viscous, "solver", "auto or viscous for a core flood")
        if (terms := settings.field.terms) is not None:
            has_diffusion = any(TERMS[name].term_type is Diffusion for name in terms)
            expected = "a list with capillarity, which is a core flood's only diffusion"
            require("capillarity" in terms and not has_diffusion, "field.terms", expected)

    # Data.

    series_types = frozenset(HISTORY_COLUMNS)

    def get_case_schema(self) -> "type[CaseFile]":
        from fluxid_cli.applications.coreflood.data.case_file import FloodCase

        return FloodCase

    def get_dataset_loader(self) -> "type[DatasetLoader]":
        from fluxid_cli.applications.coreflood.data.loader import FloodLoader  # loads pandas

        return FloodLoader

    # Model.

    def build_flux_model(
        self, settings: InferenceSettings, dataset: Dataset, user_law: FluxLaw | None = None
    ) -> RelativePermeabilityModel:
        return RelativePermeabilityModel(settings.law, dataset.properties, dataset.c_range)

    def list_terms(self, settings: InferenceSettings) -> tuple[str, ...]:
        return ("capillarity",)

    # Result.

    def check_fit(self, fit: FittedModel) -> Iterator[Diagnostic]:
        return check_flood_fit(fit)

    def extend_result(self, result: "Result", fit: FittedModel) -> "Result":
        return results.add_flood_results(result, fit)

    # Forecast and design.

    supports_design = False
    boundary_key = "rate and fraction"

    def update_forecast_scenario(
        self, scenario: Scenario, settings: PredictSettings, units: Units | None
    ) -> Scenario:
        has_boundary = (settings.boundary.left, settings.boundary.right) != (None, None)
        require(not has_boundary, "boundary", "none for a core flood; set rate or fraction")
        if settings.rate is None and settings.fraction is None:
            return scenario
        from fluxid_cli.applications.coreflood.forecast import replace_pump_schedule  # loads pandas

        return replace_pump_schedule(scenario, settings, units)

    # Report.

    unused_keys = frozenset({"boundary", "diffusion", "source_term"})
    figure_names = ("relperm", "capillary")

    def draw_figures(self, result: "Result") -> "Iterator[tuple[str, PanelFigure]]":
        from fluxid_cli.applications.coreflood import plots  # loads Matplotlib

        if "relperm" in result:
            yield "relperm", plots.draw_relative_permeabilities(result)
        if "capillary" in result:
            yield "capillary", plots.draw_capillary_pressure(result)

    def build_tables(self, result: "Result") -> "dict[str, Table]":
        from fluxid_cli.applications.coreflood.tables import build_relperm_table

        if "relperm" not in result:
            return {}
        return {"Relative permeabilities": build_relperm_table(result)}

    def describe_flux(self, result: "Result") -> str:
        return "f is the fractional flow of the injected fluid, without capillary effects."
