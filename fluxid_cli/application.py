"""The interface through which an application plugs in, and its default behaviour."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from fluxid_cli.config.flux_models import (
    build_free_flux,
    build_parametric_flux,
    build_process,
    select_trend_degree,
)
from fluxid_cli.config.settings import (
    USER_LAW_NAME,
    FieldSettings,
    InferenceSettings,
    PredictSettings,
)
from fluxid_cli.errors import require
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.model.quantities import (
    DerivedQuantity,
    FluxPosterior,
    QuantityFunction,
    compute_law_parameters,
)
from fluxid_cli.model.units import Units
from fluxid_cli.pde.flux_laws import FLUX_LAWS, FluxLaw
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.registry import APPLICATIONS
from fluxid_cli.verdict import Diagnostic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fluxid_cli.data.case_file import CaseFile
    from fluxid_cli.data.loader import DatasetLoader
    from fluxid_cli.fitted_model import FittedModel
    from fluxid_cli.report.figures.canvas import PanelFigure
    from fluxid_cli.report.pages.blocks import Table
    from fluxid_cli.results.result import Result


class Application:
    """What is particular to one field of use. This base class serves `field=none`."""

    # Config.

    law_names: ClassVar[tuple[str, ...]] = (*FLUX_LAWS, USER_LAW_NAME)  # besides `free`
    # Values of the keys under `field`, for an application that has no file in `conf/field/`.
    field_defaults: ClassVar[Mapping[str, Any]] = {}

    @classmethod
    def get_default_config(cls) -> dict[str, Any]:
        """Return the keys of `field=NAME`, other than `name`."""
        field = FieldSettings(**{"quantities": tuple(cls.quantities), **cls.field_defaults})
        config = msgspec.json.decode(msgspec.json.encode(field))
        return {key: value for key, value in config.items() if key != "name"}

    def validate_settings(self, settings: InferenceSettings) -> None:
        """Raise InputError for settings that do not suit the application. Reads no file."""
        names = [name for name in self.law_names if name != USER_LAW_NAME]
        listed = ", ".join(names)
        is_known = settings.law in ("free", *self.law_names)
        require(is_known, "law", f"free or one of {listed}", settings.law)
        require({*settings.field.laws} <= {*names}, "field.laws", f"some of {listed}")
        self._find_quantity_functions(settings.field.quantities)

    # Data.

    # Values of `measures`, and keys of `columns`, that only this application's loader reads.
    series_types: ClassVar[frozenset[str]] = frozenset()

    def get_case_schema(self) -> "type[CaseFile]":
        """Return the struct that declares a case file's keys, and any further files it names."""
        from fluxid_cli.data.case_file import CaseFile

        return CaseFile

    def get_dataset_loader(self) -> "type[DatasetLoader]":
        """Return the class that turns a case's files into a `Dataset`."""
        from fluxid_cli.data.loader import DatasetLoader  # loads pandas

        return DatasetLoader

    # Model.

    def build_flux_model(
        self, settings: InferenceSettings, dataset: Dataset, user_law: FluxLaw | None = None
    ) -> FluxModel:
        """Return the prior of f: a named law, `user_law`, or a Gaussian process."""
        process = build_process(settings, self.select_trend_degree(settings, dataset))
        if settings.law == "free":
            return build_free_flux(settings, dataset, process)
        return build_parametric_flux(settings, dataset, process, user_law)

    def select_trend_degree(self, settings: InferenceSettings, dataset: Dataset) -> int:
        """Return the default of `prior.degree`."""
        return select_trend_degree([experiment.scenario for experiment in dataset.experiments])

    def list_terms(self, settings: InferenceSettings) -> tuple[str, ...]:
        """Return the default of `field.terms`: names in `registry.TERMS`."""
        return "diffusion", "source"

    # Result.

    # The function that computes each engineering quantity. One function may serve several.
    quantities: ClassVar[Mapping[str, QuantityFunction]] = {}

    def compute_quantities(
        self, posterior: FluxPosterior, names: Sequence[str]
    ) -> dict[str, DerivedQuantity]:
        """Return those of `names` that the experiments have, and their variants with a suffix."""
        computed: dict[str, DerivedQuantity] = {}
        for compute in dict.fromkeys(self._find_quantity_functions(names)):
            computed |= compute(posterior)
        parameters = compute_law_parameters(posterior)  # a law's parameter is its own estimate
        return {
            key: parameters.get(key, quantity)
            for name in names
            for key, quantity in computed.items()
            if key == name or key.startswith(f"{name}_at_")
        }

    def _find_quantity_functions(self, names: Sequence[str]) -> list[QuantityFunction]:
        """A user's own field may name the quantities of any application."""
        known = dict(self.quantities)
        if not known.keys() >= set(names):
            for application in APPLICATIONS.values():
                known = {**application.quantities, **known}
        require(known.keys() >= set(names), "field.quantities", f"some of {', '.join(known)}")
        return [known[name] for name in names]

    def check_fit(self, fit: "FittedModel") -> Iterable[Diagnostic]:
        """Return the application's own diagnostics of a fit."""
        return ()

    def extend_result(self, result: "Result", fit: "FittedModel") -> "Result":
        """Return `result` with the application's own arrays, files and summary keys."""
        return result

    # Forecast and design.

    supports_design: ClassVar[bool] = True
    boundary_key: ClassVar[str] = "boundary.{side}"  # what states a forecast's boundary series

    def update_forecast_scenario(
        self, scenario: Scenario, settings: PredictSettings, units: Units | None
    ) -> Scenario:
        """Apply the keys of `fluxid predict` that only this application reads."""
        for key in ("rate", "fraction"):
            require(getattr(settings, key) is None, key, "none: the source has no pump schedule")
        return scenario

    # Report. A hook that draws imports Matplotlib only when it is called.

    unused_keys: ClassVar[frozenset[str]] = frozenset()  # config keys that the report leaves out
    figure_names: ClassVar[tuple[str, ...]] = ()  # from `draw_figures`, in their order on a page
    quantity_remarks: ClassVar[Mapping[str, str]] = {}  # shown beside the quantity of that name

    def draw_figures(self, result: "Result") -> "Iterator[tuple[str, PanelFigure]]":
        """Yield the application's figures of a fit as (name, figure), titled and laid out.

        The first is the result's main figure. A figure that is named after a group of the result
        replaces the default figure of that group's band.
        """
        yield from ()

    def annotate_flux(self, ax: "Axes", result: "Result") -> None:
        """Add the application's annotations to the plot of f(c)."""

    def build_tables(self, result: "Result") -> "dict[str, Table]":
        """Return the application's tables of a fit, by the title of their section on a page."""
        return {}

    def describe_flux(self, result: "Result") -> str | None:
        """Return the sentence that defines f, or None to use the report's default."""
        return None


def get_application(field: FieldSettings) -> Application:
    return APPLICATIONS[field.application_name]()


def get_result_application(result: "Result") -> Application:
    """Return the application of a stored result.

    The field in its metrics takes precedence over its config's, because a case file may name it.
    """
    field = result.metrics.field or result.config.get("field") or {}
    return get_application(FieldSettings(**field))
