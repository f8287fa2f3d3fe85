"""Adaptive tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006)."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import RunError
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.samplers.base import Iterate, IterateCallback, Samples
from fluxid_cli.inference.samplers.particles import (
    DEFAULT_STEPS_PER_STAGE,
    POPULATION_COUNT,
    ParticleSampler,
    ParticleState,
    TargetLikelihood,
    build_samples,
    compute_log_mean_exp,
)
from fluxid_cli.inference.samplers.pcn import PcnKernel

# About ten times the number of stages that a fit takes.
MAX_STAGE_COUNT = 200
# Fraction of the prior draws that must solve. With fewer, the prior is far from the fluxes that
# the solver can handle. Heuristic.
MIN_VALID_FRACTION = 0.25
# Effective sample size after each reweighting, as a fraction of the particles: the customary half.
TARGET_ESS_FRACTION = 0.5
# The last stage is extended until R̂ is below this: a heuristic margin below `MAX_R_HAT`.
TARGET_R_HAT = 1.15
# The limit on those extensions. Heuristic.
MAX_EXTRA_RUN_COUNT = 5
# Width, in natural logarithms, of the bracket for an increment of beta: 26 decades.
_LOG_BRACKET_WIDTH = 60
# Halvings of that bracket: 60 / 2¹⁶ locates the increment to 0.1%.
_BISECTION_COUNT = 16


class TemperedSmcSampler(ParticleSampler):
    """SMC from the prior p to the posterior, through the tempered densities

        p_beta(θ) ∝ p(θ) L(θ)^beta,    0 = beta_0 < beta_1 < ... < beta_K = 1.

    Each stage chooses the increment Δbeta from the effective sample size, weights the particles by
    L^Δbeta, resamples them, and moves them with `PcnKernel`. Both populations use the same
    sequence of beta. The evidence ∫ p L dθ is estimated by the product of the mean weights.
    """

    def draw_samples(
        self, posterior: Posterior, rng: np.random.Generator, record_iterate: IterateCallback
    ) -> Samples:
        theta = posterior.prior.draw_samples(rng, POPULATION_COUNT * self.population_size)
        record_iterate(Iterate(theta, np.nan, 0.0))
        kernel = PcnKernel(posterior.prior, rng)
        target = TargetLikelihood(posterior.compute_log_likelihood)
        state = target.evaluate_particles(theta.reshape(POPULATION_COUNT, self.population_size, -1))
        if np.isfinite(state.log_likelihood).mean(axis=1).min() < MIN_VALID_FRACTION:
            raise RunError(
                "most fluxes drawn from the prior could not be simulated; check prior.speed"
            )
        step_count = self.moves or DEFAULT_STEPS_PER_STAGE
        snapshots = [state]
        log_evidences = np.zeros(POPULATION_COUNT)
        beta = 0.0

        for stage in range(MAX_STAGE_COUNT):
            delta_beta = find_beta_increment(state.log_likelihood, 1 - beta)
            beta = 1.0 if delta_beta == 1 - beta else beta + delta_beta
            if stage == 0:
                first_beta = beta
            log_evidences += compute_log_mean_exp(delta_beta * state.log_likelihood)
            pooled = ParticleState.concatenate_states(snapshots)
            reference_particles = resample_particles(pooled, delta_beta, rng).theta
            state = resample_particles(state, delta_beta, rng)

            if beta == 1:
                # These particles are returned, so they get twice the steps to decorrelate.
                draws = _run_last_stage(
                    posterior, kernel, state, reference_particles, 2 * step_count
                )
                record_iterate(Iterate(np.concatenate(draws), 1 / delta_beta, 1.0))
                return build_samples("tempered_smc", posterior, draws, log_evidences, kernel.mixing)

            snapshots = kernel.run_steps(state, reference_particles, target, beta, step_count)
            state = snapshots[-1]
            # beta grows about geometrically, so progress is measured in log(beta).
            progress = 1 - np.log(beta) / np.log(first_beta / 2)
            record_iterate(Iterate(np.concatenate(state.theta), 1 / delta_beta, progress))
        raise RunError(f"the sampler did not reach the posterior in {MAX_STAGE_COUNT} stages")


def _run_last_stage(
    posterior: Posterior,
    kernel: PcnKernel,
    state: ParticleState,
    reference_particles: Floats,
    step_count: int,
) -> Floats:
    """Move the particles at beta = 1 until the populations agree, and return their θ."""
    target = TargetLikelihood(posterior.compute_log_likelihood)
    snapshots = kernel.run_steps(state, reference_particles, target, 1.0, step_count)
    for _ in range(MAX_EXTRA_RUN_COUNT):
        if posterior.compute_r_hat(snapshots[-1].theta) < TARGET_R_HAT:
            break
        reference_particles = ParticleState.concatenate_states(snapshots).theta
        snapshots = kernel.run_steps(snapshots[-1], reference_particles, target, 1.0, step_count)
    return snapshots[-1].theta


def find_beta_increment(log_likelihood: Floats, max_increment: float) -> float:
    """Return the largest Δbeta, up to `max_increment`, that keeps enough effective particles.

    With weights w = L^Δbeta, a population's effective sample size is (Σ w)² / Σ w². The sum over
    the populations must be at least `TARGET_ESS_FRACTION` of the particles that could be solved.

    Args:
        log_likelihood: log L, shape (2, particles); -inf for a failed solve.
        max_increment: The remaining 1 - beta.
    """
    target_size = TARGET_ESS_FRACTION * np.isfinite(log_likelihood).sum()
    centered = log_likelihood - log_likelihood.max(axis=1, keepdims=True)

    def is_acceptable(increment: float) -> bool:
        weights = np.exp(increment * centered)
        effective_sizes = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
        return bool(effective_sizes.sum() >= target_size)

    if is_acceptable(max_increment):
        return max_increment
    # scipy.optimize.bisect would add 0.2 s of imports to every run. A test compares the two.
    log_upper = np.log(max_increment)
    log_lower = log_upper - _LOG_BRACKET_WIDTH
    for _ in range(_BISECTION_COUNT):
        log_middle = (log_lower + log_upper) / 2
        if is_acceptable(np.exp(log_middle)):
            log_lower = log_middle
        else:
            log_upper = log_middle
    return float(np.exp(log_lower))


def resample_particles(
    state: ParticleState, delta_beta: float, rng: np.random.Generator
) -> ParticleState:
    """Resample each population systematically, with weights L^delta_beta."""
    count = state.theta.shape[1]
    indices = []
    for log_likelihood in state.log_likelihood:
        cumulative_weights = np.exp(delta_beta * (log_likelihood - log_likelihood.max())).cumsum()
        quantiles = (np.arange(count) + 1 - rng.random()) / count
        indices.append(cumulative_weights.searchsorted(quantiles * cumulative_weights[-1]))
    return state.select_particles(np.array(indices))
