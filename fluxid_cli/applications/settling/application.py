"""The application of `field=settling`."""

from fluxid_cli.application import Application
from fluxid_cli.applications.settling.compression import COMPRESSION_ONSET
from fluxid_cli.applications.settling.hindered_flux import HinderedSettlingFlux
from fluxid_cli.applications.settling.quantities import compute_settling_quantities
from fluxid_cli.config.flux_models import build_process, must_close_flux
from fluxid_cli.config.settings import InferenceSettings
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.flux.base import DomainConstraints, FluxModel
from fluxid_cli.pde.flux_laws import FluxLaw


class Settling(Application):
    """Solids that settle in a column."""

    quantities = dict.fromkeys(
        ["settling_velocity", "max_flux", COMPRESSION_ONSET], compute_settling_quantities
    )

    def build_flux_model(
        self, settings: InferenceSettings, dataset: Dataset, user_law: FluxLaw | None = None
    ) -> FluxModel:
        """Return the prior of the log velocity, unless a law or constraints on f are stated."""
        field = settings.field
        if settings.law != "free" or settings.prior.has_constraints:
            return super().build_flux_model(settings, dataset, user_law)
        return HinderedSettlingFlux(
            build_process(settings, self.select_trend_degree(settings, dataset)),
            dataset.c_range,
            dataset.speed,
            DomainConstraints(field.sign or -1, field.slows),
            must_close_flux(settings, dataset),
        )

    def select_trend_degree(self, settings: InferenceSettings, dataset: Dataset) -> int:
        """Return 1, because the log of a hindered settling velocity is nearly linear in c."""
        return 1

    def list_terms(self, settings: InferenceSettings) -> tuple[str, ...]:
        """Model an unknown D as the compression of the bed."""
        if settings.diffusion == "auto":
            return "compression", "source"
        return super().list_terms(settings)
