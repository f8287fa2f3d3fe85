"""Optimising all parameters on successively finer grids, with restarts against local optima."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import RunError
from fluxid_cli.estimation.multistart import perturb_start_point, smooth_start_point
from fluxid_cli.estimation.noise_estimation import NoiseEstimator
from fluxid_cli.inference.optimizer import LaplaceApproximation
from fluxid_cli.model.grid_selection import (
    build_reference_grid,
    select_accurate_grid,
    select_affordable_grid,
)
from fluxid_cli.model.model import Model
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import Coefficient

# The gain in log density below which the optimiser stops. It is within a posterior's spread.
CONVERGENCE_TOLERANCE = 0.5

# The start points are compared on one coarse grid, with a looser tolerance. All are heuristic.
_MAX_COARSE_CELLS = 64
_MAX_COARSE_STEPS = 6
_COARSE_TOLERANCE = 2 * CONVERGENCE_TOLERANCE
# Rounds of selecting a grid and optimising on it, and the optimiser steps in each. Heuristic.
_REFINEMENT_COUNT = 2
_MAX_REFINEMENT_STEPS = 5

# Above this Péclet number (speed × length / D), shocks give the cost many minima. Heuristic.
_MAX_SMOOTH_PECLET_NUMBER = 100
_MAX_RESTARTS = 4  # heuristic
# The gain in log evidence after which another restart is tried. Heuristic.
_MIN_RESTART_GAIN = 10


class LocalOptimum(NamedTuple):
    laplace: LaplaceApproximation
    grid: ViscousSolver  # on which it was found


def find_local_optima(model: Model, start_points: list[Floats]) -> list[LocalOptimum]:
    """Optimise from `start_points`, restart while that helps, and return the optima, best first.

    The first run distorts the flux to compensate for nuisances that it has not yet fitted, and
    with shocks in the data the distortion persists. Each restart therefore keeps only the overall
    shape of the best flux. Restarts alternately reset and keep the other parameters.
    """
    optima = [optimize_coarse_to_fine(model, start_points)]
    if _is_diffusive(model, optima[0].laplace.theta) or not model.flux_model.has_local_optima:
        return optima
    is_nonparametric = model.flux_model.is_nonparametric
    build_start_point = smooth_start_point if is_nonparametric else perturb_start_point
    min_restarts = 2 if is_nonparametric else 1
    for restart_index in range(_MAX_RESTARTS):
        best = optima[0].laplace
        start = build_start_point(model, best.theta, keep_other_parameters=restart_index % 2 == 1)
        with suppress(RunError):  # its waves may be too fast to simulate
            optima.append(optimize_coarse_to_fine(model, [start]))
        optima.sort(key=lambda optimum: -optimum.laplace.log_evidence)
        has_stalled = optima[0].laplace.log_evidence < best.log_evidence + _MIN_RESTART_GAIN
        if has_stalled and restart_index + 1 >= min_restarts:
            break
    return optima


def optimize_coarse_to_fine(model: Model, start_points: list[Floats]) -> LocalOptimum:
    """Optimise each start point on a coarse grid, then the best of them on an accurate one.

    The coarse grid's numerical diffusion smooths the cost. On the accurate grid, the estimated
    discretisation error is subtracted from the data and its square is added to their variance.
    """
    estimator = NoiseEstimator(model)
    first_member = model.build_ensemble(start_points[0][None])
    grid = select_affordable_grid(model, first_member, _MAX_COARSE_CELLS)
    optimizer = estimator.build_optimizer(grid)
    coarse_fits = (
        optimizer.minimize_cost(theta, _MAX_COARSE_STEPS, _COARSE_TOLERANCE)
        for theta in start_points
    )
    fit = max(coarse_fits, key=lambda coarse_fit: coarse_fit.log_evidence)
    for _ in range(_REFINEMENT_COUNT):
        member = model.build_ensemble(fit.theta[None])
        grid = select_accurate_grid(model, member, fit.likelihood.effective_sigma)
        estimator.discretization_error = estimate_discretization_error(model, grid, fit.theta)
        fit = estimator.build_optimizer(grid).minimize_cost(
            fit.theta, _MAX_REFINEMENT_STEPS, CONVERGENCE_TOLERANCE, fit.effective_parameter_count
        )
    return LocalOptimum(fit, grid)


def estimate_discretization_error(model: Model, grid: ViscousSolver, theta: Floats) -> Floats:
    """Return the reference solver's predictions minus those of `grid`, dimensionless, (data,).

    The reference is the model's stated solver, or else a finer grid. A failed solve gives zeros.
    """
    reference_solver = model.solver or build_reference_grid(grid)
    member = model.build_ensemble(theta[None])
    reference_predictions = model.build_simulator(reference_solver)(member)[0]
    return np.nan_to_num(reference_predictions - model.build_simulator(grid)(member)[0])


def _is_diffusive(model: Model, theta: Floats) -> bool:
    """Return whether the total D at `theta` is so large that the solution has no sharp shocks."""
    law = model.build_ensemble(theta[None]).law
    diffusion = law.compute_coefficients(model.flux_model.nodes).get(Coefficient.DIFFUSION)
    if diffusion is None:
        return False
    length = min(experiment.scenario.length for experiment in model.training_experiments)
    return bool(_MAX_SMOOTH_PECLET_NUMBER * diffusion.mean() > model.flux_model.speed * length)
