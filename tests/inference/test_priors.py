"""Parameter blocks, Gaussian-process priors and flux constraints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli import InputError
from fluxid_cli.inference.flux_constraints import ConstrainedProcess, FluxConstraints
from fluxid_cli.inference.gaussian_processes import build_adaptive_process, build_paper_process
from fluxid_cli.inference.prior import ParameterBlock, Prior, Uniform, build_log_normal

PROCESSES = {
    "paper": build_paper_process("gaussian", 52, 0.25, 20, (0, 2)),
    "adaptive": build_adaptive_process(49, 20),
}


def draw_fluxes(process, constraints, count=200):
    prior = Prior(process.block)
    theta = prior.draw_samples(np.random.default_rng(0), count)
    return ConstrainedProcess(process, constraints)(prior.split_blocks(theta)["flux"])


@pytest.mark.parametrize(
    ("kernel", "correlation_at_one_length"),
    [("gaussian", 0.367879), ("matern52", 0.523994), ("matern32", 0.483358)],
)
def test_paper_prior_has_published_nodes_and_covariance(kernel, correlation_at_one_length):
    process = build_paper_process(kernel, 52, 0.25, 20, (1, 1))
    correlation = process.basis.T @ process.basis / 0.25**2
    assert_allclose(np.diag(correlation), 1, atol=1e-9)
    assert_allclose(np.diag(correlation, 20), correlation_at_one_length, atol=1e-6)
    assert_allclose(process.nodes[[0, -1]], [-0.1 + 0.6 / 52, 1.1 - 0.6 / 52])


def test_kink_is_signed_slope_jump_at_its_position():
    process = build_adaptive_process(11, 8)
    kinks = process.compute_kink({"kink": np.array([2.0, -3]), "kink_place": np.array([0.3, 0.8])})
    expected_jumps = np.zeros((2, 9))
    expected_jumps[0, 2] = 2
    expected_jumps[1, 7] = -3
    assert_allclose(np.diff(kinks, 2) / 0.1, expected_jumps, atol=1e-12)


@pytest.mark.parametrize("process", PROCESSES.values(), ids=PROCESSES)
@pytest.mark.parametrize(
    "constraints",
    [
        FluxConstraints(((1.0, 0.0),)),
        FluxConstraints(((0.33, 0.7), (1.0, 1.0))),
        FluxConstraints(slope_sign=1),
        FluxConstraints(((1.0, -1.0),), slope_sign=-1),
        FluxConstraints(((1.0, 0.0),), curvature_sign=-1),
        FluxConstraints(((0.4, 0.6), (1.0, 1.0)), slope_sign=1, curvature_sign=-1),
        FluxConstraints(slope_sign=1, curvature_sign=1),
    ],
    ids=str,
)
def test_every_draw_satisfies_constraints(process, constraints):
    fluxes = draw_fluxes(process, constraints)
    for c, expected in [(0, 0), *constraints.fixed_values]:
        actual = [np.interp(c, process.nodes, flux) for flux in fluxes]
        assert_allclose(actual, expected, atol=1e-7)
    assert (constraints.slope_sign * np.diff(fluxes) >= -1e-12).all()
    assert (constraints.curvature_sign * np.diff(fluxes, 2) >= -1e-12).all()
    assert fluxes.std(axis=0).max() > 0.01


@pytest.mark.parametrize(
    "constraints",
    [
        FluxConstraints(((0.5, 1.0), (1.0, 0.5)), slope_sign=1),
        FluxConstraints(((0.5, 0.1), (1.0, 1.0)), curvature_sign=-1),
    ],
)
def test_infeasible_constraints_raise_input_error(constraints):
    with pytest.raises(InputError, match=r"prior\.fixed"):
        draw_fluxes(PROCESSES["adaptive"], constraints)


def test_prior_splits_modes_and_scales_by_block():
    scaled = ParameterBlock(
        "a", (Uniform("scale", 0, 9),), 2, lambda named: named["scale"][:, None]
    )
    level = build_log_normal("level", 2, 0.5)
    shifted = ParameterBlock("b", (level,), 1, compute_shift=lambda _: 7)
    prior = Prior(scaled, shifted)
    theta = np.array([[3.0, 2, 10, 20, 30]])

    block_values = prior.split_blocks(theta)

    assert block_values["a"].z.tolist() == [[10, 20]]
    assert block_values["b"].z.tolist() == [[30]]
    assert block_values["b"].hyperparameters["level"] == pytest.approx(2 * np.e)
    assert prior.compute_scales_and_shift(theta).tolist() == [[[3, 3, 1]], [[0, 0, 7]]]
    assert prior.compute_log_density(theta) == -(4 + 100 + 400 + 900) / 2


@pytest.mark.parametrize(
    "blocks",
    [
        [ParameterBlock("a"), ParameterBlock("a")],
        [ParameterBlock(name, (Uniform("scale", 0, 9),)) for name in "ab"],
    ],
    ids=["blocks", "hyperparameters"],
)
def test_duplicate_names_raise_value_error(blocks):
    with pytest.raises(ValueError, match="distinct names"):
        Prior(*blocks)
