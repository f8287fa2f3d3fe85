"""The Rusanov solver against a NumPy implementation and closed forms, through `solve`."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from reference import (
    NODES,
    SENSORS,
    TIMES,
    build_nonconvex_fluxes,
    build_piecewise_cells,
    solve_rusanov_numpy,
)

from fluxid_cli import InputError, solve

INITIAL_STATES = {
    "piecewise": build_piecewise_cells(400),
    "fine_grid": build_piecewise_cells(1501),
    "random": np.random.default_rng(1).random(131),
    "jumps_near_boundaries": build_piecewise_cells(97, breakpoints=np.array([0.1, 5, 9.9])),
    "three_cells": np.array([1.0, 0.2, 0.7]),
}


@pytest.mark.parametrize("state", INITIAL_STATES)
@pytest.mark.parametrize("nodes", [NODES, np.linspace(0, 1, 3), np.linspace(-1, 2, 301)], ids=len)
def test_every_cell_matches_numpy_implementation(state, nodes):
    c0 = INITIAL_STATES[state]
    dx = 10 / c0.size
    fluxes = build_nonconvex_fluxes(2, nodes=nodes)
    expected = [solve_rusanov_numpy(nodes, flux, c0, dx, TIMES[::4]) for flux in fluxes]
    np.testing.assert_allclose(solve(nodes, fluxes, c0, dx, TIMES[::4]), expected, atol=2e-5)


def test_sensors_interpolate_linearly_between_cell_centres():
    c0 = INITIAL_STATES["random"][:100]
    fluxes = build_nonconvex_fluxes(1)
    times = np.array([0, 0.5, 0.5, 1])
    positions = np.array([10, 0, 0.1, 4.5, 4.55, 7.123, 0.02])  # includes faces and boundaries
    profiles = solve_rusanov_numpy(NODES, fluxes[0], c0, 0.1, times)
    expected = [np.interp(positions, (np.arange(100) + 0.5) / 10, profile) for profile in profiles]
    actual = solve(NODES, fluxes, c0, 0.1, times, positions)[0]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("solver", "max_l1_error"), [("rusanov", 0.02), ("exact", 0.003)])
def test_burgers_shock_and_rarefaction_match_closed_forms(solver, max_l1_error):
    nodes = np.linspace(0, 1, 201)
    x = (np.arange(4000) + 0.5) / 400
    shock = np.where(x < 5, 1.0, 0.0), np.where(x < 6, 1.0, 0.0)
    rarefaction = np.where(x > 5, 1.0, 0.0), np.clip((x - 5) / 2, 0, 1)
    for c0, expected in (shock, rarefaction):
        actual = solve(nodes, [nodes**2 / 2], c0, 1 / 400, [2], solver=solver)[0, 0]
        assert np.abs(actual - expected).sum() / 400 < max_l1_error


@pytest.mark.parametrize("solver", ["rusanov", "exact"])
def test_flux_is_extrapolated_linearly_beyond_nodes(solver):
    wide_nodes = np.linspace(-2, 3, 11)
    c0 = 3 * build_piecewise_cells(200) - 1
    actual = solve([0, 0.5, 1], [[0, 0.5, 0]], c0, 0.05, [1], solver=solver)
    expected = solve(wide_nodes, [0.5 - abs(wide_nodes - 0.5)], c0, 0.05, [1], solver=solver)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_only_member_over_step_limit_gets_nan():
    fluxes = build_nonconvex_fluxes(3) * [[1], [1e19], [1]]
    actual = solve(NODES, fluxes, build_piecewise_cells(), 0.01, TIMES, SENSORS)
    assert np.isnan(actual[1]).all()
    assert np.isfinite(actual[[0, 2]]).all()


def test_concurrent_calls_match_sequential_calls():
    def solve_with_seed(seed):
        fluxes = build_nonconvex_fluxes(8, seed)
        return solve(NODES, fluxes, build_piecewise_cells(), 0.01, TIMES, SENSORS)

    results = {}

    def store_result(seed):
        results[seed] = solve_with_seed(seed)

    threads = [threading.Thread(target=store_result, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(np.array_equal(results[seed], solve_with_seed(seed)) for seed in range(4))


@pytest.mark.parametrize("features", ["", "+avx2"])
def test_result_is_independent_of_cpu_features(tmp_path, features):
    if features and not get_host_cpu_features().get("avx2"):
        pytest.skip("this processor cannot run AVX2")
    arguments = (NODES, build_nonconvex_fluxes(4), build_piecewise_cells(), 0.01, TIMES, SENSORS)
    np.savez(tmp_path / "in.npz", *arguments)
    script = (
        "import numpy as np\n"
        "from fluxid_cli import solve\n"
        "nodes, fluxes, c0, dx, times, sensors = np.load('in.npz').values()\n"
        "np.save('out.npy', solve(nodes, fluxes, c0, float(dx), times, sensors))"
    )
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": "cache",
    }
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), solve(*arguments), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("nodes", NODES**3),
        ("fluxes", np.ones((2, 5))),
        ("fluxes", np.full((1, 52), np.nan)),
        ("c0", "text"),
        ("dx", 0),
        ("times", [1, 0.5]),
        ("at", [11]),
        ("solver", "weno"),
    ],
)
def test_error_message_names_invalid_argument(name, value):
    c0 = build_piecewise_cells()
    valid_arguments = {"nodes": NODES, "fluxes": [NODES], "c0": c0, "dx": 0.01, "times": [1]}
    with pytest.raises(InputError, match=f"^{name}: expected"):
        solve(**valid_arguments | {name: value})
