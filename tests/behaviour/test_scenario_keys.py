"""`initial_state`, `boundary`, `domain`, `solver.*` and `truth_solver`, on noiseless data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

# The triangular flux advects at `prior.speed`: to the right below its peak, and left above it.
ADVECTION = "truth=triangular truth.peak=0.5 truth_solver=exact observations=sensors_only"
GREENSHIELDS = "truth=greenshields observations=sensors_only"
SENSORS = np.array([4.25, 4.75, 5.25, 5.75])


def get_noiseless_readings(result):
    """Return t, x and the true c."""
    return result["observed_data"]["t"], result["observed_data"]["where"], result["truth"]["value"]


@pytest.mark.parametrize(
    ("preset", "levels"),
    [
        ("jump", [1, 0]),
        ("c0_05", [1, 0.5, 0]),
        ("c0_06_03", [1, 0.6, 0.3, 0]),
        ("c0_07_04", [1, 0.7, 0.4, 0]),
        ("c0_08_02", [1, 0.8, 0.2, 0]),
        ("c0_08_06_04_02", [1, 0.8, 0.6, 0.4, 0.2, 0]),
    ],
)
def test_initial_state_preset_has_levels_between_evenly_spaced_edges(minimal_run, preset, levels):
    edges = np.linspace(4.5, 5.5, len(levels) - 1) if len(levels) > 2 else np.array([5])
    sensors = np.sort([*edges - 0.01, *edges + 0.01]).round(2).tolist()
    result = minimal_run(
        GREENSHIELDS,
        "observations.interval=0.001 observations.horizon=0.004 train_until=0.004",
        f"init={preset} observations.sensors={sensors}".replace(", ", ","),
    )
    _, _, c = get_noiseless_readings(result)
    assert_allclose(c[: len(sensors)], np.repeat(levels, 2)[1:-1], atol=1e-9)


def test_box_preset_is_one_at_center_of_domain(minimal_run):
    overrides = "observations.sensors=[4.49,4.51,5.49,5.51] solver=exact prior.speed=0.01"
    _, _, c = get_noiseless_readings(minimal_run(GREENSHIELDS, "init=box", overrides))
    assert_allclose(c[:4], [0, 1, 1, 0])


def test_realistic_preset_samples_exact_solution_and_can_be_overridden(minimal_run):
    result = minimal_run("experiment=realistic method=esmda solver=rusanov init=jump", GREENSHIELDS)
    t, x, c = get_noiseless_readings(result)
    sensor_points = x + np.linspace(-0.01, 0.01, 41)[:, None]
    assert_allclose(c, np.clip((1 - (sensor_points - 5) / t) / 2, 0, 1).mean(axis=0), atol=5e-4)
    assert result["posterior"]["flux"].shape == (1, 8, 201)
    assert result["posterior"]["node"].size == 49


def test_initial_state_is_advected_through_shifted_domain_at_prior_speed(minimal_run):
    result = minimal_run(
        ADVECTION,
        "domain=[-4,2] initial_state.levels=[0.1,0.4,0.2] initial_state.edges=[-3,-2]",
        "prior.speed=2 observations.sensors=[-1.55,0.25]",
    )
    t, x, c = get_noiseless_readings(result)
    assert_allclose(c, np.array([0.1, 0.4, 0.2])[np.searchsorted([-3, -2], x - 2 * t)], atol=1e-9)


@pytest.mark.parametrize(
    ("boundary", "compute_inflow"),
    [
        ("boundary=open", lambda t: 0.1),
        ("boundary.left=0.3", lambda t: 0.3),
        ("boundary.right=0.3", lambda t: 0.1),  # no characteristic enters on the right
        (
            "boundary.left={times:[0,0.5,1],values:[0.4,0.2,0.3]}",
            lambda t: np.select([t < 0.5, t < 1], [0.4, 0.2], 0.3),
        ),
    ],
)
def test_left_boundary_value_arrives_after_travel_time(minimal_run, boundary, compute_inflow):
    setup = "initial_state.levels=[0.1] initial_state.edges=[] observations.sensors=[0.33,9.9]"
    t, x, c = get_noiseless_readings(minimal_run(ADVECTION, setup, boundary))
    assert_allclose(c, np.where(t > x, compute_inflow(t - x), 0.1), atol=1e-9)


def test_right_boundary_series_enters_when_waves_travel_left(minimal_run):
    setup = "initial_state.levels=[0.9] initial_state.edges=[] observations.sensors=[9.67]"
    boundary = "boundary.right={times:[0,1],values:[0.6,0.8]}"
    t, _, c = get_noiseless_readings(minimal_run(ADVECTION, setup, boundary))
    assert_allclose(c, np.select([t < 0.33, t < 1.33], [0.9, 0.6], 0.8), atol=1e-9)


def test_walls_send_shocks_from_minimum_and_maximum_c(minimal_run):
    setup = "initial_state.levels=[0.3] initial_state.edges=[] observations.sensors=[0.5,9.5]"
    result = minimal_run(GREENSHIELDS, setup, "boundary=wall truth_solver=exact")
    t, x, c = get_noiseless_readings(result)
    assert_allclose(c, np.select([x < 0.7 * t, x > 10 - 0.3 * t], [0, 1], 0.3), atol=1e-9)


@pytest.mark.parametrize("cell_count", [200, 1000])
def test_rusanov_data_match_reference_scheme_at_given_cell_count(minimal_run, cell_count):
    result = minimal_run(GREENSHIELDS, f"init=jump solver=rusanov solver.cells={cell_count}")
    nodes = result["posterior"]["node"]
    node_flux = nodes * (1 - nodes)
    is_in_range = (nodes[1:] > 0) & (nodes[:-1] < 1)
    max_speed = abs(np.diff(node_flux) / np.diff(nodes))[is_in_range].max()
    dx = 10 / cell_count
    centers = (np.arange(cell_count) + 0.5) * dx
    interval = 0.05
    courant_number = 0.75
    step_count = int(np.ceil(interval * max_speed / (courant_number * dx)))

    c = np.where(centers < 5, 1.0, 0.0)
    expected = []
    for _ in range(40):
        for _ in range(step_count):
            cell_flux = np.interp(c, nodes, node_flux)
            face_flux = (cell_flux[1:] + cell_flux[:-1] - max_speed * np.diff(c)) / 2
            c[1:-1] -= interval / step_count / dx * np.diff(face_flux)
        expected.extend(np.interp(SENSORS, centers, c))
    _, _, actual = get_noiseless_readings(result)
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("overrides", "min_error", "max_error"),
    [
        ("solver=rusanov truth_solver=same", 0.02, 0.2),
        ("solver=rusanov truth_solver=exact", 0, 5e-4),
        ("solver=exact solver.smooth_fans=false", 0.008, 0.012),  # half a node spacing
        ("solver=exact solver.smooth_fans=true", 0, 1e-3),
    ],
)
def test_rarefaction_error_matches_solver_accuracy(minimal_run, overrides, min_error, max_error):
    t, x, c = get_noiseless_readings(minimal_run(GREENSHIELDS, "init=jump", overrides))
    exact = (1 - (x - 5) / t) / 2
    is_in_fan = (exact > 0.05) & (exact < 0.95)
    assert min_error <= abs(c - exact)[is_in_fan].max() <= max_error
