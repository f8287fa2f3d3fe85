"""A surrogate likelihood that needs no solves: the data as linear in the law's coordinates.

With u(θ) the `SurrogateCoordinates` of the law, u₀ their value at the MAP estimate, r the whitened
residuals there and A the whitened Jacobian of the predictions with respect to u,

    log L̃(θ) = -β/2 ‖(u(θ) - u₀) A - r‖² + constant.

A and r are projected on the span of A's rows, so an evaluation's cost is independent of the number
of data. The map u(θ) is evaluated exactly.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.optimizer import sample_laplace_approximation
from fluxid_cli.inference.posterior import Posterior, SurrogateLikelihood
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.model import Model
from fluxid_cli.model.surrogate_coordinates import SurrogateCoordinates
from fluxid_cli.pde.solvers.base import Solver

# In latent units. u(θ) involves no solver, so any small step gives its derivatives.
_FINITE_DIFFERENCE_STEP = 1e-5
# β. Below 1, it makes the surrogate posterior wide enough to cover the exact one. Heuristic.
_TEMPERING_EXPONENT = 0.6
_MIN_STEP_LENGTH = 1e-9  # avoids 0 / 0 for a step that the law cannot take in either direction


def build_linear_surrogate(
    model: Model, solver: Solver, posterior: Posterior, centre: Floats
) -> SurrogateLikelihood:
    """Linearise the likelihood of `posterior` around θ = `centre`, of shape (1, parameters)."""
    member = model.build_ensemble(centre)
    simulate = model.build_simulator(solver)
    length = min(experiment.scenario.length for experiment in model.training_experiments)
    coordinates = model.flux_model.build_surrogate_coordinates(member.law, length)
    origin = coordinates.compute_coordinates(member.law)[0]

    derivatives = _differentiate_along_steps(simulate, member, coordinates, origin)
    basis, triangular = np.linalg.qr(_whiten_values(derivatives, posterior.likelihood).T)
    residuals = posterior.observations - simulate(member)[0]
    projected_residuals = _whiten_values(residuals, posterior.likelihood) @ basis
    step_norms = np.linalg.norm(coordinates.steps, axis=1)
    inverse_steps = np.linalg.pinv(coordinates.steps / step_norms[:, None]) / step_norms
    coordinate_jacobian = inverse_steps @ triangular.T  # A, (coordinates, basis vectors)

    def compute_displacements(theta: Floats) -> Floats:
        return coordinates.compute_coordinates(model.build_ensemble(theta).law) - origin

    displacements = compute_displacements(centre + _FINITE_DIFFERENCE_STEP * np.eye(centre.size))
    parameter_jacobian = displacements / _FINITE_DIFFERENCE_STEP @ coordinate_jacobian

    def compute_log_likelihood(theta: Floats) -> Floats:
        errors = compute_displacements(theta) @ coordinate_jacobian - projected_residuals
        squared_norms = np.einsum("ij,ij->i", errors, errors)
        return np.nan_to_num(-_TEMPERING_EXPONENT / 2 * squared_norms, nan=-np.inf)

    def draw_samples(rng: np.random.Generator, count: int) -> Floats:
        # Only the better half is kept, since a strongly nonlinear u(θ) puts some draws far off.
        scale = np.sqrt(_TEMPERING_EXPONENT)
        jacobian, scaled_residuals = scale * parameter_jacobian, scale * projected_residuals
        theta = sample_laplace_approximation(
            model.prior, centre[0], jacobian, scaled_residuals, rng, 2 * count
        )
        return theta[np.sort(np.argsort(-compute_log_likelihood(theta))[:count])]

    return SurrogateLikelihood(compute_log_likelihood, draw_samples)


def _differentiate_along_steps(
    simulate: Callable[[Ensemble], Floats],
    member: Ensemble,
    coordinates: SurrogateCoordinates,
    origin: Floats,
) -> Floats:
    """Return central differences (steps, data) of the predictions, per `coordinates.steps`."""
    steps = coordinates.steps

    def simulate_steps(sign: float) -> tuple[Floats, Floats]:
        """Return the predictions, and the signed fraction of each step that the law could take."""
        copies = member.take(np.zeros(len(steps), int))
        law = coordinates.build_law(origin + sign * steps, copies.law)
        displacements = coordinates.compute_coordinates(law) - origin
        fractions = (displacements * steps).sum(axis=1) / (steps**2).sum(axis=1)
        return simulate(replace(copies, law=law)), fractions

    forward_predictions, forward_fractions = simulate_steps(1)
    backward_predictions, backward_fractions = simulate_steps(-1)
    step_lengths = np.maximum(forward_fractions - backward_fractions, _MIN_STEP_LENGTH)
    return (forward_predictions - backward_predictions) / step_lengths[:, None]


def _whiten_values(values: Floats, likelihood: Likelihood) -> Floats:
    """Map `values` (..., data) to units in which the errors are independent standard normals."""
    return likelihood.remove_correlation(np.nan_to_num(values)) / likelihood.effective_sigma
