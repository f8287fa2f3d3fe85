"""Particle populations, and the base class of the samplers that evolve them.

These samplers run two populations that never exchange particles. Each is moved with a proposal
fitted to the other, so that a particle's proposal does not depend on that particle and the
Metropolis steps are exact. The populations are returned as two chains, and their agreement (R̂)
is the test of convergence.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.inference.convergence import SamplerStatistics
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.samplers.base import Sampler, Samples, Workload
from fluxid_cli.verdict import Diagnostic, Severity

POPULATION_COUNT = 2
# The largest R̂ that passes without a warning (Brooks and Gelman 1998).
MAX_R_HAT = 1.2
# Above this R̂, the chains' 90% intervals are disjoint: R̂² = 1 + d² / 2 at d = 3.3 std apart.
MAX_OVERLAPPING_R_HAT = 2.5
# Default limit on Metropolis steps per tempering stage. More steps gain nothing on the experiments
# of Evje, Skadsem and Nævdal (2023).
DEFAULT_STEPS_PER_STAGE = 52
# Tempering stages of a typical fit, for the workload estimate. Heuristic.
_TYPICAL_STAGE_COUNT = 15

LogLikelihood = Callable[[Floats], Floats]  # maps θ (members, parameters) to (members,)


class ParticleState(NamedTuple):
    """The particles of both populations, with their cached log-likelihoods."""

    theta: Floats  # (2, particles, parameters)
    log_likelihood: Floats  # (2, particles)
    surrogate_log_likelihood: Floats  # (2, particles); zero if there is no surrogate

    @classmethod
    def concatenate_states(cls, states: Sequence["ParticleState"]) -> "ParticleState":
        """Pool the particles of several states, keeping the populations separate."""
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*states, strict=True)))

    def select_particles(self, indices: Integers) -> "ParticleState":
        """Return the particles at `indices` (2, count), which has one row per population."""
        populations = np.arange(POPULATION_COUNT)[:, None]
        return ParticleState(*(array[populations, indices] for array in self))


class TargetLikelihood(NamedTuple):
    """The likelihood of a target density, and optionally a cheap approximation of it."""

    compute_log_likelihood: LogLikelihood
    compute_surrogate: LogLikelihood | None = None

    def evaluate_particles(self, theta: Floats) -> ParticleState:
        """Evaluate both log-likelihoods at `theta` (2, particles, parameters)."""
        all_particles = np.ones(theta.shape[:2], bool)
        if self.compute_surrogate:
            surrogate = evaluate_masked(self.compute_surrogate, theta, all_particles)
        else:
            surrogate = np.zeros(all_particles.shape)
        log_likelihood = evaluate_masked(self.compute_log_likelihood, theta, all_particles)
        return ParticleState(theta, log_likelihood, surrogate)


def evaluate_masked(compute_log_likelihood: LogLikelihood, theta: Floats, mask: Mask) -> Floats:
    """Return the log-likelihood where `mask` (2, particles) is true, and -inf elsewhere."""
    values = np.full(mask.shape, -np.inf)
    if mask.any():
        values[mask] = compute_log_likelihood(theta[mask])
    return values


def compute_log_mean_exp(values: Floats) -> Floats:
    """Return log(mean(exp(values))) over the last axis, without overflow."""
    return np.logaddexp.reduce(values, axis=-1) - np.log(values.shape[-1])


@dataclass(frozen=True)
class ParticleSampler(Sampler):
    """The settings and the reporting that the two-population samplers have in common.

    Attributes:
        size: The number of draws over both populations, rounded down to an even number.
        moves: The maximum number of Metropolis steps per stage or round. None selects the
            algorithm's default.
    """

    size: int
    moves: int | None = None

    checks_convergence = True
    estimates_evidence = True
    tuning_advice = "Try a higher method.moves, a larger ensemble.size or another prior."

    @property
    def population_size(self) -> int:
        return self.size // POPULATION_COUNT

    def estimate_workload(
        self, observation_count: int, parameter_count: int, recorded_value_count: int
    ) -> Workload:
        """Estimate the cost of tempering from the prior, the more expensive algorithm."""
        step_count = self.moves or DEFAULT_STEPS_PER_STAGE
        history_size = recorded_value_count * _TYPICAL_STAGE_COUNT
        last_stage_size = 2 * step_count * parameter_count
        return Workload(
            solve_count=self.size * step_count * _TYPICAL_STAGE_COUNT,
            stored_value_count=self.size * (history_size + last_stage_size),
            config_keys="ensemble.size, method.moves",
        )


class MixingStatistics(NamedTuple):
    """How well one run of Metropolis steps mixed."""

    acceptance_rate: float
    autocorrelation: float  # between the particles before and after the run


def build_samples(
    algorithm: str,
    posterior: Posterior,
    draws: Floats,
    log_evidences: Floats,
    mixing: MixingStatistics,
) -> Samples:
    """Attach the statistics and the convergence check to the final populations.

    Args:
        algorithm: The value of `Samples.algorithm`.
        posterior: The target, which defines the quantities that R̂ monitors.
        draws: The final particles, shape (2, particles, parameters).
        log_evidences: Each population's estimate of the log evidence, shape (2,).
        mixing: The statistics of the last run of Metropolis steps.
    """
    r_hat = posterior.compute_r_hat(draws)
    statistics: SamplerStatistics = {
        "log_evidence": float(compute_log_mean_exp(log_evidences)),
        "log_evidence_error": float(np.ptp(log_evidences) / 2),
        "r_hat": r_hat,
        "acceptance_rate": mixing.acceptance_rate,
        "last_stage_correlation": mixing.autocorrelation,
    }
    return Samples(draws, statistics, algorithm, _check_r_hat(r_hat))


def _check_r_hat(r_hat: float) -> tuple[Diagnostic, ...]:
    if r_hat > MAX_R_HAT:
        severity = Severity.ERROR if r_hat > MAX_OVERLAPPING_R_HAT else Severity.WARNING
        message = (
            f"The sampler's two chains disagree (R̂ = {r_hat:.2f}, limit {MAX_R_HAT}), so the "
            "credible interval may be too narrow. Increase method.moves or ensemble.size."
        )
        return (Diagnostic("chains_disagree", severity, message),)
    return ()
