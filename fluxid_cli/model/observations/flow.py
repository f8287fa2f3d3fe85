"""The total flow through a position, and the mean speed at which it carries c."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.observations.base import ObservationOperator, ObservationRequest
from fluxid_cli.pde.interpolation import interpolate_tables
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import Coefficient

# The stored name of λ, the fraction of a reading's departure from the model that is not noise.
RELIABILITY_RATIO = "real_share"
_GRADIENT_HALF_WIDTH = 0.01  # fraction of the domain; about one cell of a fit's grid
_MIN_SCALED_C = 1e-3  # fraction of the range of c; keeps a speed finite on an empty road


@dataclass(frozen=True)
class FlowRate(ObservationOperator):
    """q f(ĉ) − D(c) c_x, at the position given as the coordinate.

    Where c was read at the same time and position, ĉ = c + λ (reading − c), as in an
    errors-in-variables regression: the model's error in c would flatten the fitted curve at λ = 0,
    and the sensor's noise would at λ = 1. Elsewhere ĉ = c.
    """

    measures = "flow"
    code = 5
    dimension = "flux"
    noise_group = "flows"
    has_position = True

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return scenario.c_span * speed

    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        positions = request.coordinate, *_get_gradient_stencil(request)
        return tuple(request.build_probes(ProbeType.VALUE, x) for x in positions)

    def compute_values(
        self, request: ObservationRequest, ensemble: Ensemble, *probed: Floats
    ) -> Floats:
        return _compute_flow(request, ensemble, _estimate_c(request, ensemble, probed[0]), *probed)


@dataclass(frozen=True)
class MeanSpeed(FlowRate):
    """The flow divided by ĉ."""

    measures = "speed"
    code = 6
    dimension = "velocity"
    noise_group = "speeds"

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return speed

    def compute_values(
        self, request: ObservationRequest, ensemble: Ensemble, *probed: Floats
    ) -> Floats:
        min_c = _MIN_SCALED_C * request.scenario.c_span
        c = np.maximum(_estimate_c(request, ensemble, probed[0]), min_c)
        return _compute_flow(request, ensemble, c, *probed) / c


def _get_gradient_stencil(request: ObservationRequest) -> tuple[Floats, Floats]:
    low, high = request.scenario.domain
    half_width = _GRADIENT_HALF_WIDTH * request.scenario.length
    x = request.coordinate
    return np.maximum(x - half_width, low), np.minimum(x + half_width, high)


def _estimate_c(request: ObservationRequest, ensemble: Ensemble, model_c: Floats) -> Floats:
    if RELIABILITY_RATIO not in ensemble.parameters:
        return model_c
    ratio = ensemble.parameters[RELIABILITY_RATIO][:, None]
    weight = np.where(np.isfinite(request.colocated_c), ratio, 0.0)
    return model_c + weight * (np.nan_to_num(request.colocated_c) - model_c)


def _compute_flow(
    request: ObservationRequest,
    ensemble: Ensemble,
    estimated_c: Floats,
    model_c: Floats,
    left_c: Floats,
    right_c: Floats,
) -> Floats:
    nodes = request.nodes
    coefficients = ensemble.law.compute_coefficients(nodes)
    flux = interpolate_tables(nodes, coefficients[Coefficient.FLUX], estimated_c)
    flow = flux * request.scenario.rate(request.t)
    if Coefficient.DIFFUSION in coefficients:
        left_x, right_x = _get_gradient_stencil(request)
        gradient = (right_c - left_c) / (right_x - left_x)
        flow -= interpolate_tables(nodes, coefficients[Coefficient.DIFFUSION], model_c) * gradient
    return flow
