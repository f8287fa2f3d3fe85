"""The public function `solve`, which runs a solver on plain arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import InputError, require
from fluxid_cli.pde.boundary_conditions import (
    OPEN_BOUNDARY,
    SERIES_BOUNDARY_TYPES,
    WALL_BOUNDARY,
    BoundaryCondition,
    BoundaryType,
)
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.probes import Probes
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.solvers.rusanov import RusanovSolver
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import ConservationLaw

# Relative tolerances for rounding in the caller's arrays. All are heuristic.
_POSITION_TOLERANCE = 1e-12  # of the domain's length
_ZERO_FLUX_TOLERANCE = 1e-9  # of the largest |f|
_NODE_SPACING_TOLERANCE = 1e-4  # of the smallest spacing


def solve(
    nodes: ArrayLike,
    fluxes: ArrayLike,
    c0: ArrayLike,
    dx: float,
    times: ArrayLike,
    at: ArrayLike | None = None,
    solver: str = "rusanov",
    diffusion: ArrayLike | None = None,
    boundary: Any = "open",
) -> Floats:
    """Solve c_t + f(c)_x = (D(c) c_x)_x for an ensemble of piecewise linear fluxes.

    Args:
        nodes: Evenly spaced, increasing values of c, shape (P,).
        fluxes: The values of f at the nodes, shape (members, P).
        c0: The initial cell averages from x = 0, shape (cells,).
        dx: The cell width.
        times: The output times, non-negative and in increasing order.
        at: The output positions, or None for the average over each cell.
        solver: "rusanov", "exact" (front tracking) or "viscous".
        diffusion: D at the nodes, broadcast to (members, P). It needs `solver="viscous"`.
        boundary: One condition for both sides, or a pair (left, right). A condition is "open",
            "wall", a value of c, or a mapping such as `{"times": [0, 3], "feed": [1, 0]}`. On a
            grid, c accumulates at a wall until f is zero, if necessary beyond the nodes.

    Returns:
        c, shape (members, times, positions). A member that exceeds the work limit is NaN.
    """
    nodes = _to_finite_array("nodes", nodes, 1)
    fluxes = _to_finite_array("fluxes", fluxes, 2)
    c0 = _to_finite_array("c0", c0, 1)
    times = _to_finite_array("times", times, 1)
    _validate_arrays(nodes, fluxes, c0, dx, times)
    positions = _parse_positions(at, c0.size, dx)
    scheme = _build_solver(solver, c0.size)
    scenario = _build_scenario(nodes, c0, dx, boundary)
    diffusion_table = None if diffusion is None else _parse_diffusion(diffusion, fluxes.shape)
    law = ConservationLaw.from_tables(fluxes, diffusion_table)
    if solver == "exact":
        _validate_walls(fluxes, scenario)

    simulate = scheme.prepare_scenario(nodes, scenario, Probes.from_grid(times, positions))
    sensor_width = dx if at is None else 0.0
    return simulate(law, sensor_width).reshape(len(fluxes), times.size, positions.size)


def _build_solver(name: str, cell_count: int) -> Solver:
    solvers = RusanovSolver(cell_count), FrontTrackingSolver(), ViscousSolver(cell_count)
    solvers_by_name = {solver.name: solver for solver in solvers}
    require(name in solvers_by_name, "solver", "rusanov, exact or viscous", repr(name))
    return solvers_by_name[name]


def _build_scenario(nodes: Floats, c0: Floats, dx: float, boundary: Any) -> Scenario:
    conditions = boundary if isinstance(boundary, tuple | list) else (boundary, boundary)
    require(len(conditions) == 2, "boundary", "one condition, or a pair (left, right)", boundary)
    left, right = map(_parse_boundary_condition, conditions)
    jump_indices = (c0[1:] != c0[:-1]).nonzero()[0] + 1
    levels = np.concatenate((c0[:1], c0[jump_indices]))
    initial = PiecewiseConstant(levels, jump_indices * float(dx))
    return Scenario((0.0, c0.size * dx), (nodes[0], nodes[-1]), initial, left, right)


def _parse_positions(at: ArrayLike | None, cell_count: int, dx: float) -> Floats:
    if at is None:
        return (np.arange(cell_count) + 0.5) * dx
    positions = _to_finite_array("at", at, 1)
    length = cell_count * dx
    max_position = length * (1 + _POSITION_TOLERANCE)
    if positions.size and not 0 <= positions.min() <= positions.max() <= max_position:
        raise InputError(f"at: expected positions within [0, {length:g}]")
    return positions


def _parse_diffusion(values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    try:
        diffusion = np.broadcast_to(np.asarray(values, float), shape)
    except (TypeError, ValueError):
        raise InputError(f"diffusion: expected numbers that broadcast to {shape}") from None
    require(((diffusion >= 0) & (diffusion < np.inf)).all(), "diffusion", "finite numbers >= 0")
    return diffusion


def _parse_boundary_condition(condition: Any) -> BoundaryCondition:
    if isinstance(condition, str):
        expected = "open, wall, a value or a mapping"
        require(condition in ("open", "wall"), "boundary", expected, repr(condition))
        return WALL_BOUNDARY if condition == "wall" else OPEN_BOUNDARY
    if not isinstance(condition, Mapping):
        value = _to_finite_array("boundary", condition, 0)
        return BoundaryCondition.from_series(BoundaryType.DIRICHLET, value)

    keys = [key for key in condition if key != "times"]
    has_one_series = len(keys) == 1 and keys[0] in SERIES_BOUNDARY_TYPES
    require(has_one_series, "boundary", "times, and one of values, feed and flow", list(condition))
    (key,) = keys
    values = _to_finite_array("boundary", np.atleast_1d(condition[key]), 1)
    times = _to_finite_array("boundary", np.atleast_1d(condition.get("times", 0)), 1)
    is_valid = values.size == times.size > 0 and (np.diff(times) > 0).all()
    require(is_valid, "boundary", f"increasing times, and one of {key} for each")
    return BoundaryCondition.from_series(SERIES_BOUNDARY_TYPES[key], values, times)


def _to_finite_array(name: str, values: ArrayLike, ndim: int) -> Floats:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        raise InputError(f"{name}: expected an array of numbers") from None
    if array.ndim != ndim or not np.isfinite(array).all():
        raise InputError(f"{name}: expected a {ndim}-D array of finite numbers")
    return array


def _validate_arrays(nodes: Floats, fluxes: Floats, c0: Floats, dx: float, times: Floats) -> None:
    spacings = nodes[1:] - nodes[:-1]
    if nodes.size < 2 or not 0 < spacings.max() <= spacings.min() * (1 + _NODE_SPACING_TOLERANCE):
        raise InputError("nodes: expected at least 2 evenly spaced, increasing values")
    if fluxes.shape[1] != nodes.size:
        raise InputError(f"fluxes: expected shape (members, {nodes.size}), got {fluxes.shape}")
    if c0.size < 3:
        raise InputError("c0: expected at least 3 cells")
    if not 0 < dx < np.inf:
        raise InputError(f"dx: expected a positive number, got {dx}")
    if times.size and (times[0] < 0 or (times[1:] < times[:-1]).any()):
        raise InputError("times: expected non-negative times in increasing order")


def _validate_walls(fluxes: Floats, scenario: Scenario) -> None:
    """At a wall, c moves to where f is zero. Front tracking cannot follow it beyond the nodes."""
    expected = "no wall for solver exact, unless f is zero at the first and the last node"
    for condition, sign in ((scenario.left, 1), (scenario.right, -1)):
        if condition is WALL_BOUNDARY:
            tolerance = _ZERO_FLUX_TOLERANCE * abs(fluxes).max(initial=0)
            is_bounded_below = (sign * fluxes[:, 0] <= tolerance).all()
            is_bounded_above = (sign * fluxes[:, -1] >= -tolerance).all()
            require(is_bounded_below and is_bounded_above, "boundary", expected)
