"""A measured input curve keeps the signal, removes the noise, and quantifies its error."""

import numpy as np
import pytest
from scipy.interpolate import Akima1DInterpolator, CubicHermiteSpline

from fluxid_cli.data.preprocessing.cubic_interpolation import (
    compute_akima_slopes,
    evaluate_hermite_spline,
)
from fluxid_cli.data.preprocessing.curve_smoothing import estimate_input_curve
from fluxid_cli.data.preprocessing.denoising import build_denoising_filter
from fluxid_cli.gridding import estimate_noise_std
from fluxid_cli.inference.prior import Prior
from fluxid_cli.model.components.measured_inputs import MeasuredInputError
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.pde.terms import ConservationLaw

X = np.linspace(0, 1, 81)
NOISE = np.random.default_rng(0).standard_normal(81)


def test_denoising_flattens_plateaus_and_preserves_jumps_and_waves():
    for clean, max_error in [(np.where(X < 0.5, 1, 0.2), 0.012), (0.3 * np.sin(25 * X), 0.014)]:
        noisy = clean + 0.02 * NOISE
        np.testing.assert_allclose(build_denoising_filter(noisy, 0)(noisy), noisy)
        assert (build_denoising_filter(noisy, 0.02)(noisy) - clean).std() < max_error


def test_curve_is_more_accurate_than_linear_interpolation():
    nodes = X[::4]
    x = np.linspace(0.05, 0.95, 999)
    curve, _ = estimate_input_curve(nodes, np.sin(9 * nodes), 1e-4, (-2, 2))
    midpoints = (curve.breakpoints[1:] + curve.breakpoints[:-1]) / 2
    linear_error = abs(np.interp(x, nodes, np.sin(9 * nodes)) - np.sin(9 * x)).mean()
    assert abs(curve(midpoints) - np.sin(9 * midpoints)).mean() < linear_error / 4


def test_jump_position_is_uniform_between_its_two_readings():
    curve, uncertainty = estimate_input_curve(
        X[::8], np.where(X[::8] < 0.45, 0.9, 0.1), 0.01, (0, 1)
    )
    component = MeasuredInputError(0, "initial", uncertainty)
    ensemble = Ensemble(ConservationLaw.from_tables(X[None]), np.zeros(1))
    prior = Prior(component.block)
    latents = prior.split_blocks(prior.draw_samples(np.random.default_rng(0), 2000))[
        component.block.name
    ]
    values = (
        curve.values + component.apply_to(latents, ensemble).perturbations[0].offsets["initial"]
    )
    samples = values[:, curve.breakpoints.searchsorted([0.1, 0.4, 0.425, 0.45, 0.475, 0.5, 0.85])]
    np.testing.assert_allclose(
        samples.mean(axis=0), [0.9, 0.9, 0.75, 0.5, 0.25, 0.1, 0.1], atol=0.05
    )
    assert samples[:, 3].std() > 0.3 and samples[:, [0, 1, -2, -1]].std(axis=0).max() < 0.02


def test_plateau_std_equals_standard_error_of_mean():
    modes = estimate_input_curve(X, 0.5 + 0.02 * NOISE, 0.02, (0, 1))[1].modes
    assert np.linalg.norm(modes.mean(axis=1)) == pytest.approx(0.02 / 9, rel=0.35)


def test_noise_std_is_estimated_despite_much_larger_waves():
    t = X.repeat(11)
    x = np.tile(X[::8], 81)
    c = np.sin(5 * (t - x)) + 0.002 * np.random.default_rng(0).standard_normal(t.size)
    assert estimate_noise_std(t, x, c) == pytest.approx(0.002, rel=0.1)


def test_curve_is_accurate_on_smooth_wave_and_does_not_overshoot_jump():
    curve, _ = estimate_input_curve(X[::8], np.sin(5 * X[::8]), 1e-6, (-2, 2))
    midpoints = (curve.breakpoints[1:] + curve.breakpoints[:-1]) / 2
    assert abs(curve(midpoints) - np.sin(5 * midpoints)).mean() < 1e-3
    values = estimate_input_curve(X[::8], 1.0 * (X[::8] > 0.45), 1e-6, (-2, 2))[0].values
    assert np.ptp(values) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("node_count", [3, 4, 30])
def test_interior_akima_slopes_agree_with_scipy(node_count):
    rng = np.random.default_rng(0)
    nodes = rng.uniform(0.5, 2, node_count).cumsum()
    values = rng.standard_normal(node_count)
    expected = Akima1DInterpolator(nodes, values)(nodes[1:-1], nu=1)
    np.testing.assert_allclose(compute_akima_slopes(nodes, values)[1:-1], expected, atol=1e-6)


def test_hermite_spline_agrees_with_scipy():
    rng = np.random.default_rng(0)
    nodes = rng.uniform(0.5, 2, 12).cumsum()
    values, slopes = rng.standard_normal((2, nodes.size))
    x = np.linspace(nodes[0], nodes[-1], 200)
    expected = CubicHermiteSpline(nodes, values, slopes)(x)
    actual = evaluate_hermite_spline(nodes, values, slopes, x)
    np.testing.assert_allclose(actual, expected, atol=1e-12)
