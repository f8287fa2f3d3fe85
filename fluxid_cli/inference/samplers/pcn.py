"""The Metropolis kernel of the particle samplers: preconditioned Crank–Nicolson (pCN) steps."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.inference.prior import Prior
from fluxid_cli.inference.samplers.particles import (
    POPULATION_COUNT,
    MixingStatistics,
    ParticleState,
    TargetLikelihood,
    evaluate_masked,
)
from fluxid_cli.inference.samplers.whitening import WhiteningTransform
from fluxid_cli.parallel import run_in_parallel

# Of the reference distribution. Heavy tails let outlying particles return to the bulk. Heuristic.
DEGREES_OF_FREEDOM = 5.0
# Near the optimum for a random walk (Roberts, Gelman and Gilks 1997).
TARGET_ACCEPTANCE_RATE = 0.25
# The median step size before adaptation; a step size of 1 is an independent draw. Heuristic.
INITIAL_STEP_SIZE = 0.5
# The limit on the adapted median. It exceeds 1 so that most steps can reach 1. Heuristic.
MAX_STEP_SIZE = 1.5
# Log standard deviation of the step sizes, whose spread suits both narrow and wide regions of the
# target. Heuristic.
STEP_SIZE_LOG_STD = 0.5
# A run ends early once the particles' correlation with their start is below this. Heuristic.
MAX_AUTOCORRELATION = 0.3
# The same limit at beta = 1, where the particles are the returned draws. Heuristic.
MAX_FINAL_AUTOCORRELATION = 0.1
# Steps before a run may end early. Heuristic.
MIN_STEP_COUNT = 3
# States that a run returns, to which the next proposal is fitted. Heuristic.
MAX_SNAPSHOT_COUNT = 6
# Correlation with the log-likelihood at which a surrogate explains half of its variance.
MIN_SURROGATE_CORRELATION = 0.7
# Whitened coordinates are clipped here, in standard deviations, so that outlying particles do not
# dominate the autocorrelation. Heuristic.
_MAX_WHITENED_COORDINATE = 4
# Elementary steps of a whitening transform per coordinate, for `run_in_parallel`. Heuristic.
_TRANSFORM_COST = 40


class StudentReference:
    """The distribution q that pCN proposals leave invariant, one per population.

    It is a standard multivariate Student-t in whitened coordinates y, with ν = `DEGREES_OF_FREEDOM`
    and n parameters:

        q(y) ∝ (1 + |y|² / ν)^(-(ν + n) / 2).

    Both maps also return the log ratio log[p(θ) |dθ/dy| / q(y)] of the prior p to the reference,
    shape (2, particles), up to a constant that `add_normalization` supplies.

    Args:
        prior: The prior p.
        reference_particles: Shape (2, particles, parameters). Each population's whitening
            transform is fitted to the other population's particles.
    """

    def __init__(self, prior: Prior, reference_particles: Floats) -> None:
        self._prior = prior
        self._parameter_count = reference_particles.shape[2]
        self._transforms = [
            WhiteningTransform(prior, particles) for particles in reference_particles[::-1]
        ]

    def whiten_particles(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return y and the log ratio for `theta` (2, particles, parameters)."""
        maps = [transform.apply_forward for transform in self._transforms]
        y, log_jacobian = _map_populations(maps, theta)
        return y, self._compute_log_ratio(theta, y, log_jacobian)

    def unwhiten_particles(self, y: Floats) -> tuple[Floats, Floats]:
        """Return θ and the log ratio for `y` (2, particles, parameters)."""
        maps = [transform.apply_inverse for transform in self._transforms]
        theta, log_jacobian = _map_populations(maps, y)
        return theta, self._compute_log_ratio(theta, y, log_jacobian)

    def draw_whitened(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw y from q, shape (2, count, parameters)."""
        y = rng.standard_normal((POPULATION_COUNT, count, self._parameter_count))
        chi_square = rng.chisquare(DEGREES_OF_FREEDOM, (POPULATION_COUNT, count, 1))
        return y * np.sqrt(DEGREES_OF_FREEDOM / chi_square)

    def add_normalization(self, log_ratios: Floats) -> Floats:
        """Add to `log_ratios` (2,) the constants of q, the Jacobian and p that the maps omit."""
        nu = DEGREES_OF_FREEDOM
        log_normalizer = math.lgamma(nu / 2) - math.lgamma((nu + self._parameter_count) / 2)
        log_normalizer += self._parameter_count / 2 * math.log(nu * math.pi)
        log_determinants = [transform.log_determinant for transform in self._transforms]
        return log_ratios + log_normalizer + log_determinants - self._prior.log_normalizer

    def _compute_log_ratio(self, theta: Floats, y: Floats, log_jacobian: Floats) -> Floats:
        log_prior = self._prior.compute_log_density(theta.reshape(-1, self._parameter_count))
        exponent = -(DEGREES_OF_FREEDOM + self._parameter_count) / 2
        log_reference = exponent * np.log1p(_compute_squared_norm(y) / DEGREES_OF_FREEDOM)
        return log_prior.reshape(log_reference.shape) + log_jacobian - log_reference


class PcnKernel:
    """pCN steps (Cotter, Roberts, Stuart and White 2013) about a `StudentReference`.

    In whitened coordinates, with step size s and ξ ~ N(0, I), the proposal is

        y' = √(1 - s²) y + s √v ξ,    v = (ν + |y|²) / χ²(ν + n).

    It is reversible with respect to the reference, so the acceptance ratio is that of
    target / reference. The median of s adapts towards `TARGET_ACCEPTANCE_RATE` after every step,
    and carries over from one run to the next.

    Attributes:
        mixing: The statistics of the latest call of `run_steps`.
    """

    def __init__(self, prior: Prior, rng: np.random.Generator) -> None:
        self._prior = prior
        self._rng = rng
        self._step_size = INITIAL_STEP_SIZE
        self.mixing = MixingStatistics(acceptance_rate=1.0, autocorrelation=1.0)

    def run_steps(
        self,
        state: ParticleState,
        reference_particles: Floats,
        target: TargetLikelihood,
        beta: float,
        max_step_count: int,
    ) -> list[ParticleState]:
        """Apply Metropolis steps that leave p(θ) L(θ)^beta invariant, until the particles mix.

        Args:
            state: The particles to move.
            reference_particles: The particles that the proposal is fitted to, shape
                (2, count, parameters).
            target: The likelihood L. If its surrogate predicts L well over `state`, proposals are
                screened by delayed acceptance.
            beta: The tempering exponent, in (0, 1].
            max_step_count: The limit on the number of steps.

        Returns:
            Up to `MAX_SNAPSHOT_COUNT` evenly spaced states, in order and ending with the last.
        """
        reference = StudentReference(self._prior, reference_particles)
        surrogate_slope = _fit_surrogate_slope(state)
        max_autocorrelation = MAX_FINAL_AUTOCORRELATION if beta == 1 else MAX_AUTOCORRELATION
        y, log_ratio = reference.whiten_particles(state.theta)
        initial_y = y
        states = []
        acceptance_rates = []

        for step_count in range(1, max_step_count + 1):
            proposed_y = self._draw_proposal(y)
            proposed_theta, proposed_log_ratio = reference.unwhiten_particles(proposed_y)
            proposal, log_acceptance = self._evaluate_proposal(
                state, proposed_theta, log_ratio, proposed_log_ratio, target, beta, surrogate_slope
            )
            is_accepted = self._draw_acceptance(log_acceptance)
            state = _merge_accepted(is_accepted, proposal, state)
            y = np.where(is_accepted[..., None], proposed_y, y)
            log_ratio = np.where(is_accepted, proposed_log_ratio, log_ratio)

            states.append(state)
            acceptance_rates.append(is_accepted.mean())
            self._adapt_step_size(acceptance_rates[-1])
            autocorrelation = _compute_autocorrelation(initial_y, y)
            if autocorrelation < max_autocorrelation and step_count >= MIN_STEP_COUNT:
                break

        self.mixing = MixingStatistics(float(np.mean(acceptance_rates)), autocorrelation)
        stride = max(1, len(states) // MAX_SNAPSHOT_COUNT)
        latest_first = states[::-stride][:MAX_SNAPSHOT_COUNT]
        return latest_first[::-1]

    def _draw_proposal(self, y: Floats) -> Floats:
        rng = self._rng
        shape = (*y.shape[:2], 1)
        step_factor = np.exp(STEP_SIZE_LOG_STD * rng.standard_normal(shape))
        step_size = np.minimum(self._step_size * step_factor, 1)
        chi_square = rng.chisquare(DEGREES_OF_FREEDOM + y.shape[2], shape)
        variance = (DEGREES_OF_FREEDOM + _compute_squared_norm(y)[..., None]) / chi_square
        innovation = step_size * np.sqrt(variance) * rng.standard_normal(y.shape)
        return np.sqrt(1 - step_size**2) * y + innovation

    def _evaluate_proposal(
        self,
        state: ParticleState,
        proposed_theta: Floats,
        log_ratio: Floats,
        proposed_log_ratio: Floats,
        target: TargetLikelihood,
        beta: float,
        surrogate_slope: float,
    ) -> tuple[ParticleState, Floats]:
        """Return the proposed state and its log acceptance ratio (2, particles).

        A nonzero `surrogate_slope` enables delayed acceptance (Christen and Fox 2005). A first
        Metropolis test uses the change in log-likelihood that the surrogate predicts, and needs no
        solve. Only proposals that pass are solved, and the returned ratio corrects the prediction.
        """
        needs_solve = np.isfinite(proposed_log_ratio)
        log_acceptance = proposed_log_ratio - log_ratio
        surrogate = state.surrogate_log_likelihood
        if target.compute_surrogate:
            surrogate = evaluate_masked(target.compute_surrogate, proposed_theta, needs_solve)
        if surrogate_slope:
            predicted_change = beta * surrogate_slope * (surrogate - state.surrogate_log_likelihood)
            needs_solve = self._draw_acceptance(log_acceptance + predicted_change)
            log_acceptance = np.where(needs_solve, -predicted_change, 0)
        log_likelihood = evaluate_masked(target.compute_log_likelihood, proposed_theta, needs_solve)
        log_acceptance += beta * (log_likelihood - state.log_likelihood)
        return ParticleState(proposed_theta, log_likelihood, surrogate), log_acceptance

    def _draw_acceptance(self, log_acceptance: Floats) -> Mask:
        """Apply the Metropolis test. The log of a uniform draw is minus an exponential draw."""
        return log_acceptance > -self._rng.standard_exponential(log_acceptance.shape)

    def _adapt_step_size(self, acceptance_rate: float) -> None:
        factor = np.exp(acceptance_rate - TARGET_ACCEPTANCE_RATE)
        self._step_size = min(MAX_STEP_SIZE, self._step_size * factor)


def _merge_accepted(
    is_accepted: Mask, proposal: ParticleState, state: ParticleState
) -> ParticleState:
    return ParticleState(
        np.where(is_accepted[..., None], proposal.theta, state.theta),
        np.where(is_accepted, proposal.log_likelihood, state.log_likelihood),
        np.where(is_accepted, proposal.surrogate_log_likelihood, state.surrogate_log_likelihood),
    )


def _fit_surrogate_slope(state: ParticleState) -> float:
    """Regress the log-likelihood on the surrogate; return 0 if their correlation is too low."""
    surrogate = state.surrogate_log_likelihood.ravel()
    log_likelihood = state.log_likelihood.ravel()
    if not np.ptp(surrogate) or not np.ptp(log_likelihood):
        return 0.0
    if np.corrcoef(surrogate, log_likelihood)[0, 1] < MIN_SURROGATE_CORRELATION:
        return 0.0
    return float(np.polyfit(surrogate, log_likelihood, 1)[0])


def _map_populations(
    maps: Sequence[Callable[[Floats], tuple[Floats, Floats]]], points: Floats
) -> tuple[Floats, Floats]:
    """Apply each population's map to its `points`; return the images and the log Jacobians."""
    images = np.empty_like(points)
    log_jacobian = np.empty(points.shape[:2])

    def apply_maps(populations: slice) -> None:
        for index in range(POPULATION_COUNT)[populations]:
            images[index], log_jacobian[index] = maps[index](points[index])

    run_in_parallel(apply_maps, POPULATION_COUNT, _TRANSFORM_COST * points[0].size)
    return images, log_jacobian


def _compute_squared_norm(y: Floats) -> Floats:
    return np.einsum("ijk,ijk->ij", y, y)


def _compute_autocorrelation(initial_y: Floats, current_y: Floats) -> float:
    """Return the correlation of two whitened states, pooled over particles and coordinates."""
    initial = _compute_clipped_anomalies(initial_y)
    current = _compute_clipped_anomalies(current_y)
    norm = np.sqrt(np.vdot(initial, initial) * np.vdot(current, current))
    return float(np.vdot(initial, current) / norm) if norm else 1.0


def _compute_clipped_anomalies(y: Floats) -> Floats:
    clipped = y.clip(-_MAX_WHITENED_COORDINATE, _MAX_WHITENED_COORDINATE)
    return clipped - clipped.mean(axis=1, keepdims=True)
