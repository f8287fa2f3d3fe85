"""The viscous solver against closed forms and front tracking, and its invariants."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import build_nonconvex_fluxes

from fluxid_cli import InputError, solve
from fluxid_cli.pde.boundary_conditions import OPEN_BOUNDARY, BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import InputOffsets, Scenario
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.solvers.rusanov import RusanovSolver
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import ConservationLaw, Source

C = np.linspace(0, 1, 513)  # the nodes of the flux table
COARSE_NODES = np.linspace(0, 1, 9)
SEEDS = st.integers(0, 10**6)
DIFFUSION_SCALES = st.sampled_from([0, 0.01, 1e3])  # the largest leads to implicit steps
erfc = np.vectorize(math.erfc)


def compute_centres(cell_count, length=1):
    return (np.arange(cell_count) + 0.5) * length / cell_count


def build_dirichlet(value):
    return BoundaryCondition.from_series(BoundaryType.DIRICHLET, value)


def solve_profile(flux, diffusion, c0, t, boundary="open", length=1, nodes=C):
    """Return every cell at time `t`, through the public `solve`."""
    dx = length / len(c0)
    return solve(nodes, [flux], c0, dx, [t], None, "viscous", diffusion, boundary)[0, 0]


def solve_at_points(solver, law, scenario, t, x, nodes=C, offsets=None):
    """Return c at time `t` and positions `x`, shape (members, positions)."""
    probes = Probes.from_grid(np.atleast_1d(t).astype(float), np.atleast_1d(x).astype(float))
    return solver.prepare_scenario(nodes, scenario, probes)(law, 0.0, offsets)


def compute_burgers_error(cell_count, direction):
    def compute_travelling_wave(t):
        return 1 / (1 + np.exp((compute_centres(cell_count, 2) - 0.7 - t / 2) / 0.04))

    c0 = compute_travelling_wave(0)[::direction]
    actual = solve_profile(direction * C**2 / 2, 0.02, c0, 1, length=2)
    return abs(actual[::direction] - compute_travelling_wave(1)).max()


def compute_ogata_banks_error(cell_count, direction):
    x = compute_centres(cell_count)
    width = 2 * np.sqrt(0.02 * 0.3)
    expected = (erfc((x - 0.3) / width) + np.exp(x / 0.02) * erfc((x + 0.3) / width)) / 2
    actual = solve_profile(direction * C, 0.02, np.zeros(cell_count), 0.3, (1, "open")[::direction])
    return abs(actual[::direction] - expected).max()


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("compute_error", [compute_burgers_error, compute_ogata_banks_error])
def test_convergence_is_second_order_where_diffusion_is_resolved(compute_error, direction):
    coarse_error = compute_error(100, direction)
    fine_error = compute_error(200, direction)
    assert fine_error < 2e-3
    assert coarse_error / fine_error == pytest.approx(4, rel=0.15)


def test_barenblatt_solution_keeps_compact_support():
    def compute_barenblatt_profile(t):
        x = compute_centres(400, 8) - 4
        return np.maximum(t ** (-1 / 3) * (0.5 - x**2 / (6 * t ** (2 / 3))), 0)

    actual = solve_profile(0 * C, C, compute_barenblatt_profile(1), 3, length=8)
    assert abs(actual - compute_barenblatt_profile(4)).max() < 2e-3
    assert actual[:40].max() < 1e-9


@pytest.mark.parametrize("t", [20, 1e6], ids=["explicit", "implicit"])
def test_steady_state_between_walls_balances_convection_and_diffusion(t):
    actual = solve_profile(-C * (1 - C), 0.1, np.full(64, 0.5), t, "wall")
    expected = 1 / (1 + np.exp((compute_centres(64) - 0.5) / 0.1))
    np.testing.assert_allclose(actual, expected, atol=5e-4)


def test_incompressible_sediment_rises_at_shock_speed():
    """D is so large above c = 0.5 that the sediment stays at 0.5, below a Kynch shock."""
    diffusion = np.where(C > 0.5, 1e4, 0)
    actual = solve_profile(-C * (1 - C), diffusion, np.full(200, 0.2), 0.5, "wall")
    x = compute_centres(200)
    expected = np.select([x < 0.16 / 0.3 * 0.5, x < 0.6], [0.5, 0.2], 0)
    assert abs(actual - expected).mean() < 4e-3
    assert actual.mean() == pytest.approx(0.2, abs=1e-7)


def test_implicit_steps_resolve_late_boundary_jump():
    boundaries = {"times": [0, 1000], "values": [0, 1]}, "wall"
    times = [999, 1000.5, 2000]
    actual = solve(C, [0 * C], np.zeros(50), 0.02, times, [1], "viscous", 1, boundaries)
    expected = [0, 1 - 4 / np.pi * np.exp(-(np.pi**2) / 8), 1]
    np.testing.assert_allclose(actual.ravel(), expected, atol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_vanishing_diffusion_converges_to_front_tracking(seed):
    flux = build_nonconvex_fluxes(1, seed, C)[0]
    c0 = np.repeat([0.9, 0.1, 0.6, 0.3], 500)
    expected = solve(C, [flux], c0, 5e-4, [0.2], solver="exact")[0, 0]
    errors = [
        abs(solve_profile(flux, diffusion, c0, 0.2) - expected).mean()
        for diffusion in (1e-2, 1e-3, 0)
    ]
    assert errors[0] > 3 * errors[1] > 5 * errors[2]
    assert errors[2] < 2e-3


@given(SEEDS, DIFFUSION_SCALES, st.sampled_from(["wall", 0.3, {"feed": 1}]))
def test_scheme_is_monotone(seed, diffusion_scale, boundary):
    rng = np.random.default_rng(seed)
    flux = rng.standard_normal(9) * COARSE_NODES * (1 - COARSE_NODES)
    diffusion = diffusion_scale * rng.random(9)
    diffusion[rng.random(9) >= 0.6] = 0
    lower_c0 = rng.random(21)
    increments = (1 - lower_c0) * rng.random(21)
    upper_c0 = np.where(rng.random(21) < 0.3, lower_c0 + increments, lower_c0)
    lower, upper = (
        solve_profile(flux, diffusion, c0, 0.3, boundary, nodes=COARSE_NODES)
        for c0 in (lower_c0, upper_c0)
    )
    tolerance = 1e-5 if diffusion_scale < 1 else 5e-3  # the two take different implicit steps
    assert (lower <= upper + tolerance).all()
    assert lower.min() > -1e-5
    assert upper.max() < 1 + 1e-5


@given(SEEDS, st.booleans(), DIFFUSION_SCALES)
def test_mass_change_equals_inflow_minus_outflow_plus_source(seed, use_limiter, diffusion_scale):
    rng = np.random.default_rng(seed)
    flux = np.append(0, rng.random(8).cumsum() / 8)
    source = rng.normal(0, 0.05, (1, 5))
    law = ConservationLaw.from_tables(
        flux[None], diffusion_scale * rng.random((1, 9)), Source((0, 1), source)
    )
    left = BoundaryCondition.from_series(BoundaryType.DANCKWERTS, [1, 0.5], [0, 0.123])
    right = BoundaryCondition.from_series(BoundaryType.PRESCRIBED_FLUX, 0.05)
    rate = PiecewiseConstant(np.array([1, 0.5]), np.array([0.2]))
    scenario = Scenario((0, 1), (0, 1), PiecewiseConstant(np.array([0.3])), left, right, rate=rate)
    solver = ViscousSolver(40, use_limiter)
    mass = solve_at_points(solver, law, scenario, 0.3, compute_centres(40), COARSE_NODES).mean()
    inflow = 0.123 * flux[8] + (0.077 + 0.5 * 0.1) * flux[4]
    expected = 0.3 + inflow + 0.3 * (np.trapezoid(source[0]) / 4 - 0.05)
    assert mass == pytest.approx(expected, abs=1e-6)


def test_steady_state_with_source_matches_closed_form():
    law = ConservationLaw.from_tables(2 * C[None], source=Source((3, 4), np.array([[0, 2.0]])))
    scenario = Scenario((3, 5), (0, 1), PiecewiseConstant(np.zeros(1)), build_dirichlet(0.1))
    actual = solve_at_points(ViscousSolver(400, use_limiter=True), law, scenario, 3, [3.5, 4.5])
    np.testing.assert_allclose(actual, [[0.225, 0.6]], atol=3e-3)


def test_rate_scales_convection_but_not_diffusion():
    rate = PiecewiseConstant(np.array([2.0, 0, -1]), np.array([5.1, 5.3]))
    initial = PiecewiseConstant(np.array([1.0, 0]), np.array([1.0]))
    scenario = Scenario((0, 2), (0, 1), initial, start_time=5, rate=rate)
    law = ConservationLaw.from_tables(C[None], np.full((1, C.size), 0.02))
    x = np.linspace(0.8, 1.4, 7)
    actual = solve_at_points(ViscousSolver(300), law, scenario, 5.4, x)[0]
    np.testing.assert_allclose(actual, erfc((x - 1.1) / np.sqrt(4 * 0.02 * 0.4)) / 2, atol=3e-4)


@pytest.mark.parametrize("direction", [1, -1])
def test_limiter_removes_numerical_diffusion(direction):
    x = compute_centres(2000)
    scenario = Scenario(
        (0, 1), (0, 1), PiecewiseConstant.from_samples(x, 0.5 + 0.2 * np.sin(8 * x))
    )
    arguments = (
        ConservationLaw.from_tables(direction * C[None] ** 2 / 2),
        scenario,
        0.3,
        x[600:1400],
    )
    expected = solve_at_points(FrontTrackingSolver(smooth_fans=True), *arguments)
    errors = [
        abs(solve_at_points(solver, *arguments) - expected).mean()
        for solver in (ViscousSolver(64), ViscousSolver(64, True), ViscousSolver(128, True))
    ]
    assert errors[0] > 5 * errors[1] > 12 * errors[2]


@given(SEEDS)
def test_limiter_creates_no_new_extremum(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(rng.random(5))
    law = ConservationLaw.from_tables(rng.standard_normal((1, 9)), 0.01 * rng.random((1, 9)) ** 4)
    initial = PiecewiseConstant(values, np.sort(rng.random(4)))
    left, right = build_dirichlet(values[0]), build_dirichlet(values[-1])
    scenario = Scenario((0, 1), (0, 1), initial, left, right)
    solver = ViscousSolver(50, use_limiter=True)
    actual = solve_at_points(solver, law, scenario, 0.05, compute_centres(50), COARSE_NODES)[0]
    assert np.diff([values[0], *actual, values[-1]]).min() > -1e-5


def test_front_probe_and_wide_sensor_match_burgers_shock():
    initial = PiecewiseConstant(np.array([1.0, 0]), np.array([0.3]))
    scenario = Scenario((0, 1), (0, 1), initial, OPEN_BOUNDARY)
    probe_types = np.array([ProbeType.RIGHTMOST_ABOVE, ProbeType.VALUE])
    probes = Probes(np.array([0.4, 0.4]), np.array([0.5, 0.55]), probe_types)
    simulate = ViscousSolver(200, use_limiter=True).prepare_scenario(C, scenario, probes)
    actual = simulate(ConservationLaw.from_tables(C[None] ** 2 / 2), 0.2)
    np.testing.assert_allclose(actual, [[0.5, 0.25]], atol=1e-3)


@pytest.mark.parametrize(
    "solver", [ViscousSolver(200, True), FrontTrackingSolver(), RusanovSolver(2000)], ids=repr
)
def test_input_offsets_apply_per_member(solver):
    initial = PiecewiseConstant(np.array([0.2, 0.4]), np.array([0.3]))
    scenario = Scenario((0, 1), (0, 1), initial, build_dirichlet(0.6))
    offsets = InputOffsets(
        initial=np.array([[0, 0], [0.1, -0.9]]),
        left=np.array([[0], [0.2]]),
        probe_positions=np.array([[0, 0, 0, 0], [0, 0, 0, -0.3]]),
    )
    law = ConservationLaw.from_tables(np.array([C, C]))
    actual = solve_at_points(solver, law, scenario, 0.3, [0.1, 0.45, 0.8, 0.75], offsets=offsets)
    np.testing.assert_allclose(actual, [[0.6, 0.2, 0.4, 0.4], [0.8, 0.3, 0, 0.3]], atol=1e-4)


def test_only_members_with_nan_flux_or_excessive_speed_get_nan():
    law = ConservationLaw.from_tables(np.array([C, C * np.nan, C * 101]))
    scenario = Scenario((0, 1), (0, 1), PiecewiseConstant(np.zeros(1)))
    actual = solve_at_points(ViscousSolver(20, typical_speed=1), law, scenario, 1, 0.5)
    np.testing.assert_array_equal(actual.ravel(), [0, np.nan, np.nan])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"diffusion": 0.1}, "rusanov supports no diffusion term"),
        ({"solver": "exact", "boundary": {"feed": 1}}, "exact supports no feed boundary"),
        ({"solver": "viscous", "diffusion": -1}, "diffusion: expected finite numbers >= 0"),
        ({"solver": "viscous", "diffusion": [1, 2]}, "diffusion: expected numbers that broadcast"),
        ({"boundary": "leaky"}, "boundary: expected open, wall"),
        ({"boundary": {"times": [0, 1], "values": 1}}, "boundary: expected increasing times"),
        ({"boundary": {"fed": 1}}, "one of values, feed and flow"),
        ({"boundary": [1, 2, 3]}, "a pair"),
    ],
)
def test_unsupported_or_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        solve(C, [C], np.zeros(5), 0.2, [1], **options)
