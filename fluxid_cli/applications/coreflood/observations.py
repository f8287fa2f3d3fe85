"""What a core flood records: the volume produced, and the pressure drop across the core."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.applications.coreflood.two_phase import TwoPhaseProperties
from fluxid_cli.arrays import Floats
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.observations.base import ObservationOperator, ObservationRequest
from fluxid_cli.model.units import Units
from fluxid_cli.pde.interpolation import interpolate_tables
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import Scenario

_MAX_ASINH_PRESSURE = 50  # keeps sinh finite


@dataclass(frozen=True)
class ProducedVolume(ObservationOperator):
    """The net production of the displaced fluid: ∫ (c − c_initial) dx. The coordinate is unused."""

    measures = "produced"
    code = 9
    dimension = "volume"
    noise_group = "volumes produced"

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return scenario.c_span * scenario.length

    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        return (request.build_probes(ProbeType.MEAN),)

    def compute_values(
        self, request: ObservationRequest, ensemble: Ensemble, *probed: Floats
    ) -> Floats:
        scenario = request.scenario
        initial_c, widths = scenario.initial.get_segments(*scenario.domain)
        return probed[0] * scenario.length - initial_c @ widths

    def format_label(self, coordinate: float, units: Units | None = None) -> str:
        return "volume produced"


@dataclass(frozen=True)
class PressureDrop(ObservationOperator):
    """The drop on a gauge that reads the higher of the two fluids' pressures at each face.

    Δp = q ∫ dx / λ − ∫ f dPc + max(−Pc, 0) at the inlet, with λ the total mobility and the second
    integral from the inlet's c to the outlet's. The first two terms are the displaced fluid's drop.

    A gauge's error is constant at low pressures and proportional at high ones. The model's unit
    of pressure is the transition, so errors have constant variance in asinh(Δp).
    """

    measures = "pressure_drop"
    code = 10
    dimension = "pressure"
    noise_group = "pressure drops"

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return 1.0

    def transform_values(self, values: Floats) -> Floats:
        return np.arcsinh(values)

    def invert_transform(self, values: Floats) -> Floats:
        return np.sinh(values.clip(-_MAX_ASINH_PRESSURE, _MAX_ASINH_PRESSURE))

    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        inlet_x = np.full(request.t.size, request.scenario.domain[0])
        return (
            request.build_probes(ProbeType.TABLE_INTEGRAL),
            request.build_probes(ProbeType.VALUE, inlet_x),
            request.build_probes(ProbeType.OUTLET_FACE),
        )

    def compute_values(
        self, request: ObservationRequest, ensemble: Ensemble, *probed: Floats
    ) -> Floats:
        resistance, inlet_c, outlet_c = probed
        flux = ensemble.law.flux
        pc = ensemble.law.require_term(TwoPhaseProperties).capillary_pressure
        increments = (flux[:, 1:] + flux[:, :-1]) / 2 * np.diff(pc)
        integral = np.pad(increments.cumsum(axis=1), ((0, 0), (1, 0)))  # ∫ f dPc up to each node
        capillary_drop = interpolate_tables(request.nodes, integral + np.maximum(-pc, 0), inlet_c)
        capillary_drop -= interpolate_tables(request.nodes, integral, outlet_c)
        schedule = request.scenario.rate
        # A reading at the time of a change still has the earlier rate.
        rate = schedule.values[schedule.breakpoints.searchsorted(request.t)]
        return self.transform_values(rate * resistance + capillary_drop)

    def format_label(self, coordinate: float, units: Units | None = None) -> str:
        return "pressure drop"
