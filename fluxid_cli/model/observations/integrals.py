"""Observations that integrate the solution over time or over the domain."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.observations.base import ObservationOperator, ObservationRequest
from fluxid_cli.model.units import Units
from fluxid_cli.pde.interpolation import interpolate_tables
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import Coefficient


@dataclass(frozen=True)
class CumulativeFlux(ObservationOperator):
    """∫ (q f(c) − D c_x) dt since the start time, at the position given as the coordinate."""

    measures = "passed"
    code = 7
    dimension = "amount"
    noise_group = "amounts passed"
    has_position = True

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return scenario.c_span * scenario.length

    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        return (request.build_probes(ProbeType.CUMULATIVE_FLUX),)

    def compute_values(
        self, request: ObservationRequest, ensemble: Ensemble, *probed: Floats
    ) -> Floats:
        # The solvers integrate f less its value at the low end of the range of c.
        scenario = request.scenario
        fluxes = ensemble.law.compute_coefficients(request.nodes)[Coefficient.FLUX]
        lowest_c = np.full((len(ensemble), 1), scenario.c_range[0], float)
        offset = interpolate_tables(request.nodes, fluxes, lowest_c)
        return probed[0] + offset * scenario.rate.integrate_between(scenario.start_time, request.t)


@dataclass(frozen=True)
class DomainMean(ObservationOperator):
    """The mean of c over the domain. The coordinate is unused."""

    measures = "mean"
    code = 8
    dimension = "c"
    noise_group = "means"

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return scenario.c_span

    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        return (request.build_probes(ProbeType.MEAN),)

    def format_label(self, coordinate: float, units: Units | None = None) -> str:
        return "mean of c"
