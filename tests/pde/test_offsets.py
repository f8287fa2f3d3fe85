"""Scenarios that start after t = 0, or whose range of c starts after the first node."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli.pde.boundary_conditions import WALL_BOUNDARY, BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.probes import Probes
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.solvers.rusanov import RusanovSolver
from fluxid_cli.pde.terms import ConservationLaw

SOLVERS = {"exact": FrontTrackingSolver(), "rusanov": RusanovSolver(400, 1.0)}
pytestmark = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)


def test_boundary_series_uses_absolute_time(solver):
    # The inlet value jumps at t = 101. At unit speed, the jump reaches x = 2 at t = 103.
    inlet = BoundaryCondition.from_series(BoundaryType.DIRICHLET, [0.25, 0.75], [100, 101])
    scenario = Scenario((0, 4), (0, 1), PiecewiseConstant(np.array([0.25])), inlet, start_time=100)
    nodes = np.linspace(0, 1, 9)
    probes = Probes.from_grid(np.array([103.0]), np.array([1.5, 2.5]))
    actual = solver.prepare_scenario(nodes, scenario, probes)(
        ConservationLaw.from_tables(nodes[None])
    )
    assert_allclose(actual, [[0.75, 0.25]], atol=1e-3)


def test_wall_states_are_limited_by_c_range_not_by_nodes(solver):
    nodes = np.linspace(-0.25, 1.25, 13)
    flux = np.interp(nodes, [-0.25, 0, 0.5, 1, 1.25], [0.2, 0, 0.5, 0, 0.2])
    initial = PiecewiseConstant(np.array([0.5]))
    scenario = Scenario((0, 4), (0, 1), initial, WALL_BOUNDARY, WALL_BOUNDARY)
    probes = Probes.from_grid(np.array([1.0]), np.array([0.5, 2, 3.5]))
    actual = solver.prepare_scenario(nodes, scenario, probes)(
        ConservationLaw.from_tables(flux[None])
    )
    assert_allclose(actual, [[0, 0.5, 1]], atol=1e-3)
