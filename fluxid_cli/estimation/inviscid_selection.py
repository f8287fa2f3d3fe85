"""Choosing between the full model and its inviscid submodel, which front tracking solves.

Candidates are compared by their profile negative log-likelihood (NLL): the NLL at the noise level
that their own residuals imply.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.estimation.grid_continuation import optimize_coarse_to_fine
from fluxid_cli.estimation.multistart import QUICK_PILOT, THOROUGH_PILOT, run_pilot_sampler
from fluxid_cli.estimation.noise_estimation import NoiseEstimator
from fluxid_cli.inference.optimizer import LaplaceApproximation
from fluxid_cli.model.grid_selection import build_reference_grid
from fluxid_cli.model.model import Model
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import Coefficient, ConservationLaw

# The next three are differences in log-likelihood, and heuristic.
# A few more parameters gain this much by chance.
_MIN_SIGNIFICANT_GAIN = 3
# A fit this far behind the best one overestimates the noise by about 6%.
_MAX_ACCEPTABLE_DEFICIT = 25
# The thorough pilot run gains less than this on the quick one.
_MAX_RECOVERABLE_DEFICIT = 50

# D / (speed × cell width). It is a fifth of the numerical diffusion of an upwind scheme.
_MAX_SUBGRID_DIFFUSION = 0.1
_FAILED_PREDICTION = 1e9  # replaces NaN, so that a failed solve ranks last


class _Candidate(NamedTuple):
    nll: float
    theta: Floats  # of the inviscid model


def select_inviscid_model(
    inviscid_model: Model,
    model: Model,
    fit: LaplaceApproximation,
    grid: ViscousSolver,
    rng: np.random.Generator,
) -> Floats | None:
    """Return the best θ of `inviscid_model`, or None if `model` should be kept.

    Args:
        inviscid_model: The submodel, with a stated solver.
        model: The full model. If it can be sampled from its prior, it is the inviscid model
            itself, and this function only improves θ.
        fit: The optimum of `model`.
        grid: The grid on which `fit` was found.
    """
    assert inviscid_model.solver
    # The minimal model has neither the additional terms nor nuisances. It is fitted on a grid.
    minimal_model = replace(inviscid_model, solver=None, nuisances=())
    minimal_start = minimal_model.prior.embed_parameters(model.prior, fit.theta)
    minimal_fit = optimize_coarse_to_fine(minimal_model, [minimal_start]).laplace
    evidence_gain = fit.log_evidence - minimal_fit.log_evidence
    appears_inviscid = evidence_gain < _MIN_SIGNIFICANT_GAIN or _has_negligible_terms(
        model, fit, grid
    )
    overfitting_gain = fit.effective_parameter_count / 2  # in log-likelihood
    full_nll = _compute_profile_nll(model, build_reference_grid(grid), fit.theta)
    target_nll = full_nll + _MIN_SIGNIFICANT_GAIN + overfitting_gain

    prior, solver = inviscid_model.prior, inviscid_model.solver

    def evaluate_candidate(theta: Floats, penalty: float = 0) -> _Candidate:
        return _Candidate(_compute_profile_nll(inviscid_model, solver, theta) + penalty, theta)

    minimal_theta = prior.embed_parameters(minimal_model.prior, minimal_fit.theta, fill_value=0)
    candidates = [evaluate_candidate(minimal_theta)]
    # An error in a sensor's position can mimic a shock speed, so the fitted nuisances are
    # considered only if they improve the fit significantly.
    if evidence_gain > _MIN_SIGNIFICANT_GAIN + overfitting_gain:
        full_theta = prior.embed_parameters(model.prior, fit.theta)
        candidates.append(evaluate_candidate(full_theta, penalty=overfitting_gain))

    is_preferred = appears_inviscid or model.can_sample_from_prior
    for sampler in (QUICK_PILOT, THOROUGH_PILOT):
        pilot_theta = run_pilot_sampler(inviscid_model, fit.likelihood.sigma, sampler, rng)
        candidates.append(evaluate_candidate(pilot_theta))
        best = min(candidates, key=lambda candidate: candidate.nll)
        deficit = best.nll - target_nll
        if _is_conclusive(deficit, is_preferred):
            break

    max_deficit = _MAX_RECOVERABLE_DEFICIT if appears_inviscid else 0
    return best.theta if model.can_sample_from_prior or deficit < max_deficit else None


def _is_conclusive(deficit: float, is_preferred: bool) -> bool:
    """Return whether no further pilot run is needed, given the best NLL minus the target NLL."""
    if is_preferred:
        return deficit < _MAX_ACCEPTABLE_DEFICIT
    return deficit < 0 or deficit > _MAX_RECOVERABLE_DEFICIT


def _compute_profile_nll(model: Model, solver: Solver, theta: Floats) -> float:
    """Return the NLL of `theta` up to a constant, with the noise estimated from its residuals."""
    posterior = model.build_posterior(solver)
    predictions = np.nan_to_num(posterior.predict_observations(theta[None]), nan=_FAILED_PREDICTION)
    residuals = posterior.observations - predictions
    likelihood = NoiseEstimator(model).estimate_likelihood(residuals[0], 0)
    log_normalization = likelihood.weights @ np.log(likelihood.sigma)
    return float(likelihood.compute_cost(residuals)[0] + log_normalization)


def _has_negligible_terms(model: Model, fit: LaplaceApproximation, grid: ViscousSolver) -> bool:
    """Return whether the terms that front tracking lacks leave the predictions nearly unchanged."""
    member = model.build_ensemble(fit.theta[None])
    # At a shock, a D below the grid's resolution only adjusts the numerical smearing. Its effect
    # is no evidence of diffusion, so it stays in both predictions.
    keep_diffusion = _has_subgrid_diffusion(model, member.law, grid)
    kept_terms = tuple(
        term
        for term in member.law.terms
        if FrontTrackingSolver().supports_term(type(term))
        or (keep_diffusion and term.coefficients <= {Coefficient.FLUX, Coefficient.DIFFUSION})
    )
    simulate = model.build_simulator(grid)
    change = simulate(member) - simulate(replace(member, law=ConservationLaw(kept_terms)))
    return bool(fit.likelihood.compute_cost(change)[0] < _MIN_SIGNIFICANT_GAIN)


def _has_subgrid_diffusion(model: Model, law: ConservationLaw, grid: ViscousSolver) -> bool:
    """Return whether the total D of `law`, if any, is far below the grid's numerical diffusion."""
    nodes = model.flux_model.nodes
    coefficients = law.compute_coefficients(nodes)
    if Coefficient.DIFFUSION not in coefficients:
        return True
    speed = np.median(abs(np.diff(coefficients[Coefficient.FLUX]))) / (nodes[1] - nodes[0])
    length = min(experiment.scenario.length for experiment in model.training_experiments)
    cell_width = length / grid.cells
    mean_diffusion = coefficients[Coefficient.DIFFUSION].mean()
    return bool(mean_diffusion < _MAX_SUBGRID_DIFFUSION * speed * cell_width)
