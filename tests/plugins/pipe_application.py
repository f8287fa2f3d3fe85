"""An application: a tracer in a pipe, with its own quantity, check, file and summary key."""

from types import MappingProxyType

from fluxid_cli.application import Application
from fluxid_cli.model.quantities import DerivedQuantity
from fluxid_cli.verdict import Diagnostic, Severity


def compute_residence_time(posterior):
    low, high = posterior.flux_model.c_range
    velocity = (posterior.ensemble.law.flux[:, -1] - posterior.ensemble.law.flux[:, 0]) / (
        high - low
    )
    length = posterior.experiments[0].scenario.length
    return {"residence_time": DerivedQuantity(length / velocity, "t", is_identifiable=True)}


class Pipe(Application):
    field_defaults = MappingProxyType({"from_zero": True, "laws": ("linear",)})
    quantities = MappingProxyType({"residence_time": compute_residence_time})

    def list_terms(self, settings):
        return ("diffusion",)

    def check_fit(self, fit):
        yield Diagnostic("pipe_length", Severity.WARNING, "The pipe's length was not verified.")

    def extend_result(self, result, fit):
        length = fit.dataset.experiments[0].scenario.length
        result = result.add_files({"pipe.txt": f"length {length:g}".encode()})
        return result.set_metrics(extras={"pipe_length": length})
