"""Boundary conditions and front probes of both inviscid solvers, against known solutions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxid_cli import InputError
from fluxid_cli.pde.boundary_conditions import (
    OPEN_BOUNDARY,
    WALL_BOUNDARY,
    BoundaryCondition,
    BoundaryType,
)
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.solvers.rusanov import RusanovSolver
from fluxid_cli.pde.terms import ConservationLaw

NODES = np.linspace(0, 1, 41)
CENTRES = (np.arange(1000) + 0.5) / 1000
parametrize_solvers = pytest.mark.parametrize(
    "solver", [RusanovSolver(1000), FrontTrackingSolver()], ids=repr
)


def build_piecewise(values, breakpoints=()):
    return PiecewiseConstant(np.array(values, float), np.array(breakpoints, float))


def build_dirichlet(values, breakpoints=()):
    return BoundaryCondition(BoundaryType.DIRICHLET, build_piecewise(values, breakpoints))


def solve_profile(solver, flux, initial, left, right, t):
    """Return the averages of c over 1000 cells at time `t`."""
    scenario = Scenario((0, 1), (0, 1), initial, left, right)
    simulate = solver.prepare_scenario(NODES, scenario, Probes.from_grid(np.array([t]), CENTRES))
    return simulate(ConservationLaw.from_tables(flux[None]), 1e-3)[0]


@parametrize_solvers
def test_batch_settling_matches_kynch_solution(solver):
    flux = -NODES * (1 - NODES)
    c = solve_profile(solver, flux, build_piecewise([0.4]), WALL_BOUNDARY, WALL_BOUNDARY, 0.5)
    expected = build_piecewise([1, 0.4, 0], [0.2, 0.7])(CENTRES)
    assert np.abs(c - expected).mean() < 3e-3


@parametrize_solvers
@given(st.integers(0, 10**6))
def test_walls_preserve_mass_and_bounds_for_flux_of_either_sign(solver, seed):
    rng = np.random.default_rng(seed)
    flux = 0.1 * rng.standard_normal(3) @ np.sin(np.pi * np.outer([1, 2, 3], NODES))
    initial = build_piecewise(rng.random(4), [0.25, 0.5, 0.75])
    c = solve_profile(solver, flux, initial, WALL_BOUNDARY, WALL_BOUNDARY, 2.0)
    assert c.mean() == pytest.approx(initial.values.mean(), abs=1e-5)
    assert c.min() > -1e-5
    assert c.max() < 1 + 1e-5


@parametrize_solvers
@pytest.mark.parametrize("direction", [1, -1])
def test_dirichlet_series_enters_upstream_and_is_ignored_downstream(solver, direction):
    inlet = build_dirichlet([0.9, 0.1, 0.6], [0.2, 0.5])
    outlet = build_dirichlet([1.0])
    left, right = (inlet, outlet)[::direction]
    c = solve_profile(solver, direction * NODES, build_piecewise([0.3]), left, right, 0.8)
    expected = build_piecewise([0.6, 0.1, 0.9, 0.3], [0.3, 0.6, 0.8])(CENTRES)
    tolerance = 1e-9 if isinstance(solver, FrontTrackingSolver) else 0.025
    assert np.abs(c[::direction] - expected)[:-5].mean() < tolerance


def test_rusanov_converges_to_front_tracking_with_series_at_both_boundaries():
    rng = np.random.default_rng(2)
    left, right = (build_dirichlet(rng.random(40), np.arange(1, 40) / 10) for _ in range(2))
    arguments = (NODES * (1 - NODES) ** 2, build_piecewise([0.2, 0.8], [0.4]), left, right, 3.7)
    expected = solve_profile(FrontTrackingSolver(), *arguments)
    coarse_error, fine_error = (
        abs(solve_profile(RusanovSolver(cell_count), *arguments) - expected).mean()
        for cell_count in (1000, 16000)
    )
    assert fine_error < min(coarse_error / 3, 0.012)


@parametrize_solvers
def test_front_probes_return_outermost_crossing(solver):
    initial = build_piecewise([0, 1, 0, 1, 0], [10.1, 10.2, 10.3, 10.4])
    scenario = Scenario((10, 11), (0, 1), initial, OPEN_BOUNDARY)
    front_types = [probe_type for probe_type in ProbeType if probe_type.is_front]
    probe_types = np.array([*front_types, ProbeType.LEFTMOST_ABOVE])
    probes = Probes(np.full(5, 0.2), np.array([0.5, 0.5, 0.5, 0.5, 2]), probe_types)
    actual = solver.prepare_scenario(NODES, scenario, probes)(
        ConservationLaw.from_tables(NODES[None])
    )[0]
    np.testing.assert_allclose(actual, [10.3, 10, 10.6, 11, 11], atol=1e-3)


@parametrize_solvers
@pytest.mark.parametrize(
    ("boundary_type", "probe_type", "feature"),
    [
        (BoundaryType.DANCKWERTS, ProbeType.VALUE, "feed boundary"),
        (BoundaryType.OUTFLOW, ProbeType.MEAN, "mean probe"),
    ],
)
def test_undeclared_boundary_or_probe_type_is_rejected(solver, boundary_type, probe_type, feature):
    right = BoundaryCondition(boundary_type)
    scenario = Scenario((0, 1), (0, 1), build_piecewise([0.5]), OPEN_BOUNDARY, right)
    probes = Probes(np.ones(2), np.zeros(2), np.array([0, probe_type]))
    message = f"solver: {solver.name} supports no {feature}"
    with pytest.raises(InputError, match=message):
        solver.prepare_scenario(NODES, scenario, probes)
