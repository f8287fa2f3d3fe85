"""R̂ and the effective sample size, against ArviZ and a closed form."""

import arviz
import numpy as np
import pytest

from fluxid_cli.inference.convergence import compute_effective_sample_size, compute_r_hat


def simulate_ar1_chains(coefficient, chain_count=4, step_count=4000, mean_spacing=0.0):
    chains = np.random.default_rng(0).standard_normal((chain_count, step_count, 1))
    for step in range(1, step_count):
        chains[:, step] += coefficient * chains[:, step - 1]
    return chains + mean_spacing * np.arange(chain_count)[:, None, None]


@pytest.mark.parametrize("mean_spacing", [0, 0.3, 3])
@pytest.mark.parametrize("step_count", [8, 150])
def test_r_hat_matches_arviz(mean_spacing, step_count):
    chains = simulate_ar1_chains(0.5, 2, step_count, mean_spacing)
    expected = arviz.rhat(chains[..., 0], method="identity")
    assert compute_r_hat(chains) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("coefficient", "mean_spacing"), [(0.3, 0), (0.8, 0), (0.95, 0), (0.5, 1)])
@pytest.mark.parametrize("chain_count", [1, 4])
def test_effective_sample_size_matches_arviz(coefficient, mean_spacing, chain_count):
    chains = simulate_ar1_chains(coefficient, chain_count, mean_spacing=mean_spacing)
    expected = arviz.ess(chains[..., 0], method="identity")
    assert compute_effective_sample_size(chains) == pytest.approx(expected, rel=0.01)


def test_effective_sample_size_matches_ar1_closed_form():
    chains = simulate_ar1_chains(0.8, step_count=20_000)
    assert compute_effective_sample_size(chains) == pytest.approx(80_000 * 0.2 / 1.8, rel=0.1)


def test_constant_chain_has_effective_sample_size_one():
    assert compute_effective_sample_size(np.ones((1, 50, 2))) == 1


def test_statistics_report_least_converged_parameter():
    converged = simulate_ar1_chains(0.1)
    unconverged = simulate_ar1_chains(0.9, mean_spacing=2)
    chains = np.concatenate([converged, unconverged, np.zeros_like(converged)], axis=2)
    assert compute_r_hat(chains) == pytest.approx(compute_r_hat(unconverged))
    expected_size = compute_effective_sample_size(unconverged)
    assert compute_effective_sample_size(chains[..., :2]) == pytest.approx(expected_size)
