"""The maximum a posteriori (MAP) estimate of all parameters, nuisances included.

It determines the noise, the solver and the linearisation point that the sampler then uses.
`estimate_map` runs these stages in order:

1. Data reduction (`data_reduction`): average or subsample a large data set.
2. Multistart (`multistart`): optimise many simple fluxes on a coarse grid, without nuisances.
3. Grid continuation (`grid_continuation`): optimise all parameters from the best start points,
   refine the grid, and restart if shocks make local optima likely.
4. Model selection (`inviscid_selection`): switch to front tracking if the data show no term that
   it lacks.
5. Noise estimation (`noise_estimation`): fix the noise levels and the weights of correlated data
   from the residuals, then take a few last optimiser steps under that likelihood.

`marginalization` turns the result into the posterior that is sampled.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.estimation.data_reduction import reduce_observations
from fluxid_cli.estimation.grid_continuation import (
    CONVERGENCE_TOLERANCE,
    estimate_discretization_error,
    find_local_optima,
)
from fluxid_cli.estimation.inviscid_selection import select_inviscid_model
from fluxid_cli.estimation.multistart import find_start_points
from fluxid_cli.estimation.noise_estimation import NoiseEstimator
from fluxid_cli.inference.correlated_errors import ErrorCorrelation
from fluxid_cli.inference.optimizer import LaplaceApproximation
from fluxid_cli.inference.scores import compute_rms
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.grid_selection import build_reference_grid
from fluxid_cli.model.model import Model
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.progress import ProgressCallback

# Optimiser steps after the noise is fixed. Heuristic.
_MAX_FINAL_STEPS = 3
# RMS discretisation error, in noise standard deviations, above which predictions are corrected.
# Uncorrected, it would widen their interval by √(1 + 0.5²) - 1, about a tenth.
_MAX_UNCORRECTED_ERROR = 0.5
# The reference grid's own error, over the correction. A first-order scheme keeps 1/3 of its error
# on three times the cells, and the correction is the other 2/3.
_REMAINING_ERROR_FRACTION = 0.5
_PROGRESS_LABEL = "finding the best fit"


@dataclass(frozen=True)
class MapEstimate:
    """The optimum, with the noise and the solver that were selected there.

    Arrays have shape (data,) and are dimensionless, like the training data of `model`.

    Attributes:
        model: The selected model, with the reduced training data.
        laplace: The optimum θ and the linearisation around it.
        solver: The solver for the sampler.
        sigma: The noise standard deviations, without the discretisation error.
        error_correlations: One per noise group, or none if the noise model has no model error.
        discretization_uncertainty: One standard deviation of the error that the corrected data
            still have. It is fully correlated between the data.
        reference_solver: A finer grid, if the error of `solver` would show in predictions.
        optima: All local optima that the search reached, best first.
    """

    model: Model
    laplace: LaplaceApproximation
    solver: Solver
    sigma: Floats
    error_correlations: list[ErrorCorrelation]
    discretization_uncertainty: Floats
    reference_solver: Solver | None
    optima: list[LaplaceApproximation] = field(default_factory=list)

    def compute_discretization_error(self, model: Model) -> Floats:
        """Return what to add to the solver's predictions of all data of `model`, in model units."""
        if not self.reference_solver:
            return np.zeros(sum(len(experiment.observations) for experiment in model.experiments))
        member = model.build_ensemble(self.laplace.theta[None])
        nodes = model.flux_model.nodes
        fine = ForwardModel(self.reference_solver, nodes, model.experiments)(member)[0]
        coarse = ForwardModel(self.solver, nodes, model.experiments)(member)[0]
        return np.nan_to_num(fine - coarse)


def estimate_map(model: Model, rng: np.random.Generator, progress: ProgressCallback) -> MapEstimate:
    """Return the MAP estimate of `model`, or of its inviscid submodel if that fits as well."""
    model = replace(model, experiments=reduce_observations(model.training_experiments, rng))
    progress.update_progress(_PROGRESS_LABEL, 0)
    start_points = find_start_points(model, rng)
    progress.update_progress(_PROGRESS_LABEL, 0.3)
    optima = find_local_optima(model, start_points)
    fit, grid = optima[0]
    progress.update_progress(_PROGRESS_LABEL, 0.7)

    if inviscid_model := _build_inviscid_candidate(model):
        theta = select_inviscid_model(inviscid_model, model, fit, grid, rng)
        if theta is not None:
            return _finalize_estimate(inviscid_model, theta, grid, rng)

    # The correction from the grid to an inviscid solver holds only at the θ where it was computed.
    max_steps = 0 if model.is_inviscid else _MAX_FINAL_STEPS
    estimate = _finalize_estimate(
        model, fit.theta, grid, rng, max_steps, fit.effective_parameter_count
    )
    return replace(estimate, optima=[optimum.laplace for optimum in optima])


def _build_inviscid_candidate(model: Model) -> Model | None:
    """Return the inviscid model that may replace `model`, with the same reduced data."""
    candidate = model if model.can_sample_from_prior else model.inviscid_model
    if candidate is None:
        return None
    return replace(candidate, experiments=model.experiments, solve_counter=model.solve_counter)


def _finalize_estimate(
    model: Model,
    theta: Floats,
    grid: ViscousSolver,
    rng: np.random.Generator,
    max_steps: int = 0,
    effective_parameter_count: float = 0,
) -> MapEstimate:
    """Fix the noise from the residuals at `theta`, then take up to `max_steps` optimiser steps.

    The noise is estimated only once. Iterating would feed back: down-weighted data leave larger
    correlated residuals, which would lower the weights again.
    """
    estimator = NoiseEstimator(model)
    discretization_error = estimate_discretization_error(model, grid, theta)
    estimator.discretization_error = discretization_error
    optimizer = estimator.build_optimizer(grid)
    initial_fit = optimizer.minimize_cost(theta, 0, 0, effective_parameter_count)  # no steps
    error_correlations = estimator.fix_noise_parameters(initial_fit, rng)
    fit = optimizer.minimize_cost(
        theta, max_steps, CONVERGENCE_TOLERANCE, effective_parameter_count
    )

    sigma = estimator.fixed_sigma
    uncertainty: Floats = np.zeros(sigma.size)
    reference_solver = None
    if not model.solver:  # a stated solver is its own reference
        uncertainty = _REMAINING_ERROR_FRACTION * discretization_error
        if compute_rms(discretization_error / sigma) > _MAX_UNCORRECTED_ERROR:
            reference_solver = build_reference_grid(grid)
    return MapEstimate(
        model, fit, model.solver or grid, sigma, error_correlations, uncertainty, reference_solver
    )
