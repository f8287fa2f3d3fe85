"""The keys `ensemble.*` and `method.*`, checked on the stored iterations and draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

SMALL_PROBLEM = "solver=exact observations=sensors_only observations.interval=0.2"
# With this much noise, the posterior equals the prior.
FLAT_LIKELIHOOD = f"{SMALL_PROBLEM} noise=100 prior.gamma=[1,1]"


@pytest.mark.parametrize(
    ("overrides", "member_count", "step_count", "ratio"),
    [
        ("ensemble=default", 500, 16, 0.35),
        ("ensemble=lean", 300, 16, 0.35),
        ("ensemble=paper", 100, 5, 1),
        ("ensemble=smoke", 40, 6, 0.25),
        ("ensemble.size=23 ensemble.steps=3 ensemble.ratio=0.5", 23, 3, 0.5),
    ],
)
def test_alpha_is_geometric_and_its_inverses_sum_to_one(
    quick_run, overrides, member_count, step_count, ratio
):
    result = quick_run(SMALL_PROBLEM, overrides)
    alpha = result["iterates"]["alpha"][1:]
    assert result["iterates"]["flux"].shape == (step_count + 1, member_count, 52)
    assert result["posterior"]["flux"].shape == (1, member_count, 201)
    assert_allclose(alpha[1:] / alpha[:-1], ratio)
    assert (1 / alpha).sum() == pytest.approx(1)
    assert_allclose(result["iterates"]["flux"][-1], result["posterior"]["node_flux"][0], atol=1e-6)


def test_burn_in_drops_start_of_each_chain_and_thin_keeps_every_nth_state(quick_run):
    mcmc = f"{FLAT_LIKELIHOOD} method=mcmc method.chains=3"
    full = quick_run(mcmc, "method.burn_in=0 method.steps=50 method.thin=1")["posterior"]
    thinned = quick_run(mcmc, "method.burn_in=10 method.steps=40 method.thin=5")["posterior"]
    assert full["flux"].shape == (3, 50, 201)
    assert_allclose(thinned["flux"], full["flux"][:, 14::5], atol=1e-12)


@pytest.mark.parametrize("beta", [0.01, 0.04])
def test_mcmc_step_is_beta_times_prior_draw(quick_run, beta):
    mcmc = "method=mcmc method.burn_in=0 method.steps=100 method.thin=1 method.chains=20"
    flux = quick_run(FLAT_LIKELIHOOD, mcmc, f"method.beta={beta}")["posterior"]["node_flux"]
    steps = np.diff(flux[..., 30] - flux[..., 10], axis=1)  # nodes one correlation length apart
    prior_std = 0.25 * np.sqrt(2 * (1 - np.exp(-1)))
    assert steps[steps != 0].std() == pytest.approx(beta * prior_std, rel=0.06)


def test_acceptance_rate_is_fraction_of_steps_that_change_state(quick_run):
    mcmc = "method=mcmc method.burn_in=50 method.steps=200 method.thin=1 method.chains=2"
    result = quick_run(SMALL_PROBLEM, mcmc)
    expected = np.diff(result["posterior"]["node_flux"], axis=1).any(axis=2).mean()
    assert 0.02 < expected < 0.9
    assert result.summary["diagnostics"]["acceptance_rate"] == pytest.approx(expected, abs=0.006)
    assert np.isnan(result["iterates"]["alpha"]).all()


def test_smc_runs_two_chains_and_tempers_to_one(quick_run):
    result = quick_run(SMALL_PROBLEM, "method=smc method.moves=3 ensemble.size=60")
    alpha = result["iterates"]["alpha"][1:]
    assert result["posterior"]["flux"].shape == (2, 30, 201)
    assert alpha.size > 2
    assert (1 / alpha).sum() == pytest.approx(1)


@pytest.mark.parametrize("move_count", [1, 3])
def test_moves_limits_solves_per_stage(quick_run, move_count):
    result = quick_run(SMALL_PROBLEM, f"method=smc method.moves={move_count} ensemble.size=200")
    stage_count = result["iterates"]["alpha"].size - 1
    # The last stage has twice the moves, and storing an iteration takes one more solve.
    max_solves = 200 * (1 + move_count * (stage_count + 1) + stage_count + 1)
    assert 0.7 * max_solves < result.summary["solves"] <= max_solves


def test_log_evidence_of_flat_likelihood_is_noise_density_in_units_of_c_range(quick_run):
    result = quick_run(FLAT_LIKELIHOOD, "method=smc method.moves=2 c_range=[0,4]")
    data = result["observed_data"]
    standardized = (data["value"] - result["predictions"]["mean"])[~data["held_out"]] / 100
    expected = np.sum(-(standardized**2) / 2 - np.log(np.sqrt(2 * np.pi) * 100 / 4))
    assert result.summary["diagnostics"]["log_evidence"] == pytest.approx(expected, abs=0.02)


def test_seed_determines_prior_draws(minimal_run):
    first, repeated, other = (
        minimal_run(f"seed={seed}")["iterates"]["flux"][0] for seed in (1, 1, 2)
    )
    assert_array_equal(first, repeated)
    assert abs(first - other).max(axis=1).min() > 1e-3
