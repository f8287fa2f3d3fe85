"""From the keys `law` and `prior` to the prior of the flux."""

from collections.abc import Sequence

import numpy as np

from fluxid_cli.config.settings import ExactSettings, InferenceSettings, PaperPrior, RusanovSettings
from fluxid_cli.errors import require
from fluxid_cli.inference.flux_constraints import FluxConstraints
from fluxid_cli.inference.gaussian_processes import (
    GaussianProcess,
    build_adaptive_process,
    build_paper_process,
)
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.flux.base import DomainConstraints
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.flux.parametric import ParametricFlux
from fluxid_cli.model.units import get_unit
from fluxid_cli.pde.flux_laws import FLUX_LAWS, FluxLaw
from fluxid_cli.pde.scenario import Scenario

_SMOOTH_TREND_DEGREE = 4  # enough for an S-shaped flux
# A jump, as a fraction of the range of c: twice the steps of a ramp through very noisy readings.
_MIN_LAYER_JUMP = 0.1
_SIGN_CHECK_DRAWS = 32  # a law whose sign is free shows both, but for a chance of 2⁻³²


def select_trend_degree(scenarios: Sequence[Scenario]) -> int:
    """Return 1 if every experiment starts in layers, and otherwise a polynomial's degree."""

    def is_layered(scenario: Scenario) -> bool:
        jumps = abs(np.diff(scenario.initial.values))
        return bool(jumps.size and np.median(jumps) > _MIN_LAYER_JUMP * scenario.c_span)

    return 1 if all(map(is_layered, scenarios)) else _SMOOTH_TREND_DEGREE


def build_process(settings: InferenceSettings, default_degree: int) -> GaussianProcess:
    prior = settings.prior
    if isinstance(prior, PaperPrior):
        return build_paper_process(
            prior.kernel, prior.nodes, prior.sigma, prior.length, prior.gamma
        )
    degree = prior.degree or default_degree
    return build_adaptive_process(prior.nodes, prior.modes + degree - 1, prior.breadth, degree)


def must_close_flux(settings: InferenceSettings, dataset: Dataset) -> bool:
    """Return whether f must be zero at the top of the range of c.

    Only the viscous solver lets c build up at a wall until the flux itself stops it.
    """
    return dataset.has_wall and isinstance(settings.solver, ExactSettings | RusanovSettings)


def build_parametric_flux(
    settings: InferenceSettings,
    dataset: Dataset,
    process: GaussianProcess,
    user_law: FluxLaw | None,
) -> ParametricFlux:
    """Return the prior of the named law, or of `user_law`, on the nodes of `process`."""
    name, sign = settings.law, settings.field.sign
    expected = "free, when prior.fixed or a shape of the flux is stated"
    require(not settings.prior.has_constraints, "law", expected)
    law = FLUX_LAWS.get(name, user_law)
    require(law, "law", "a named one: a function can only be passed from Python", name)
    assert law
    is_closed = must_close_flux(settings, dataset)
    flux_model = ParametricFlux(law, process.nodes, dataset.c_range, dataset.speed, is_closed)
    if sign:
        fluxes = flux_model.draw_fluxes(np.random.default_rng(0), _SIGN_CHECK_DRAWS)
        expected = f"one whose flux can have the field's sign, {sign}"
        require((sign * fluxes > 0).any(), "law", expected, name)
    return flux_model


def build_free_flux(
    settings: InferenceSettings, dataset: Dataset, process: GaussianProcess
) -> GaussianProcessFlux:
    """Return `process` under the user's constraints, or else those of the field."""
    field = settings.field
    domain = DomainConstraints(field.sign, field.slows and not settings.prior.has_constraints)
    constraints = _build_flux_constraints(settings, dataset)
    return GaussianProcessFlux(process, dataset.c_range, dataset.speed, constraints, domain)


def _build_flux_constraints(settings: InferenceSettings, dataset: Dataset) -> FluxConstraints:
    prior, (low, high) = settings.prior, dataset.c_range
    factor = get_unit(dataset.units, "flux")["factor"]  # prior.fixed is in the result's unit
    fixed_values = {low: 0.0, high: 0.0} if dataset.has_wall else {low: 0.0}
    for c, f in prior.fixed:
        require(low <= c <= high, "prior.fixed", f"values of c in [{low:g}, {high:g}]", c)
        earlier = fixed_values.setdefault(c, f / factor)
        require(earlier == f / factor, "prior.fixed", f"f({c:g}) = {earlier * factor:g}", f)
    require(
        not (dataset.has_wall and prior.monotone), "prior.monotone", "false when there is a wall"
    )
    slope_sign = {False: 0, "decreasing": -1}.get(prior.monotone, 1)
    curvature_sign = prior.convex - prior.concave
    return FluxConstraints(tuple(fixed_values.items())[1:], slope_sign, curvature_sign)
