"""Front tracking against Hopf's formula, the entropy condition and the Rusanov scheme."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    BREAKPOINTS,
    INITIAL_VALUES,
    NODES,
    build_nonconvex_fluxes,
    build_piecewise_cells,
    solve_hopf,
)

from fluxid_cli import solve
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.probes import Probes
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.terms import ConservationLaw

POSITIONS = np.linspace(0.0123, 9.987, 1500)
SEEDS = st.integers(0, 10**6)
VALUE_LISTS = st.lists(
    st.floats(0, 1) | st.sampled_from(list(NODES[5:-5])), min_size=2, max_size=12
)


def solve_profile(flux, values, breakpoints, t, x=POSITIONS, nodes=NODES, width=0.0, **options):
    """Return c(x, t) for piecewise constant initial data. `options` go to the solver."""
    initial = PiecewiseConstant(np.array(values, float), np.array(breakpoints, float))
    scenario = Scenario((0, 10), (0, 1), initial)
    probes = Probes.from_grid(np.array([t], float), x)
    simulate = FrontTrackingSolver(**options).prepare_scenario(nodes, scenario, probes)
    return simulate(ConservationLaw.from_tables(np.array([flux])), width)[0]


@given(SEEDS, VALUE_LISTS, st.floats(0.01, 1))
def test_monotone_initial_data_match_hopf_formula(seed, values, t):
    flux = build_nonconvex_fluxes(1, seed)[0]
    values = np.sort(np.round(values, 6))[::-1]
    breakpoints = np.linspace(4, 6, values.size - 1)
    expected = solve_hopf(NODES, flux, values, breakpoints, POSITIONS, t)
    np.testing.assert_allclose(solve_profile(flux, values, breakpoints, t), expected, atol=1e-9)
    mirrored = solve_profile(-flux, values[::-1], 10 - breakpoints[::-1], t, 10 - POSITIONS)
    np.testing.assert_allclose(mirrored, expected, atol=1e-9)


@given(SEEDS, VALUE_LISTS)
def test_solution_is_conservative_bounded_and_total_variation_diminishing(seed, values):
    flux = build_nonconvex_fluxes(1, seed, amplitude=0.1)[0]
    c0 = build_piecewise_cells(1000, np.array(values), np.linspace(4, 6, len(values) - 1))
    times = np.array([0, 0.2, 0.5, 0.9])
    profiles = solve(NODES, [flux], c0, 0.01, times, solver="exact")[0]
    net_inflow = np.subtract(*np.interp(c0[[0, -1]], NODES, flux))
    expected_mass = c0.sum() / 100 + net_inflow * times
    np.testing.assert_allclose(profiles.sum(axis=1) / 100, expected_mass, atol=1e-8)
    assert profiles.min() >= c0.min() - 1e-9
    assert profiles.max() <= c0.max() + 1e-9
    point_values = solve(NODES, [flux], c0, 0.01, times, POSITIONS, solver="exact")[0]
    assert np.abs(np.diff(point_values)).sum(axis=1).max() <= np.abs(np.diff(c0)).sum() + 1e-8


@given(SEEDS, st.floats(0, 1), st.floats(0, 1))
def test_riemann_fan_satisfies_oleinik_condition(seed, left, right):
    flux = build_nonconvex_fluxes(1, seed)[0]
    c = solve_profile(flux, [left, right], [5], 0.7)
    states = c[np.flatnonzero(np.abs(np.diff(c, prepend=np.inf)) > 1e-9)]
    inner_nodes = NODES[(min(left, right) < NODES) & (max(left, right) > NODES)]
    inner_fluxes = np.interp(inner_nodes, NODES, flux)
    # Sampling can skip thin fronts, so test each sampled state against its own speed x / t.
    for state in states:
        speed = (POSITIONS[np.abs(c - state) < 1e-9].mean() - 5) / 0.7
        above_line = inner_fluxes - np.interp(state, NODES, flux) - speed * (inner_nodes - state)
        assert (np.sign(right - left) * above_line > -1e-9).all()


def test_rusanov_converges_to_front_tracking_for_nonconvex_flux():
    fluxes = build_nonconvex_fluxes(4, 3)
    values = np.array([0.1, 0.93, 0.2, 0.7, 0])
    errors = []
    for cell_count in (500, 2000, 8000):
        c0 = build_piecewise_cells(cell_count, values, np.array([3, 4, 5, 5.5]))
        arguments = (NODES, fluxes, c0, 10 / cell_count, [1.5])
        errors.append(np.abs(solve(*arguments) - solve(*arguments, solver="exact")).mean())
    assert errors[2] < 0.5 * errors[1] < 0.25 * errors[0]
    assert errors[2] < 4e-3


def test_three_shocks_colliding_at_one_point_merge():
    nodes = np.arange(4) / 3  # speeds 5/6, 1/2 and 1/6 all reach x = 6 at t = 3
    c = solve_profile(nodes**2 / 2, nodes[::-1], [3.5, 4.5, 5.5], 5, nodes=nodes)
    np.testing.assert_allclose(c, np.where(POSITIONS < 7, 1.0, 0.0), atol=1e-12)


def test_linear_flux_translates_initial_condition():
    c0 = np.random.default_rng(0).random(500)
    actual = solve(NODES, [0.7 * NODES + 3], c0, 0.02, [2], solver="exact")[0, 0]
    np.testing.assert_allclose(actual[70:], c0[:-70], atol=1e-8)


def test_sensor_averages_over_its_width():
    positions = np.array([4.8, 4.95, 5, 5.05, 0])
    actual = solve_profile(0 * NODES, [1, 0], [5], 1, positions, width=0.2)
    np.testing.assert_allclose(actual, [1, 0.75, 0.5, 0.25, 1], atol=1e-12)


def test_smooth_fans_reduce_rarefaction_error_tenfold():
    nodes = np.linspace(0, 1, 21)
    expected = np.clip((POSITIONS - 3) / 4, 0, 1)

    def compute_error(smooth_fans):
        c = solve_profile(nodes**2 / 2, [0, 1], [3], 4, nodes=nodes, smooth_fans=smooth_fans)
        return np.abs(c - expected).mean()

    assert compute_error(smooth_fans=True) < compute_error(smooth_fans=False) / 10


@pytest.mark.parametrize(("max_collisions", "is_finite"), [(0, False), (1000, True)])
def test_member_over_collision_limit_gets_nan(max_collisions, is_finite):
    c = solve_profile(NODES**2, INITIAL_VALUES, BREAKPOINTS, 3, max_collisions=max_collisions)
    assert np.isfinite(c).all() == is_finite
