"""Fitting candidate flux laws under one shared likelihood, so that their evidences compare.

The shared problem is that of the nonparametric flux. Its data, noise and nuisances stay fixed.
"""

from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import RunError
from fluxid_cli.estimation.marginalization import MarginalizedProblem
from fluxid_cli.estimation.multistart import find_start_points, get_flux_columns
from fluxid_cli.inference.optimizer import LaplaceApproximation, MapOptimizer
from fluxid_cli.model.components.flows import FluxOffset
from fluxid_cli.model.components.flux_discrepancy import FluxDiscrepancy
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.model.grid_selection import CELL_COUNTS, select_affordable_grid
from fluxid_cli.model.model import Model
from fluxid_cli.pde.solvers.base import MAX_SPEED_RATIO, Solver
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import Coefficient

# All constants of this module are heuristic.

# Start points that take their other parameters from the shared MAP estimate.
_SHARED_START_COUNT = 100
# The start points of lowest cost that are optimised, besides the law's own best one.
_OPTIMIZED_START_COUNT = 3
_MAX_OPTIMIZER_STEPS = 15
_OPTIMIZER_TOLERANCE = 0.3  # in log density
# The limit on wave speeds, as a multiple of the fitted ones. Without it, the sampler of a poorly
# fitting law would drift to ever more expensive solves.
_MAX_SPEED_FACTOR = 4
# In log-likelihood. A law this far behind the shared fit needs only a rough evidence.
_MAX_COMPETITIVE_DEFICIT = 30
_COARSEST_GRID = ViscousSolver(CELL_COUNTS[0], use_limiter=True, implicit_steps=3 * CELL_COUNTS[0])


def marginalize_candidate(
    shared: MarginalizedProblem, flux_model: FluxModel, rng: np.random.Generator
) -> MarginalizedProblem:
    """Return `shared` with `flux_model` as its flux, centred on that law's own optimum.

    Args:
        flux_model: It must have the same nodes as the flux model of `shared`.

    Raises:
        RunError: If no flux of this law can be simulated.
    """
    sampled_model = _replace_flux_model(shared.sampled_model, flux_model)
    full_model = _replace_flux_model(shared.full_model, flux_model)
    fit = _fit_candidate(shared, sampled_model, rng)
    is_poor_fit = _compute_cost_deficit(shared, fit) > _MAX_COMPETITIVE_DEFICIT
    solver, observations = _adapt_solver(shared, sampled_model, fit.theta, is_poor_fit)

    full_prior, sampled_prior = full_model.prior, sampled_model.prior
    map_point = full_prior.embed_parameters(shared.full_model.prior, shared.map_point)
    blocks = [block for block in sampled_prior.blocks if block in full_prior.blocks]
    map_point[full_prior.get_columns(blocks)] = fit.theta[sampled_prior.get_columns(blocks)]
    laplace = shared.estimate.laplace._replace(theta=map_point)
    estimate = replace(shared.estimate, model=full_model, laplace=laplace, solver=solver, optima=[])
    return replace(
        shared,
        estimate=estimate,
        full_model=full_model,
        sampled_model=sampled_model,
        map_point=map_point,
        observations=observations,
    )


def _replace_flux_model(model: Model, flux_model: FluxModel) -> Model:
    """Swap the flux model, and drop the components that only a nonparametric flux has."""
    components = [
        component
        for component in model.components
        if not isinstance(component, FluxDiscrepancy | FluxOffset)
    ]
    return replace(model, flux_model=flux_model, components=components)


def _fit_candidate(
    shared: MarginalizedProblem, model: Model, rng: np.random.Generator
) -> LaplaceApproximation:
    """Optimise `model` under the shared likelihood. The result's residuals are decorrelated."""
    start_points = _build_start_points(shared, model, rng)
    solver, observations = _adapt_solver(shared, model, start_points[0])
    likelihood = shared.posterior.likelihood
    predict_observations = model.build_posterior(solver).predict_observations
    decorrelated_data = likelihood.remove_correlation(observations)

    def predict_decorrelated(theta: Floats) -> Floats:
        return likelihood.remove_correlation(predict_observations(theta))

    costs = likelihood.compute_cost(decorrelated_data - predict_decorrelated(start_points))
    best_rows = {0, *costs.argsort()[:_OPTIMIZED_START_COUNT]}
    solvable_rows = [row for row in best_rows if np.isfinite(costs[row])]
    if not solvable_rows:
        raise RunError("no flux of this law could be simulated")
    optimizer = MapOptimizer(
        model.prior, predict_decorrelated, decorrelated_data, lambda *_: likelihood
    )
    fits = [
        optimizer.minimize_cost(theta, _MAX_OPTIMIZER_STEPS, _OPTIMIZER_TOLERANCE)
        for theta in start_points[solvable_rows]
    ]
    return max(fits, key=lambda fit: fit.log_evidence)


def _build_start_points(
    shared: MarginalizedProblem, model: Model, rng: np.random.Generator
) -> Floats:
    """Return θ (count, parameters): the law's own start points, best first, then random fluxes.

    The latter have the shared estimate's other parameters, such as D, which suit a law that is
    close to the shared flux.
    """
    multistart_points = np.array(find_start_points(model, rng))
    shared_theta = model.prior.embed_parameters(shared.full_model.prior, shared.map_point)
    shared_points = np.tile(shared_theta, (_SHARED_START_COUNT, 1))
    flux_columns = get_flux_columns(model)
    random_fluxes = model.flux_model.draw_start_points(rng, _SHARED_START_COUNT - 1)
    shared_points[:, flux_columns] = np.vstack([multistart_points[0, flux_columns], random_fluxes])
    return np.vstack([multistart_points, shared_points])


def _compute_cost_deficit(shared: MarginalizedProblem, fit: LaplaceApproximation) -> float:
    """Return the negative log-likelihood of `fit` minus that of the shared MAP estimate."""
    posterior, likelihood = shared.posterior, shared.posterior.likelihood
    theta = shared.sampled_model.prior.embed_parameters(shared.full_model.prior, shared.map_point)
    residuals = posterior.observations - posterior.predict_observations(theta[None])
    both_residuals = np.vstack([likelihood.remove_correlation(residuals), fit.residuals])
    shared_cost, candidate_cost = likelihood.compute_cost(both_residuals)
    return float(candidate_cost - shared_cost)


def _adapt_solver(
    shared: MarginalizedProblem, model: Model, theta: Floats, is_poor_fit: bool = False
) -> tuple[Solver, Floats]:
    """Return the solver for a candidate near `theta`, and the data (data,) corrected for it.

    The shared grid is kept unless the fit is poor, or `theta` has so large a D that explicit steps
    on that grid cost too much. The correction is the difference between the two grids at `theta`.
    """
    shared_solver = shared.estimate.solver
    if not isinstance(shared_solver, ViscousSolver):
        return shared_solver, shared.posterior.observations
    member = model.build_ensemble(theta[None])
    if is_poor_fit:
        grid = _COARSEST_GRID
    else:
        affordable = select_affordable_grid(model, member, shared_solver.cells)
        is_too_costly = affordable.cells < shared_solver.cells and not shared_solver.implicit_steps
        grid = affordable if is_too_costly else shared_solver

    nodes = model.flux_model.nodes
    flux = member.law.compute_coefficients(nodes)[Coefficient.FLUX]
    max_wave_speed = abs(np.diff(flux)).max() / (nodes[1] - nodes[0])
    speed_limit = _MAX_SPEED_FACTOR * max(max_wave_speed, model.flux_model.speed)
    solver = replace(grid, typical_speed=speed_limit / MAX_SPEED_RATIO)
    predictions = model.build_simulator(solver)(member)[0]
    correction = predictions - model.build_simulator(shared_solver)(member)[0]
    return solver, shared.posterior.observations + np.nan_to_num(correction)
