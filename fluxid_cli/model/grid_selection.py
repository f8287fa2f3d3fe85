"""Choosing the viscous solver's cell count, and explicit or implicit time steps.

Cost is counted in explicit updates of one cell.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.model import Model
from fluxid_cli.pde.solvers.viscous import ViscousSolver, count_graded_steps, has_graded_steps
from fluxid_cli.pde.terms import Coefficient, Coefficients, ConservationLaw

# Multiples of the SIMD width, each about twice the work of the last.
CELL_COUNTS = (16, 32, 48, 64, 96, 128, 192, 256)
# A grid is accurate if this quantile of its difference from one twice as fine is below this
# fraction of the noise. Data at shocks never converge; the fit is corrected for them instead.
_ERROR_QUANTILE = 0.95
_MAX_ERROR_OVER_NOISE = 0.25
_STEP_OVERHEAD = 40  # updates: the two boundaries of one step, as profiled
_IMPLICIT_UPDATE_COST = 25  # updates, as profiled
_REFERENCE_REFINEMENT = 3
_MIN_IMPLICIT_SPEEDUP = 3  # heuristic: a saving that is worth a smeared front
_MIN_IMPLICIT_STEPS_PER_CELL = 3  # their error is then about that of the grid


class _CostedGrid(NamedTuple):
    solver: ViscousSolver
    cost: float


def refine_grid(grid: ViscousSolver, factor: int) -> ViscousSolver:
    return replace(grid, cells=factor * grid.cells, implicit_steps=factor * grid.implicit_steps)


def build_reference_grid(grid: ViscousSolver) -> ViscousSolver:
    """Return the grid to which a fit is corrected. Its steps adapt, to keep fronts sharp."""
    return replace(grid, cells=_REFERENCE_REFINEMENT * grid.cells, implicit_steps=0)


def select_affordable_grid(
    model: Model, member: Ensemble, max_cells: int = CELL_COUNTS[-1]
) -> ViscousSolver:
    """Return the finest grid of at most `max_cells` that solves `member` within the budget."""
    grids = [_plan_model_grid(model, member, n) for n in CELL_COUNTS if n <= max_cells]
    return _select_finest(grids, model.flux_model.max_solve_cost)


def select_accurate_grid(model: Model, member: Ensemble, sigma: Floats) -> ViscousSolver:
    """Return the coarsest grid whose error is well below the dimensionless noise `sigma` (data,).

    The search ends at the finest affordable grid. It goes one further if that is the coarsest of
    all and its error exceeds the noise.
    """
    affordable_cells = select_affordable_grid(model, member).cells
    for cells in CELL_COUNTS:
        grid = _plan_model_grid(model, member, cells).solver
        coarse = model.build_simulator(grid)(member)
        fine = model.build_simulator(refine_grid(grid, 2))(member)
        error = np.quantile(abs(fine - coarse) / sigma, _ERROR_QUANTILE)
        if cells < affordable_cells:
            if error < _MAX_ERROR_OVER_NOISE and cells > CELL_COUNTS[0]:
                break
        elif error < 1 or cells > CELL_COUNTS[0]:
            break
    return grid


def select_forecast_grid(
    law: ConservationLaw,
    nodes: Floats,
    experiment: Experiment,
    speed: float,
    max_cost: float,
    min_cells: int = 0,
) -> ViscousSolver:
    """Return the finest grid on which a typical member of `law` costs at most `max_cost`."""
    cell_counts = [n for n in (*CELL_COUNTS, 2 * CELL_COUNTS[-1]) if n >= min_cells] or [min_cells]
    coefficients = law.compute_coefficients(nodes)
    fluxes = coefficients[Coefficient.FLUX]
    median_member = abs(np.diff(fluxes)).max(axis=1).argsort()[len(law) // 2]
    typical = {Coefficient.FLUX: fluxes[median_member]}
    if Coefficient.DIFFUSION in coefficients:
        typical[Coefficient.DIFFUSION] = np.median(coefficients[Coefficient.DIFFUSION], axis=0)
    grids = [_plan_grid([experiment], nodes, speed, typical, cells) for cells in cell_counts]
    return _select_finest(grids, max_cost)


def _select_finest(grids: list[_CostedGrid], max_cost: float) -> ViscousSolver:
    return next((grid for grid in reversed(grids) if grid.cost <= max_cost), grids[0]).solver


def _plan_model_grid(model: Model, member: Ensemble, cells: int) -> _CostedGrid:
    nodes, speed = model.flux_model.nodes, model.flux_model.speed
    coefficients = member.law.compute_coefficients(nodes)
    return _plan_grid(model.training_experiments, nodes, speed, coefficients, cells)


def _plan_grid(
    experiments: Sequence[Experiment],
    nodes: Floats,
    speed: float,
    coefficients: Coefficients,
    cells: int,
) -> _CostedGrid:
    """Choose explicit or implicit steps on `cells` cells, and estimate the cost of one solve."""
    wave_speeds = abs(np.diff(coefficients[Coefficient.FLUX])) / (nodes[1] - nodes[0])
    max_diffusion = np.max(coefficients.get(Coefficient.DIFFUSION, 0))
    runs = [(e.scenario, e.observations.t) for e in experiments]
    inverse_dx = cells / np.array([scenario.length for scenario, _ in runs])
    durations = np.array([t.max() - scenario.start_time for scenario, t in runs])
    rate_integrals = np.array(
        [scenario.rate.integrate_between(scenario.start_time, t).max() for scenario, t in runs]
    )
    advective_steps = rate_integrals * inverse_dx * wave_speeds.max()
    diffusive_steps = durations * inverse_dx**2 * 3 * max_diffusion
    explicit_cost = (cells + _STEP_OVERHEAD) * np.maximum(advective_steps, diffusive_steps).sum()

    implicit_steps = _MIN_IMPLICIT_STEPS_PER_CELL * cells
    if all(has_graded_steps(scenario) for scenario, _ in runs):
        total_steps = sum(count_graded_steps(s, t.max(), implicit_steps) for s, t in runs)
    else:
        cells_crossed = (rate_integrals * inverse_dx).max() * np.median(wave_speeds)
        implicit_steps = int(max(implicit_steps, cells_crossed))
        total_steps = implicit_steps * len(runs)
    implicit_cost = _IMPLICIT_UPDATE_COST * cells * total_steps

    # Implicit steps smear a front, so they are for a stiff D, or for a large saving.
    is_stiff = diffusive_steps.sum() > advective_steps.sum()
    speedup = 1 if is_stiff else _MIN_IMPLICIT_SPEEDUP
    is_implicit = speedup * implicit_cost < explicit_cost
    solver = ViscousSolver(cells, True, speed, implicit_steps if is_implicit else 0)
    # Several experiments get a larger budget in all, but a smaller one each.
    cost = (implicit_cost if is_implicit else explicit_cost) / np.sqrt(len(runs))
    return _CostedGrid(solver, cost)
