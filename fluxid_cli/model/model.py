"""The statistical model: experiments, a prior over the conservation law, and a noise model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.prior import Prior
from fluxid_cli.model.components.base import ModelComponent, TermPrior
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import (
    Experiment,
    compute_observation_scales,
    concatenate_observations,
)
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.noise import NoiseModel
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.perturbations import INPUT_NAMES, get_input_function
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.terms import Flux, Term

# Per experiment, in its initial and boundary conditions together. Each jump sends in fronts to
# track. Heuristic: beyond this, sampling from the prior is slower than from a MAP estimate.
_MAX_JUMPS_FOR_PRIOR_SAMPLING = 80


@dataclass
class SolveCounter:
    solves: int = 0


@dataclass(frozen=True)
class Model:
    """Experiments that share one conservation law. Inference sees only their training parts.

    Attributes:
        flux_model: The prior of f. It is sampled.
        solver: None stands for the viscous solver, on a grid that the MAP estimate selects.
        components: Further unknowns that are sampled.
        nuisances: Unknowns with nearly linear effects, which are fitted and then marginalised.
        inviscid_model: The same model for front tracking, without the terms that it lacks. It
            takes over if the data show none of those.
        solve_counter: Shared with every model that is derived from this one.
    """

    experiments: Sequence[Experiment]
    flux_model: FluxModel
    solver: Solver | None = None
    components: Sequence[ModelComponent] = ()
    nuisances: Sequence[ModelComponent] = ()
    noise_model: NoiseModel = field(default_factory=NoiseModel)
    inviscid_model: "Model | None" = None
    solve_counter: SolveCounter = field(default_factory=SolveCounter)

    @cached_property
    def training_experiments(self) -> list[Experiment]:
        return [experiment.get_training_part() for experiment in self.experiments]

    @cached_property
    def training_data(self) -> ObservationTable:
        return concatenate_observations(self.training_experiments)

    @cached_property
    def observation_scales(self) -> Floats:
        """The divisor that makes each training datum dimensionless, (data,)."""
        return compute_observation_scales(self.training_experiments, self.flux_model.speed)

    @cached_property
    def prior(self) -> Prior:
        blocks = (component.block for component in (*self.components, *self.nuisances))
        return Prior(self.flux_model.block, *blocks)

    @property
    def nuisance_term_types(self) -> list[type[Term]]:
        return [prior.term_type for prior in self.nuisances if isinstance(prior, TermPrior)]

    @property
    def infers_noise(self) -> bool:
        return self.noise_model.model_error or not self.training_data.sigma.all()

    @property
    def is_inviscid(self) -> bool:
        return self.solver is not None and self.solver.is_inviscid

    @property
    def needs_map_estimate(self) -> bool:
        """False if the grid, the noise and all inputs are stated, as in the paper."""
        return not self.is_inviscid or self.infers_noise or bool(self.nuisances)

    @property
    def can_sample_from_prior(self) -> bool:
        """Whether solves are so cheap that a sampler needs no surrogate likelihood."""
        jump_count = sum(
            get_input_function(experiment.scenario, name).breakpoints.size
            for experiment in self.training_experiments
            for name in INPUT_NAMES
        )
        max_jump_count = _MAX_JUMPS_FOR_PRIOR_SAMPLING * len(self.experiments)
        return self.is_inviscid and jump_count <= max_jump_count

    def build_ensemble(self, theta: Floats) -> Ensemble:
        """Map θ (members, parameters) to physical form: the flux, then each component in turn."""
        flux_values, *other_values = self.prior.split_blocks(theta).values()
        ensemble = Ensemble(
            self.flux_model.build_law(flux_values),
            sensor_width=np.zeros(len(theta)),
            parameters=self.flux_model.compute_parameter_values(flux_values),
        )
        components = (*self.components, *self.nuisances)
        for component, block_values in zip(components, other_values, strict=True):
            ensemble = component.apply_to(block_values, ensemble)
        return ensemble.set_term(Flux(self.flux_model.apply_constraints(ensemble.law.flux)))

    def compute_fluxes(self, theta: Floats) -> Floats:
        """Return f (members, nodes) for θ (members, parameters)."""
        return self.build_ensemble(theta).law.flux

    def build_simulator(self, solver: Solver) -> Callable[[Ensemble], Floats]:
        """Return the map from an ensemble to dimensionless training data (members, data)."""
        forward_model = ForwardModel(solver, self.flux_model.nodes, self.training_experiments)
        inverse_scales = 1 / self.observation_scales

        def simulate_observations(ensemble: Ensemble) -> Floats:
            self.solve_counter.solves += len(ensemble) * len(self.training_experiments)
            predictions = forward_model(ensemble)
            predictions *= inverse_scales
            return predictions

        return simulate_observations

    def build_posterior(self, solver: Solver) -> Posterior:
        """Return the posterior of θ under the stated noise, with dimensionless data."""
        simulate_observations = self.build_simulator(solver)
        return Posterior(
            self.prior,
            lambda theta: simulate_observations(self.build_ensemble(theta)),
            self.training_data.value * (1 / self.observation_scales),
            Likelihood(self.training_data.sigma / self.observation_scales),
            self.compute_fluxes,
        )
