"""Each `truth`, compared with an independent computation of its law."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli import InputError

C_GRID = np.linspace(0, 1, 201)


def compute_channel_flux(c, chi, viscosity_ratio):
    """Return the core's fraction of a unit channel flow, by integrating the shear rate."""
    y = (np.arange(20_000) + 0.5) / 20_000
    in_core = np.minimum(y, c)
    fluidity = np.where(y < c, viscosity_ratio, 1)
    pressure_shear = fluidity * y
    buoyancy_shear = fluidity * chi / 4 * in_core
    pressure = (1 - np.mean(y * buoyancy_shear)) / np.mean(y * pressure_shear)
    return np.mean(in_core * (pressure * pressure_shear + buoyancy_shear))


@pytest.mark.parametrize(("chi", "ratio"), [(200, 1), (-137.5, 1), (0, 4), (120, 0.3), (300, 2.5)])
def test_displacement_flux_matches_two_layer_channel_flow(minimal_run, chi, ratio):
    flux = minimal_run(f"chi={chi} truth.viscosity_ratio={ratio}")["truth"]["flux"]
    assert_allclose(
        flux[::10], [compute_channel_flux(c, chi, ratio) for c in C_GRID[::10]], atol=1e-6
    )


@pytest.mark.parametrize("chi", [-200, -100, 0, 50, 120, 150, 200, 300])
def test_chi_option_sets_value_in_its_name(minimal_run, chi):
    assert minimal_run(f"chi={chi}")["truth"]["flux"][100] == pytest.approx(
        11 / 16 + chi * 7 / 3072
    )


def test_backflow_onset_has_interior_maximum_of_one(minimal_run):
    onset, beyond = (minimal_run(f"chi={chi}")["truth"]["flux"] for chi in ("backflow_onset", 120))
    assert onset[:160].max() == pytest.approx(1, abs=5e-5) and beyond.max() > 1.002


@pytest.mark.parametrize(
    ("keys", "exponent", "ratio"),
    [
        ("truth=corey", 2, 1),
        ("truth=buckley_leverett truth.viscosity_ratio=4", 2, 4),
        ("truth=corey truth.exponent=3 truth.viscosity_ratio=0.5", 3, 0.5),
    ],
)
def test_corey_flux_equals_mobility_fraction(minimal_run, keys, exponent, ratio):
    displacing = C_GRID**exponent
    displaced = (1 - C_GRID) ** exponent / ratio
    assert_allclose(minimal_run(keys)["truth"]["flux"], displacing / (displacing + displaced))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("truth=richardson_zaki", C_GRID * (1 - C_GRID) ** 4.65),
        ("truth=richardson_zaki truth.exponent=2", C_GRID - 2 * C_GRID**2 + C_GRID**3),
        ("truth=greenshields", C_GRID - C_GRID**2),
        ("truth=triangular", np.interp(C_GRID, [0, 0.35, 1], [0, 0.35, 0])),
        ("truth=triangular truth.peak=0.6", np.interp(C_GRID, [0, 0.6, 1], [0, 0.6, 0])),
    ],
)
def test_settling_and_traffic_laws_match_closed_forms(minimal_run, keys, expected):
    assert_allclose(minimal_run(keys)["truth"]["flux"], expected, atol=1e-12)


def test_law_spans_c_range_and_scales_with_prior_speed(minimal_run):
    state = "c_range=[2,6] initial_state.levels=[6,2] initial_state.edges=[5]"
    truth = minimal_run("truth=greenshields prior.speed=0.3", state)["truth"]
    c = np.linspace(2, 6, 201)
    assert_allclose(truth["c"], c)
    assert_allclose(truth["flux"], 0.3 * (c - 2) * (6 - c) / 4, atol=1e-12)


def test_table_truth_is_interpolated_unscaled_and_zero_at_low_end(minimal_run, tmp_path):
    (tmp_path / "f.csv").write_text("c,f\n0,10\n2,14\n4,15\n8,11\n")
    state = "c_range=[1,6] initial_state.levels=[6,1] initial_state.edges=[5] prior.speed=3"
    truth = minimal_run(f"truth=table truth.path={tmp_path / 'f.csv'}", state)["truth"]
    assert_allclose(truth["flux"], np.interp(truth["c"], [1, 2, 4, 6], [0, 2, 3, 1]), atol=1e-12)


def test_prior_truth_depends_on_seed_and_prior_settings(minimal_run):
    first, wider, other = (
        minimal_run("truth=prior", keys) for keys in ("seed=1", "seed=1 prior.sigma=0.5", "seed=2")
    )
    truth = first["truth"]["flux"]
    assert_allclose(wider["truth"]["flux"], 2 * truth, atol=1e-6)
    assert abs(other["truth"]["flux"] - truth).max() > 0.01
    nodes = first["iterates"]["node"]
    members = np.array([np.interp(C_GRID, nodes, flux) for flux in first["iterates"]["flux"][0]])
    assert abs(members - members[:, :1] - truth).max(axis=1).min() > 1e-3


def test_true_wave_speed_is_limited_to_50_times_prior_speed(minimal_run):
    minimal_run("truth=triangular truth.peak=0.98")  # falls with slope 49
    with pytest.raises(InputError, match=r"truth: .* 50 times prior\.speed"):
        minimal_run("truth=triangular truth.peak=0.985")
