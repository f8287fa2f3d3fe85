"""A term: advection at an unknown uniform velocity, which adds u c to the flux."""

from dataclasses import dataclass

from fluxid_cli.inference.prior import ParameterBlock
from fluxid_cli.model.components.base import TermPrior
from fluxid_cli.pde.terms import Coefficient, Curve, Term, declare_member_array


@dataclass(frozen=True, eq=False)
class Drift(Term):
    name = "drift"
    coefficients = frozenset({Coefficient.FLUX})
    velocity: object = declare_member_array("drift_velocity", dimension="x/t")

    def compute_coefficients(self, nodes, x):
        return {Coefficient.FLUX: self.velocity[:, None] * nodes}

    def get_curve(self, nodes):
        return Curve("c", nodes, self.velocity[:, None] * nodes, "flux")


class DriftPrior(TermPrior):
    term_type = Drift

    def __init__(self, speed):
        self.block = ParameterBlock("drift", mode_count=1)
        self._speed = speed

    @classmethod
    def from_settings(cls, settings, flux_model, experiments):
        return cls(flux_model.speed)

    def apply_to(self, block_values, ensemble):
        return ensemble.set_term(Drift(self._speed * block_values.z[:, 0]))
