"""The whitening transform: its inverse, its Jacobian, and the distribution that it produces."""

import numpy as np
from gaussian_posterior import COVARIANCE, COVARIANCE_FACTOR, assert_moments_match
from numpy.testing import assert_allclose

from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.inference.prior import ParameterBlock, Prior, build_log_normal
from fluxid_cli.inference.samplers.whitening import WhiteningTransform, standardize_modes


def test_transform_is_invertible_and_reports_its_jacobian():
    prior = Prior(build_adaptive_process(33, 8).block)
    rng = np.random.default_rng(0)
    transform = WhiteningTransform(prior, 0.3 * prior.draw_samples(rng, 200))
    theta = 0.5 * prior.draw_samples(rng, 3)

    y, log_jacobian = transform.apply_forward(theta)
    restored_theta, restored_log_jacobian = transform.apply_inverse(y)

    assert_allclose(restored_theta, theta, atol=1e-8)
    assert_allclose(restored_log_jacobian, log_jacobian, atol=1e-8)
    step = 1e-6
    offsets = step * np.eye(y.shape[1])
    differences = [
        transform.apply_inverse(point + offsets)[0] - transform.apply_inverse(point - offsets)[0]
        for point in y
    ]
    expected = np.linalg.slogdet(np.array(differences) / (2 * step))[1]
    assert_allclose(log_jacobian + transform.log_determinant, expected, atol=5e-5)


def test_correlated_hyperparameters_and_modes_become_standard_normal():
    hyperparameters = tuple(build_log_normal(name, 1, 1) for name in "ab")
    prior = Prior(ParameterBlock("x", hyperparameters, 2))
    rng = np.random.default_rng(0)
    particles = [1, -2, 0.5, 0] + rng.standard_normal((20_000, 4)) @ COVARIANCE_FACTOR.T
    y, _ = WhiteningTransform(prior, particles).apply_forward(particles)
    # Covariance shrinkage leaves the narrowest direction with a variance of 0.95.
    assert_moments_match(y, 0, np.eye(4), mean_tolerance=1e-9, covariance_tolerance=0.06)


def test_funnel_becomes_standard_normal_at_every_scale():
    # Given the scale s, the coefficients s z have the prior N(0, s² I) and a correlated likelihood.
    scale = build_log_normal("scale", 10, 1)
    prior = Prior(ParameterBlock("x", (scale,), 4, lambda named: named["scale"][:, None]))
    rng = np.random.default_rng(0)
    latents = 0.7 * rng.standard_normal(20_000)
    scales = scale.transform(latents)[:, None]
    coefficients = rng.multivariate_normal([2, -1, 0.5, 1], COVARIANCE, latents.size)
    particles = np.column_stack([latents, coefficients / scales])

    y, _ = WhiteningTransform(prior, particles).apply_forward(particles)

    for is_selected in (latents < -0.5, latents > 0.5):
        assert_moments_match(
            y[is_selected, 1:], 0, np.eye(4), mean_tolerance=0.1, covariance_tolerance=0.1
        )


def test_kernel_matches_numpy_cholesky():
    rng = np.random.default_rng(0)
    z, information = rng.standard_normal((2, 45, 4))  # one full batch and one partial batch
    scales = rng.lognormal(size=z.shape)
    precision = np.linalg.inv(COVARIANCE)
    lower = np.linalg.cholesky(np.eye(4) + scales[:, :, None] * precision * scales[:, None])
    expected = lower.mT @ z[..., None] - np.linalg.solve(lower, (scales * information)[..., None])
    log_jacobian = np.empty(len(z))

    standardize_modes(z, scales, precision, information, False, log_jacobian)

    assert_allclose(z, expected[..., 0], atol=1e-9)
    assert_allclose(log_jacobian, -np.linalg.slogdet(lower)[1])
