"""From settings and a dataset to a model: its components, its nuisances and its solver."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fluxid_cli.application import Application
from fluxid_cli.config.builders import build_solver
from fluxid_cli.config.settings import ModelSettings, ViscousSettings
from fluxid_cli.errors import require
from fluxid_cli.estimation.work_limits import check_work_limits
from fluxid_cli.model.components.base import ModelComponent, TermPrior
from fluxid_cli.model.components.flows import FluxOffset, ReliabilityRatio
from fluxid_cli.model.components.measured_inputs import build_input_nuisances
from fluxid_cli.model.components.sensors import SensorWidth
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.experiment import Experiment, concatenate_observations
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.forward_model import list_probe_types
from fluxid_cli.model.model import Model
from fluxid_cli.model.noise import NoiseModel
from fluxid_cli.model.observations import CumulativeFlux, FlowRate
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.flux_laws import FluxLaw
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.registry import TERMS

_INVISCID_SOLVER = FrontTrackingSolver(smooth_fans=True)


def build_model(
    application: Application,
    settings: ModelSettings,
    dataset: Dataset,
    user_law: FluxLaw | None = None,
) -> Model:
    """Return the model that `settings` ask for. Refuses one that exceeds the limits on work."""
    experiments = dataset.experiments
    flux_model = application.build_flux_model(settings, dataset, user_law)
    term_priors = _build_term_priors(application, settings, flux_model, experiments)
    # The optimiser matches a prior's blocks by identity, so the two models share these.
    flow_components = _build_flow_components(flux_model, experiments)
    input_nuisances = build_input_nuisances(experiments, settings.noise.model_error)
    stated_width = SensorWidth(settings.observations.width or 0.0)
    inviscid_width = stated_width
    if settings.observations.width is None:
        inviscid_width = SensorWidth.from_domain_length(min(e.scenario.length for e in experiments))
    base_model = Model(experiments, flux_model, noise_model=NoiseModel(settings.noise.model_error))

    def add_components(priors: Sequence[TermPrior]) -> Model:
        sampled = [prior for prior in priors if not prior.is_nuisance]
        nuisances = [prior for prior in priors if prior.is_nuisance]
        # Sensor width and diffusion are confounded, so a viscous model keeps the stated width.
        is_inviscid = all(_INVISCID_SOLVER.supports_term(prior.term_type) for prior in sampled)
        sensor_width = inviscid_width if is_inviscid else stated_width
        return replace(
            base_model,
            components=[sensor_width, *sampled, *flow_components],
            nuisances=[*nuisances, *input_nuisances],
        )

    model = add_components(term_priors)
    solver = build_solver(settings.solver, flux_model.speed)
    inviscid_priors = [p for p in term_priors if _INVISCID_SOLVER.supports_term(p.term_type)]
    viscous_priors = [prior for prior in term_priors if prior not in inviscid_priors]
    if isinstance(settings.solver, ViscousSettings) or (solver and not viscous_priors):
        model = replace(model, solver=solver)
    elif all(prior.is_optional for prior in viscous_priors):
        candidate = replace(add_components(inviscid_priors), solver=_INVISCID_SOLVER)
        if _can_track_fronts(candidate):
            model = replace(model, inviscid_model=candidate)
    check_work_limits(model, settings.method.build_sampler(settings.ensemble))
    return model


def _build_term_priors(
    application: Application,
    settings: ModelSettings,
    flux_model: FluxModel,
    experiments: Sequence[Experiment],
) -> list[TermPrior]:
    names = settings.field.terms
    if names is None:
        names = application.list_terms(settings)
    term_types = [TERMS[name].term_type for name in names]
    require(len(set(term_types)) == len(names), "field.terms", "one prior for each term", names)
    priors = (TERMS[name].from_settings(settings, flux_model, experiments) for name in names)
    return [prior for prior in priors if prior]


def _build_flow_components(
    flux_model: FluxModel, experiments: Sequence[Experiment]
) -> list[ModelComponent]:
    data = concatenate_observations(experiments)
    components: list[ModelComponent] = []
    if np.isfinite(data.colocated_c).any():
        components.append(ReliabilityRatio())
    # f(0) = 0, and a wall or a prescribed flux counts from the low end of the range of c.
    pinning_types = {BoundaryType.ZERO_FLUX, BoundaryType.PRESCRIBED_FLUX}
    is_pinned = flux_model.c_range[0] == 0 or _get_boundary_types(experiments) & pinning_types
    has_flows = any(isinstance(o, FlowRate | CumulativeFlux) for o in data.operators)
    if has_flows and isinstance(flux_model, GaussianProcessFlux) and not is_pinned:
        components.append(FluxOffset(flux_model))
    return components


def _can_track_fronts(model: Model) -> bool:
    boundary_types = _get_boundary_types(model.experiments)
    probe_types = list_probe_types(model.experiments, model.flux_model.nodes)
    return (
        boundary_types <= _INVISCID_SOLVER.boundary_types
        and probe_types <= _INVISCID_SOLVER.probe_types
        and (model.flux_model.is_closed or BoundaryType.ZERO_FLUX not in boundary_types)
        and model.can_sample_from_prior
    )


def _get_boundary_types(experiments: Sequence[Experiment]) -> set[BoundaryType]:
    return {side.type for e in experiments for side in (e.scenario.left, e.scenario.right)}
