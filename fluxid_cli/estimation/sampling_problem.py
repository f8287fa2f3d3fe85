"""What a sampler is run on, with or without a MAP estimate before it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.estimation.marginalization import MarginalizedProblem
from fluxid_cli.estimation.noise_estimation import estimate_observation_noise, summarize_noise
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import concatenate_observations
from fluxid_cli.model.model import Model
from fluxid_cli.model.noise import NoiseSummary
from fluxid_cli.pde.solvers.base import Solver


@dataclass(frozen=True)
class SamplingProblem:
    """A posterior, and what turns its draws into predictions of all the data.

    Attributes:
        model: The model of all data, held out or not, and before any data reduction.
        sampled_model: The model whose θ the sampler draws.
        build_ensemble: Maps the sampler's draws to an ensemble of `model`.
        noise_std: Of each datum of `model`, in model units.
        discretization_error: What to add to the solver's prediction of each datum of `model`.
        map_member: The MAP estimate, if there is one.
    """

    posterior: Posterior
    solver: Solver
    model: Model
    sampled_model: Model
    build_ensemble: Callable[[Floats, np.random.Generator], Ensemble]
    noise_std: Floats
    discretization_error: Floats
    noise_summaries: tuple[NoiseSummary, ...] = ()
    map_member: Ensemble | None = None

    @classmethod
    def from_stated_model(cls, model: Model) -> Self:
        """Build the problem of a model whose solver, noise and inputs are all stated."""
        assert model.solver
        sigma = concatenate_observations(model.experiments).sigma
        return cls(
            posterior=model.build_posterior(model.solver),
            solver=model.solver,
            model=model,
            sampled_model=model,
            build_ensemble=lambda theta, _: model.build_ensemble(theta),
            noise_std=sigma,
            discretization_error=np.zeros(sigma.size),
        )

    @classmethod
    def from_marginalized(cls, model: Model, problem: MarginalizedProblem) -> Self:
        """Build the problem of `model`, whose MAP estimate may have selected a submodel."""
        estimate, posterior = problem.estimate, problem.posterior
        # A prediction must not use the c that was read beside a flow.
        experiments = [experiment.drop_colocated_values() for experiment in model.experiments]
        model = replace(estimate.model, experiments=experiments)
        finest_solver = estimate.reference_solver or estimate.solver
        noise_std = estimate_observation_noise(model, estimate.laplace, finest_solver)
        summaries = []
        if model.infers_noise:
            summaries = summarize_noise(model, noise_std, estimate.error_correlations)
        return cls(
            posterior=posterior,
            solver=estimate.solver,
            model=model,
            sampled_model=problem.sampled_model,
            build_ensemble=problem.build_ensemble,
            noise_std=noise_std,
            discretization_error=estimate.compute_discretization_error(model),
            noise_summaries=tuple(summaries),
            map_member=model.build_ensemble(estimate.laplace.theta[None]),
        )
