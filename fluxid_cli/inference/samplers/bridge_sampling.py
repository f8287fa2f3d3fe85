"""The model evidence from posterior draws, by bridge sampling (Meng and Wong 1996)."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.samplers.particles import LogLikelihood, ParticleState, evaluate_masked
from fluxid_cli.inference.samplers.pcn import StudentReference

# Draws from the reference per population, each of which costs one solve. Heuristic.
REFERENCE_DRAW_COUNT = 300
# Fixed-point iterations. A few usually suffice.
ITERATION_COUNT = 20


def estimate_log_evidence(
    state: ParticleState,
    reference: StudentReference,
    compute_log_likelihood: LogLikelihood,
    rng: np.random.Generator,
) -> Floats:
    """Estimate log Z, where Z = ∫ p(θ) L(θ) dθ, once per population.

    With the importance weight w = p L / q for the reference q, Z is the fixed point of

        Z ← Z · E_q[w / (w + Z)] / E_posterior[Z / (w + Z)].

    Args:
        state: Draws from the posterior.
        reference: The distribution q, which must overlap the posterior.
        compute_log_likelihood: The function log L.
        rng: The generator for the draws from q.

    Returns:
        The estimates of log Z, shape (2,).
    """
    theta, log_ratio = reference.unwhiten_particles(
        reference.draw_whitened(rng, REFERENCE_DRAW_COUNT)
    )
    is_valid = np.isfinite(log_ratio)  # the whitening transform overflows far in the tails
    log_likelihood = evaluate_masked(compute_log_likelihood, theta, is_valid)
    reference_log_weights = np.where(is_valid, log_ratio, 0) + log_likelihood
    posterior_log_weights = reference.whiten_particles(state.theta)[1] + state.log_likelihood

    log_evidence = np.median(posterior_log_weights, axis=1, keepdims=True)
    for _ in range(ITERATION_COUNT):
        numerator = np.exp(-np.logaddexp(0, log_evidence - reference_log_weights)).mean(axis=1)
        denominator = np.exp(-np.logaddexp(0, posterior_log_weights - log_evidence)).mean(axis=1)
        # The offset keeps the logarithm finite if no reference draw could be solved.
        log_evidence += np.log((numerator + 1e-300) / denominator)[:, None]
    return reference.add_normalization(log_evidence[:, 0])
