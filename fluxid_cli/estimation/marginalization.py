"""Marginalising the nuisance parameters, as linear effects around the MAP estimate.

This is the Bayesian approximation error method of Kaipio and Somersalo (2007). With ν the standard
normal nuisance modes and E their effect on the data, y ≈ g(θ) + Eᵀ ν + noise, so the sampler's
likelihood has the covariance diag(σ²) + Eᵀ E. Each draw of θ then gets a draw of ν | θ, y.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.estimation.identifiability import compute_identifiable_mask
from fluxid_cli.estimation.map_estimate import MapEstimate
from fluxid_cli.estimation.mode_mixture import shift_draws_to_modes
from fluxid_cli.estimation.surrogate import build_linear_surrogate
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.optimizer import get_scale_mask
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.model.components.base import FixedTerm, ModelComponent
from fluxid_cli.model.components.flux_discrepancy import FluxDiscrepancy
from fluxid_cli.model.components.measured_inputs import InitialLevelError
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.model import Model
from fluxid_cli.model.perturbations import InputPerturbation

# Multiplies the fitted prior scale of each nuisance, since those scales are plugged in and not
# integrated over. Tuned for the coverage of simulated rigs with faulty sensors (`make trust`).
NUISANCE_SCALE_INFLATION = 1.4
# In noise standard deviations. Smaller ripples of a fitted input follow the noise of its readings,
# and a viscous solver would take them for waves.
_DEADBAND_WIDTH = 1.0


@dataclass(frozen=True)
class MarginalizedProblem:
    """The posterior of the sampled parameters, and its map to the full parameter vector.

    Attributes:
        full_model: Every component, sampled or not.
        sampled_model: Only the sampled ones. Each nuisance is fixed at its MAP value.
        map_point: The MAP estimate, as θ of `full_model`.
        observations: The dimensionless data that `sampled_model` is fitted to, corrected for the
            solver's error and for the prior mean of the nuisances.
        nuisance_effects: E (nuisance modes, data), per prior standard deviation.
    """

    estimate: MapEstimate
    full_model: Model
    sampled_model: Model
    map_point: Floats
    observations: Floats
    likelihood: Likelihood
    nuisance_effects: Floats

    @cached_property
    def posterior(self) -> Posterior:
        solver = self.estimate.solver
        posterior = replace(
            self.sampled_model.build_posterior(solver),
            observations=self.observations,
            likelihood=self.likelihood,
        )
        if self.full_model.can_sample_from_prior:
            return posterior
        centre = self.map_point[None, _get_sampled_columns(self.full_model)]
        surrogate = build_linear_surrogate(self.sampled_model, solver, posterior, centre)
        return replace(posterior, surrogate=surrogate)

    def build_ensemble(self, theta: Floats, rng: np.random.Generator) -> Ensemble:
        """Return the full model's ensemble for the sampler's draws (draws, parameters)."""
        ensemble = self.full_model.build_ensemble(self.sample_nuisance_parameters(theta, rng))
        return shift_draws_to_modes(ensemble, self.estimate.model, self.estimate.optima, rng)

    def sample_nuisance_parameters(self, theta: Floats, rng: np.random.Generator) -> Floats:
        """Extend each row of `theta` to θ of the full model, by a draw of ν | θ, y.

        With S = E / σ and r = (y − g(θ)) / σ, that is N(P⁻¹ S r, P⁻¹), where P = I + S Sᵀ = L Lᵀ.
        """
        posterior, sigma = self.posterior, self.likelihood.effective_sigma
        whitened_effects = self.nuisance_effects / sigma
        projections = []
        for rows in posterior.split_batches(len(theta)):
            residuals = self.observations - posterior.predict_observations(theta[rows])
            projections.append((residuals / sigma) @ whitened_effects.T)
        projected = np.vstack(projections)
        precision = np.eye(len(whitened_effects)) + whitened_effects @ whitened_effects.T
        inverse_factor = np.linalg.inv(np.linalg.cholesky(precision))  # L⁻¹
        whitened = projected @ inverse_factor.T + rng.standard_normal(projected.shape)

        full_theta = np.tile(self.map_point, (len(theta), 1))
        full_theta[:, _get_sampled_columns(self.full_model)] = theta
        nuisance_columns = _get_nuisance_columns(self.full_model)
        full_theta[:, nuisance_columns] = NUISANCE_SCALE_INFLATION * whitened @ inverse_factor
        return full_theta


def marginalize_nuisances(estimate: MapEstimate) -> MarginalizedProblem:
    """Return the problem that the sampler solves, given the MAP estimate of all parameters."""
    model, laplace = estimate.model, estimate.laplace
    map_member = model.build_ensemble(laplace.theta[None])
    nuisance_columns = _get_nuisance_columns(model)
    nuisance_jacobian = laplace.jacobian[nuisance_columns]
    effects = NUISANCE_SCALE_INFLATION * nuisance_jacobian
    likelihood, residuals = _get_likelihood_and_residuals(estimate, map_member)
    likelihood = likelihood.add_low_rank_term(
        np.vstack([effects, estimate.discretization_uncertainty])
    )

    additions = _build_additional_components(estimate, map_member, likelihood)
    full_model = replace(model, components=[*model.components, *additions])
    sampled_model = fix_nuisances(full_model, map_member)
    map_point = full_model.prior.embed_parameters(model.prior, laplace.theta)

    # These data leave the MAP estimate's residuals, plus the part that the nuisances explain.
    predict_observations = sampled_model.build_posterior(estimate.solver).predict_observations
    predictions = predict_observations(map_point[None, _get_sampled_columns(full_model)])[0]
    observations = predictions + residuals + laplace.theta[nuisance_columns] @ nuisance_jacobian
    return MarginalizedProblem(
        estimate, full_model, sampled_model, map_point, observations, likelihood, effects
    )


def fix_nuisances(model: Model, member: Ensemble) -> Model:
    """Return the model of the training data in which each nuisance has its value in `member`."""
    deadband_width = 0.0 if model.solver else _DEADBAND_WIDTH
    experiments = [
        _apply_perturbation(experiment, member.get_perturbation(index), deadband_width)
        for index, experiment in enumerate(model.training_experiments)
    ]
    fixed_terms = [FixedTerm(member.law.require_term(t)) for t in model.nuisance_term_types]
    components = [*model.components, *fixed_terms]
    return replace(model, experiments=experiments, components=components, nuisances=())


def _get_sampled_columns(model: Model) -> Integers:
    return model.prior.get_columns(model.prior.blocks[: 1 + len(model.components)])


def _get_nuisance_columns(model: Model) -> Integers:
    """Return the columns of ν. The nuisances' scale hyperparameters stay at their MAP values."""
    columns = model.prior.get_columns(nuisance.block for nuisance in model.nuisances)
    return columns[~get_scale_mask(model.prior)[columns]]


def _get_likelihood_and_residuals(
    estimate: MapEstimate, map_member: Ensemble
) -> tuple[Likelihood, Floats]:
    """Return the optimiser's likelihood and residuals, as they apply to the sampler's solver."""
    model, laplace = estimate.model, estimate.laplace
    # The low-rank term is exact only for Gaussian errors, so outliers get a larger σ first.
    likelihood = laplace.likelihood.reweight_outliers(laplace.residuals)
    if not model.solver:
        return likelihood, laplace.residuals
    # The optimiser used a viscous grid in place of this solver. That grid's error no longer counts.
    sigma = likelihood.sigma / laplace.likelihood.sigma * estimate.sigma
    predictions = model.build_simulator(model.solver)(map_member)[0]
    residuals = model.training_data.value / model.observation_scales - predictions
    return replace(likelihood, sigma=sigma), residuals


def _build_additional_components(
    estimate: MapEstimate, map_member: Ensemble, likelihood: Likelihood
) -> list[ModelComponent]:
    """Return the sampled components whose priors depend on the MAP estimate."""
    model, data = estimate.model, estimate.model.training_data
    components: list[ModelComponent] = []
    if model.can_sample_from_prior:
        sigma = likelihood.effective_sigma * model.observation_scales
        for index, experiment in enumerate(model.training_experiments):
            rows = (data.experiment == index) & data.is_sensor
            if "initial" in experiment.input_uncertainties and rows.any():
                value_count = experiment.scenario.initial.values.size
                components.append(InitialLevelError(index, value_count, sigma[rows]))
    if not model.flux_model.has_shape_constraints:
        fixed_model = fix_nuisances(model, map_member)
        theta = fixed_model.prior.embed_parameters(model.prior, estimate.laplace.theta)[None]
        is_identifiable = compute_identifiable_mask(fixed_model, estimate.solver, theta, likelihood)
        if not is_identifiable.all():
            map_flux = map_member.law.flux[0]
            components.append(FluxDiscrepancy(model.flux_model, map_flux, ~is_identifiable))
    return components


def _apply_perturbation(
    experiment: Experiment, perturbation: InputPerturbation, deadband_width: float
) -> Experiment:
    uncertainties = experiment.input_uncertainties
    deadbands = {name: deadband_width * uncertainties[name].noise_std for name in uncertainties}
    scenario = perturbation.apply_to_scenario(experiment.scenario, deadbands)
    data = experiment.observations
    if sensors := perturbation.sensors:
        shifts = sensors.shift[0, sensors.find_nearest(data.coordinate)]
        shifted = (data.coordinate + shifts).clip(*scenario.domain)
        data = replace(data, coordinate=np.where(data.is_sensor, shifted, data.coordinate))
    return Experiment(experiment.name, scenario, data)
