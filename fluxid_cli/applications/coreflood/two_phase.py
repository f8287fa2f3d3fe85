"""Incompressible two-phase flow in a core, as a conservation law for the injected saturation c.

With mobilities λ_i and λ_d of the injected and the displaced fluid, λ = λ_i + λ_d, and the
capillary pressure Pc = p_displaced − p_injected:

    f = λ_i / λ,    D = λ f (1 − f) |dPc/dc|
"""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.model.surrogate_coordinates import build_hat_basis
from fluxid_cli.pde.terms import (
    Coefficient,
    Coefficients,
    ConservationLaw,
    Diffusion,
    Flux,
    Term,
    declare_member_array,
)

_MIN_RELATIVE_MOBILITY = 1e-9  # of the end points' sum; keeps 1 / λ finite
# The surrogate's basis: one knot per four nodes, and steps of about a credible interval's width.
_SURROGATE_KNOT_COUNT = 33
_SURROGATE_STEP = 0.05
# Fraction of the smallest λ. Below it, data respond to a mobility itself, and above it to its log.
_LINEAR_MOBILITY_LIMIT = 3e-3


@dataclass(frozen=True, eq=False)
class TwoPhaseProperties(Term):
    """The tables that set a core's pressures, in model units. Pc never rises with c."""

    name = "two_phase"
    coefficients = frozenset({Coefficient.INTEGRAND, Coefficient.OUTFLOW_THRESHOLD})
    inverse_mobility: Floats = declare_member_array(
        "node_resistance", "node", dimension="model_pressure*t/x^2"
    )
    capillary_pressure: Floats = declare_member_array(
        "node_capillary", "node", dimension="model_pressure"
    )

    def compute_coefficients(self, nodes: Floats, x: Floats) -> Coefficients:
        # The outlet holds back the injected fluid until Pc has fallen to zero there.
        left, right = self.capillary_pressure[:, :-1], self.capillary_pressure[:, 1:]
        positive_fractions = left.clip(0) / np.maximum(left - right.clip(max=0), 1e-300)
        return {
            Coefficient.INTEGRAND: self.inverse_mobility,
            Coefficient.OUTFLOW_THRESHOLD: positive_fractions.sum(axis=1),
        }


def build_two_phase_law(injected: Floats, displaced: Floats) -> ConservationLaw:
    """Return the law without capillarity, from the two mobilities, each (members, nodes)."""
    floor = _MIN_RELATIVE_MOBILITY * (injected[:, -1:] + displaced[:, :1])
    total = np.maximum(injected + displaced, floor)
    flux = 1 - displaced / total
    return ConservationLaw((Flux(flux - flux[:, :1]), TwoPhaseProperties(1 / total, 0 * total)))


def add_capillary_pressure(law: ConservationLaw, nodes: Floats, pc: Floats) -> ConservationLaw:
    """Return a two-phase law with Pc (members, nodes), and the D that follows from it."""
    inverse_mobility = law.require_term(TwoPhaseProperties).inverse_mobility
    law = law.set_term(TwoPhaseProperties(inverse_mobility, pc))
    if not pc.any():
        return law.remove_term(Diffusion)
    slope = np.gradient(pc, nodes[1] - nodes[0], axis=1).clip(max=0)
    return law.set_term(Diffusion(law.flux * (1 - law.flux) * abs(slope) / inverse_mobility))


class MobilityCoordinates:
    """Surrogate coordinates of a core: log(1 + λ / λ₀) of each fluid, and Pc, at the nodes."""

    def __init__(self, centre: ConservationLaw, nodes: Floats) -> None:
        properties = centre.require_term(TwoPhaseProperties)
        self._nodes = nodes
        self._linear_limit = _LINEAR_MOBILITY_LIMIT / properties.inverse_mobility.max()
        hats = _SURROGATE_STEP * build_hat_basis(_SURROGATE_KNOT_COUNT, nodes.size)
        pc = properties.capillary_pressure[0]
        # Each step steepens Pc over one interval, so that it still never rises; one shifts it.
        steepening = np.pad((hats[:, 1:] * np.diff(pc)).cumsum(axis=1), ((0, 0), (1, 0)))
        shift = np.full(nodes.size, _SURROGATE_STEP * np.ptp(pc) / _SURROGATE_KNOT_COUNT)
        pc_steps = np.vstack([steepening, shift])
        blocks = hats, hats, pc_steps[pc_steps.any(axis=1)]
        self.steps = np.vstack([np.kron(np.eye(3)[k], block) for k, block in enumerate(blocks)])

    def compute_coordinates(self, law: ConservationLaw) -> Floats:
        properties = law.require_term(TwoPhaseProperties)
        total = 1 / (properties.inverse_mobility * self._linear_limit)
        log_mobilities = np.log1p(law.flux * total), np.log1p((1 - law.flux) * total)
        return np.hstack([*log_mobilities, properties.capillary_pressure])

    def build_law(self, coordinates: Floats, template: ConservationLaw) -> ConservationLaw:
        *log_mobilities, pc = np.split(coordinates, 3, axis=1)
        injected, displaced = (self._linear_limit * np.expm1(a.clip(0)) for a in log_mobilities)
        injected[:, 0] = displaced[:, -1] = 0
        return add_capillary_pressure(build_two_phase_law(injected, displaced), self._nodes, pc)
