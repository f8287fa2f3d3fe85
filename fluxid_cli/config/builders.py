"""Building solvers, initial conditions and boundary conditions from settings."""

import numpy as np

from fluxid_cli.config.settings import (
    BoundarySeries,
    BoundarySetting,
    ExactSettings,
    InitialState,
    RusanovSettings,
    SolverSettings,
    ViscousSettings,
)
from fluxid_cli.errors import require
from fluxid_cli.pde.boundary_conditions import (
    OPEN_BOUNDARY,
    SERIES_BOUNDARY_TYPES,
    WALL_BOUNDARY,
    BoundaryCondition,
    BoundaryType,
)
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.solvers.rusanov import RusanovSolver
from fluxid_cli.pde.solvers.viscous import ViscousSolver


def build_solver(settings: SolverSettings, typical_speed: float) -> Solver | None:
    """Return the solver, or None if a viscous solver's cell count is to be selected later."""
    match settings:
        case ExactSettings():
            return FrontTrackingSolver(settings.smooth_fans)
        case RusanovSettings():
            return RusanovSolver(settings.cells, typical_speed)
        case ViscousSettings(cells=int(cells)):
            return ViscousSolver(cells, use_limiter=True, typical_speed=typical_speed)
    return None


def build_initial_condition(state: InitialState) -> PiecewiseConstant:
    return PiecewiseConstant(np.array(state.levels, float), np.array(state.edges or (), float))


def build_boundary_condition(setting: BoundarySetting, side: str) -> BoundaryCondition:
    """Build a boundary condition that does not depend on readings. `side` is left or right."""
    require(
        setting != "measured", f"boundary.{side}", "open, wall or values, as it has no readings"
    )
    if isinstance(setting, str):
        return WALL_BOUNDARY if setting == "wall" else OPEN_BOUNDARY
    if isinstance(setting, BoundarySeries):
        ((name, values),) = setting.get_series().items()
        return BoundaryCondition.from_series(SERIES_BOUNDARY_TYPES[name], values, setting.times)
    return BoundaryCondition.from_series(BoundaryType.DIRICHLET, setting)


def convert_boundary_flow(setting: BoundarySetting, factor: float) -> BoundarySetting:
    """Convert a prescribed flow to model units. `factor` converts those to the reported unit."""
    if not isinstance(setting, BoundarySeries) or setting.flow is None:
        return setting
    flows = tuple(flow / factor for flow in setting.get_series()["flow"])
    return BoundarySeries(times=setting.times, flow=flows)


def validate_scenario(scenario: Scenario) -> Scenario:
    """Reject edges outside the domain, and states outside the range of c."""
    left, right = scenario.domain
    edges = scenario.initial.breakpoints
    is_inside = ((edges > left) & (edges < right)).all()
    require(is_inside, "initial_state.edges", f"positions in ({left:g}, {right:g})", edges.tolist())

    low, high = scenario.c_range
    states_by_key = {
        "initial_state.levels": scenario.initial.values,
        "boundary.left": scenario.left.c_values,
        "boundary.right": scenario.right.c_values,
    }
    for key, states in states_by_key.items():
        is_inside = ((states >= low) & (states <= high)).all()
        require(is_inside, key, f"values within c_range, [{low:g}, {high:g}]", states.tolist())
    return scenario
