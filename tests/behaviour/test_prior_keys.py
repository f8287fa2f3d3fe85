"""The keys `prior.*`, checked on the prior draws (iteration 0) and on the posterior draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

SCALED_UNITS = "c_range=[2,6] prior.speed=0.3 initial_state.levels=[6,2] initial_state.edges=[5]"
SPARSE_DATA = "observations=sensors_only observations.sensors=[5.1] observations.interval=0.25"
PRIORS_AND_SAMPLERS = [
    "prior=gaussian",
    "prior=adaptive method=smc method.moves=2 ensemble.size=20",
    "prior=matern32 method=mcmc method.burn_in=0 method.steps=20 method.thin=2 method.chains=4",
]
CORRELATION_FUNCTIONS = {
    "gaussian": lambda r: np.exp(-(r**2)),
    "matern52": lambda r: (1 + np.sqrt(5) * r + 5 * r**2 / 3) * np.exp(-np.sqrt(5) * r),
    "matern32": lambda r: (1 + np.sqrt(3) * r) * np.exp(-np.sqrt(3) * r),
}


@pytest.fixture
def sample_prior(minimal_run):
    """A function that returns prior draws of the flux, of shape (draw_count, nodes)."""

    def sample_fluxes(overrides, draw_count=3000):
        result = minimal_run(SPARSE_DATA, f"ensemble.size={draw_count}", overrides)
        return result["iterates"]["flux"][0].astype(float)

    return sample_fluxes


def normalize_draws(draws):
    """Scale each draw to a peak of 1: iterations are stored as float32, with relative rounding."""
    return draws / abs(draws).max(axis=1, keepdims=True)


def stack_prior_and_posterior(result):
    return np.vstack([result["iterates"]["flux"][0], *result["posterior"]["node_flux"]])


@pytest.mark.parametrize(
    ("overrides", "kernel", "sigma", "length", "mean_square_gamma"),
    [
        ("prior=gaussian", "gaussian", 0.25, 20, 4 / 3),
        ("prior=gaussian_short", "gaussian", 0.25, 10, 4 / 3),
        ("prior=matern52", "matern52", 0.25, 20, 4 / 3),
        ("prior=matern32", "matern32", 0.25, 20, 4 / 3),
        ("prior.sigma=0.1 prior.length=6 prior.gamma=[1,1]", "gaussian", 0.1, 6, 1),
        ("prior.kernel=matern32 prior.gamma=[0.5,0.5]", "matern32", 0.25, 20, 1 / 4),
        ("prior.gamma=[1,3] prior.nodes=40", "gaussian", 0.25, 20, 13 / 3),
    ],
)
def test_stationary_prior_has_configured_variogram(
    sample_prior, overrides, kernel, sigma, length, mean_square_gamma
):
    draws = sample_prior(overrides)
    lags = np.array([1, 4, 12, 30])
    variogram = [np.mean((draws[:, lag:] - draws[:, :-lag]) ** 2) / 2 for lag in lags]
    expected = mean_square_gamma * sigma**2 * (1 - CORRELATION_FUNCTIONS[kernel](lags / length))
    assert_allclose(variogram, expected, rtol=0.1)


def test_gamma_is_uniform_between_its_bounds(minimal_run):
    iterates = minimal_run(SPARSE_DATA, "ensemble.size=2000 prior.gamma=[0.5,1.5]")["iterates"]
    gamma = iterates["parameters"][0, :, iterates["parameter"].tolist().index("gamma")]
    assert_allclose(np.sort(gamma), np.linspace(0.5, 1.5, 2000), atol=0.05)


@pytest.mark.parametrize(
    ("overrides", "expected_nodes"),
    [
        ("prior=gaussian", 1.6 + 4.8 * (np.arange(52) + 0.5) / 52),
        ("prior.nodes=12", 1.8 + 0.4 * np.arange(12)),
        ("prior=adaptive", np.linspace(2, 6, 49)),
        ("prior=adaptive_broad", np.linspace(2, 6, 49)),
        ("prior=adaptive prior.nodes=17", np.linspace(2, 6, 17)),
    ],
)
def test_nodes_are_evenly_spaced_over_c_range(minimal_run, overrides, expected_nodes):
    assert_allclose(minimal_run(SCALED_UNITS, overrides)["posterior"]["node"], expected_nodes)


@pytest.mark.parametrize("prior", ["gaussian", "adaptive"])
def test_prior_scales_with_speed_times_c_range(sample_prior, prior):
    unit_draws = sample_prior(f"prior={prior}", 8)
    scaled_draws = sample_prior(f"prior={prior} {SCALED_UNITS}", 8)
    assert_allclose(scaled_draws, 0.3 * 4 * unit_draws, atol=1e-6)


def test_breadth_increases_spread_of_log_amplitude_and_preserves_median(sample_prior):
    narrow, default, broad = (
        np.log(sample_prior(f"prior=adaptive prior.breadth={breadth}", 800).std(axis=1))
        for breadth in (0.2, 1, 2)
    )
    assert 1.2 * narrow.std() < default.std() < broad.std() / 1.3
    assert np.median(default) == pytest.approx(np.median(narrow), abs=0.25)


def test_modes_sets_basis_size_of_adaptive_prior(minimal_run):
    small, large = (
        minimal_run(f"prior=adaptive prior.modes={mode_count}")["iterates"]["parameters"]
        for mode_count in (8, 30)
    )
    assert large.shape[2] - small.shape[2] == 22


@pytest.mark.parametrize("prior_and_sampler", PRIORS_AND_SAMPLERS)
@pytest.mark.parametrize(
    ("constraint", "derivative_order", "sign"),
    [
        ("prior.monotone=increasing", 1, 1),
        ("prior.monotone=decreasing", 1, -1),
        ("prior.convex=true", 2, 1),
        ("prior.concave=true", 2, -1),
    ],
)
def test_shape_constraint_holds_in_every_draw(
    minimal_run, prior_and_sampler, constraint, derivative_order, sign
):
    draws = stack_prior_and_posterior(minimal_run(SPARSE_DATA, prior_and_sampler, constraint))
    differences = sign * np.diff(normalize_draws(draws), derivative_order)
    assert differences.min() > -1e-6
    assert differences.max() > 1e-4


@pytest.mark.parametrize(("monotone", "slope_sign"), [("increasing", 1), ("decreasing", -1)])
@pytest.mark.parametrize(("shape", "curvature_sign"), [("convex", 1), ("concave", -1)])
def test_slope_and_curvature_constraints_hold_together(
    sample_prior, monotone, slope_sign, shape, curvature_sign
):
    draws = normalize_draws(sample_prior(f"prior.monotone={monotone} prior.{shape}=true", 40))
    assert (slope_sign * np.diff(draws)).min() > -1e-6
    assert (curvature_sign * np.diff(draws, 2)).min() > -1e-6


def test_default_prior_has_no_shape_constraint(sample_prior):
    draws = sample_prior("prior=gaussian", 400)
    for derivative_order in (1, 2):
        assert (np.diff(draws, derivative_order) > 0).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "overrides",
    [*PRIORS_AND_SAMPLERS, "prior=adaptive prior.concave=true prior.monotone=increasing"],
)
def test_fixed_values_are_in_user_units_and_hold_in_every_draw(minimal_run, overrides):
    result = minimal_run(SPARSE_DATA, SCALED_UNITS, "prior.fixed=[[3,0.5],[6,0.9]]", overrides)
    nodes = result["posterior"]["node"]
    draws = stack_prior_and_posterior(result)
    values = np.array([np.interp([2, 3, 6, 4.5], nodes, flux) for flux in draws])
    assert abs(values[:, :3] - [0, 0.5, 0.9]).max() < 1e-5
    assert values[:, 3].std() > 1e-3
    assert abs(result.flux[:, [50, 200]] - [0.5, 0.9]).max() < 1e-6


def test_wall_fixes_flux_to_zero_at_both_limits_of_c_range(minimal_run):
    flux = minimal_run(SCALED_UNITS, "truth=greenshields boundary.right=wall").flux
    assert abs(flux[:, [0, -1]]).max() < 1e-9 < flux[:, 100].std()
