"""Delayed-acceptance MCMC, for forward models that are too expensive to temper from the prior."""

import math
from collections import deque

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import RunError
from fluxid_cli.inference.posterior import Posterior, SurrogateLikelihood
from fluxid_cli.inference.samplers.base import Iterate, IterateCallback, Samples
from fluxid_cli.inference.samplers.bridge_sampling import estimate_log_evidence
from fluxid_cli.inference.samplers.particles import (
    POPULATION_COUNT,
    ParticleSampler,
    ParticleState,
    TargetLikelihood,
    build_samples,
)
from fluxid_cli.inference.samplers.pcn import PcnKernel, StudentReference

# By default a round has one step per parameter, within these two limits. Both are heuristic: the
# few parameters of a parametric law need about one step each, and after the upper limit the
# proposal should be refitted.
MIN_DEFAULT_STEP_COUNT = 9
MAX_DEFAULT_STEP_COUNT = 16
# Each Markov chain contributes one draw from each of this many final rounds. Heuristic.
RETAINED_ROUND_COUNT = 3
# At least two rounds are discarded as burn-in. Heuristic.
MIN_ROUND_COUNT = RETAINED_ROUND_COUNT + 2
# The limit on rounds if the populations never agree. Heuristic.
MAX_ROUND_COUNT = 14
# Markov chains per population, unless fewer draws are requested. Heuristic.
MIN_CHAIN_COUNT = 40
# Sampling ends below this R̂, which two converged populations rarely exceed by chance. Heuristic.
TARGET_R_HAT = 1.05
# Particles per population on the surrogate: several times the number of parameters. Heuristic.
MIN_SURROGATE_PARTICLE_COUNT = 250
# Rounds on the surrogate. Heuristic.
SURROGATE_ROUND_COUNT = 5
# The latest states on the surrogate, to which its proposal is fitted. Heuristic.
SURROGATE_SNAPSHOT_COUNT = 6
# Surrogate particles per population that enter the proposal for the posterior. Heuristic.
MAX_SURROGATE_REFERENCE_COUNT = 4 * MIN_SURROGATE_PARTICLE_COUNT


class DelayedAcceptanceSampler(ParticleSampler):
    """pCN MCMC on the posterior p(θ | d) ∝ p(θ) L(θ), accelerated by `Posterior.surrogate`, L̃.

    1. Many particles sample p(θ) L̃(θ), which needs no solves.
    2. A subset, chosen with importance weights L / L̃, starts Markov chains on the posterior.
    3. The chains run in rounds of `PcnKernel` steps until the two populations agree. Each round's
       proposal is fitted to the surrogate's particles and the chains' recent states, and L̃ screens
       the proposals (Christen and Fox 2005). An error in L̃ changes the cost but not the target.
    4. Bridge sampling estimates the evidence.

    The chains are never resampled: a few slowly mixing particles would collapse onto each other.
    """

    def draw_samples(
        self, posterior: Posterior, rng: np.random.Generator, record_iterate: IterateCallback
    ) -> Samples:
        prior = posterior.prior
        surrogate = posterior.surrogate
        if surrogate is None:
            raise ValueError("DelayedAcceptanceSampler requires posterior.surrogate")
        # The history starts with the prior, although the chains do not.
        prior_draws = prior.draw_samples(rng, POPULATION_COUNT * self.population_size)
        record_iterate(Iterate(prior_draws, np.nan, 0.0))
        kernel = PcnKernel(prior, rng)
        step_count = self._get_step_count(len(prior.labels))
        chain_count = self._get_chain_count()

        particle_count = max(MIN_SURROGATE_PARTICLE_COUNT, 2 * chain_count)
        surrogate_states = _sample_surrogate(surrogate, kernel, particle_count, step_count, rng)
        surrogate_particles = ParticleState.concatenate_states(surrogate_states).theta
        surrogate_particles = surrogate_particles[:, -MAX_SURROGATE_REFERENCE_COUNT:]

        target = TargetLikelihood(
            posterior.compute_log_likelihood, surrogate.compute_log_likelihood
        )
        candidates = target.evaluate_particles(surrogate_states[-1].theta)
        state = _select_initial_state(candidates, chain_count, rng)
        recent_rounds = deque([[state]], maxlen=RETAINED_ROUND_COUNT)  # each round's snapshots

        for round_count in range(1, MAX_ROUND_COUNT + 1):
            chain_particles = _pool_snapshots(recent_rounds).theta
            reference_particles = np.concatenate([surrogate_particles, chain_particles], axis=1)
            snapshots = kernel.run_steps(state, reference_particles, target, 1.0, step_count)
            state = snapshots[-1]
            recent_rounds.append(snapshots)
            draws = _collect_draws(recent_rounds, self.population_size)
            if round_count >= MIN_ROUND_COUNT and posterior.compute_r_hat(draws) < TARGET_R_HAT:
                record_iterate(Iterate(np.concatenate(draws), np.nan, 1.0))
                break
            # Recording costs solves, so every second round is skipped.
            if round_count % 2 == 1 or round_count == MAX_ROUND_COUNT:
                progress = max(round_count / MAX_ROUND_COUNT, round_count / (round_count + 2))
                record_iterate(Iterate(np.concatenate(draws), np.nan, progress))

        reference = StudentReference(prior, reference_particles)
        log_evidences = estimate_log_evidence(
            _pool_snapshots(recent_rounds), reference, posterior.compute_log_likelihood, rng
        )
        return build_samples(
            "delayed_acceptance_mcmc", posterior, draws, log_evidences, kernel.mixing
        )

    def _get_step_count(self, parameter_count: int) -> int:
        default = min(MAX_DEFAULT_STEP_COUNT, max(parameter_count, MIN_DEFAULT_STEP_COUNT))
        return self.moves or default

    def _get_chain_count(self) -> int:
        """Return the number of Markov chains in each population."""
        required_count = math.ceil(self.population_size / RETAINED_ROUND_COUNT)
        return min(max(required_count, MIN_CHAIN_COUNT), self.population_size)


def _sample_surrogate(
    surrogate: SurrogateLikelihood,
    kernel: PcnKernel,
    particle_count: int,
    step_count: int,
    rng: np.random.Generator,
) -> list[ParticleState]:
    """Return the latest states of `particle_count` particles per population that sample p L̃."""
    target = TargetLikelihood(surrogate.compute_log_likelihood)
    reference_count = 2 * particle_count
    initial_draws = surrogate.draw_samples(rng, POPULATION_COUNT * reference_count)
    reference_particles = initial_draws.reshape(POPULATION_COUNT, reference_count, -1)
    states = [target.evaluate_particles(reference_particles[:, :particle_count])]
    for _ in range(SURROGATE_ROUND_COUNT):
        snapshots = kernel.run_steps(states[-1], reference_particles, target, 1.0, step_count)
        # Keep every second snapshot. A run of one step has none, and repeats the previous state.
        states += snapshots[1::2] or states[-1:]
        states = states[-SURROGATE_SNAPSHOT_COUNT:]
        reference_particles = ParticleState.concatenate_states(states).theta
    return states


def _select_initial_state(
    candidates: ParticleState, count: int, rng: np.random.Generator
) -> ParticleState:
    """Draw `count` candidates per population, without replacement, with weights L / L̃."""
    log_weights = candidates.log_likelihood - candidates.surrogate_log_likelihood
    # The largest log weights after adding Gumbel noise are such a sample.
    sort_keys = log_weights + rng.gumbel(size=log_weights.shape)
    selected = candidates.select_particles(np.argsort(-sort_keys, axis=1)[:, :count])
    if not np.isfinite(selected.log_likelihood).all():
        raise RunError("most fluxes near the best fit could not be simulated; check prior.speed")
    return selected


def _pool_snapshots(rounds: deque[list[ParticleState]]) -> ParticleState:
    return ParticleState.concatenate_states([state for snapshots in rounds for state in snapshots])


def _collect_draws(rounds: deque[list[ParticleState]], count: int) -> Floats:
    """Return the latest `count` end-of-round θ per population, repeated if there are too few."""
    theta = ParticleState.concatenate_states([snapshots[-1] for snapshots in rounds]).theta
    return theta[:, np.arange(-count, 0) % theta.shape[1]]
