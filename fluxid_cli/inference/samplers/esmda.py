"""The ensemble smoother with multiple data assimilation, ES-MDA (Emerick and Reynolds 2013).

The update is the deterministic square-root form that Evje, Skadsem and Nævdal (2023) use.
"""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.errors import RunError
from fluxid_cli.inference.posterior import Posterior
from fluxid_cli.inference.samplers.base import Iterate, IterateCallback, Sampler, Samples, Workload
from fluxid_cli.verdict import Diagnostic, Severity

# A prediction above this multiple of the observations' magnitude is a failed solve. Heuristic.
MAX_RELATIVE_PREDICTION = 1e6
# Fraction of the ensemble that must solve in every iteration. Heuristic.
MIN_VALID_FRACTION = 0.25
# Failed solves over all iterations, per member, above which the user is warned. Heuristic.
MAX_FAILED_FRACTION = 0.1
# Arrays of shape (members, observations) that exist at once during an update.
_PREDICTION_COPY_COUNT = 4


@dataclass(frozen=True)
class EsmdaSampler(Sampler):
    """ES-MDA: one Kalman update of the ensemble per inflation factor α.

    After k updates the ensemble approximates

        p_k(θ) ∝ p(θ) N(d; g(θ), R)^(1/α_1 + ... + 1/α_k),

    where p is the prior, d the observations, g the forward model and R the noise covariance. The
    last p_k is the posterior. The approximation is exact only for a linear g and a Gaussian prior,
    and a heavy-tailed likelihood is treated as Gaussian.

    Attributes:
        size: The number of ensemble members.
        alphas: The inflation factors, shape (steps,), whose reciprocals sum to 1.
    """

    size: int
    alphas: Floats

    is_asymptotically_exact = False

    def draw_samples(
        self, posterior: Posterior, rng: np.random.Generator, record_iterate: IterateCallback
    ) -> Samples:
        likelihood = posterior.likelihood
        observations = likelihood.remove_correlation(posterior.observations)
        step_count = self.alphas.size
        theta = posterior.prior.draw_samples(rng, self.size)
        failure_count = 0

        # The last pass only evaluates and records the final ensemble.
        for step, previous_alpha in enumerate([np.nan, *self.alphas]):
            predictions = posterior.predict_observations(theta)
            is_valid = _find_valid_members(posterior, predictions)
            predictions[~is_valid] = np.nan
            failure_count += self.size - int(is_valid.sum())
            record_iterate(Iterate(theta, previous_alpha, step / step_count, predictions))
            if not is_valid.all():
                theta = theta[is_valid]
                predictions = predictions[is_valid]
            if step < step_count:
                inflated_sigma = likelihood.effective_sigma * np.sqrt(self.alphas[step])
                theta = update_ensemble(
                    theta, likelihood.remove_correlation(predictions), observations, inflated_sigma
                )
                theta = refill_ensemble(theta, self.size, rng)

        return Samples(
            draws=theta[None],
            statistics={"failed_members": failure_count},
            algorithm="esmda",
            diagnostics=_check_failure_count(failure_count, len(theta)),
        )

    def estimate_workload(
        self, observation_count: int, parameter_count: int, recorded_value_count: int
    ) -> Workload:
        solve_count = self.size * (self.alphas.size + 1)
        history_size = solve_count * recorded_value_count
        update_size = _PREDICTION_COPY_COUNT * self.size * observation_count
        return Workload(solve_count, history_size + update_size, "ensemble.size, ensemble.steps")


def compute_inflation_schedule(steps: int, ratio: float) -> Floats:
    """Return `steps` inflation factors α, each `ratio` times the previous, with Σ 1/α = 1."""
    increments = ratio ** np.arange(steps, dtype=float)[::-1]
    return increments.sum() / increments


def update_ensemble(
    theta: Floats, predictions: Floats, observations: Floats, sigma: Floats
) -> Floats:
    """Apply one deterministic Kalman update for the noise N(0, diag(sigma²)).

    Let A be the anomalies of `theta`, S those of `predictions` divided by sigma √(members - 1),
    and r the innovation, (observations - mean prediction) / sigma. With S Sᵀ = U Λ Uᵀ,

        mean ← mean + Aᵀ (I + S Sᵀ)⁻¹ S r / √(members - 1),
        A ← U (I + Λ)^(-1/2) Uᵀ A.

    This square root is the symmetric one, which keeps the anomalies centred.

    Args:
        theta: The ensemble, shape (members, parameters).
        predictions: Its predicted observations, shape (members, observations).
        observations: Shape (observations,).
        sigma: The noise standard deviations in the observations' units, shape (observations,).

    Returns:
        The updated ensemble, shape (members, parameters).
    """
    normalizer = np.sqrt(len(theta) - 1)
    mean = theta.mean(axis=0)
    anomalies = theta - mean
    mean_prediction = predictions.mean(axis=0)
    scaled_anomalies = predictions - mean_prediction
    scaled_anomalies /= sigma * normalizer
    innovation = (observations - mean_prediction) / sigma

    # Decompose the smaller of S Sᵀ and SᵀS. Both give a factor B with B Bᵀ = S Sᵀ and BᵀB = Λ.
    if len(theta) <= observations.size:
        eigenvalues, eigenvectors = np.linalg.eigh(scaled_anomalies @ scaled_anomalies.T)
        eigenvalues = np.maximum(eigenvalues, 0)
        factor = eigenvectors * np.sqrt(eigenvalues)
        projection = eigenvectors.T @ (scaled_anomalies @ innovation)
        member_weights = eigenvectors @ (projection / (1 + eigenvalues))
    else:
        eigenvalues, eigenvectors = np.linalg.eigh(scaled_anomalies.T @ scaled_anomalies)
        eigenvalues = np.maximum(eigenvalues, 0)
        factor = scaled_anomalies @ eigenvectors
        member_weights = factor @ (eigenvectors.T @ innovation / (1 + eigenvalues))

    updated_mean = mean + member_weights @ anomalies / normalizer
    # Equal to (1 - (1 + λ)^(-1/2)) / λ, but finite at λ = 0.
    shrinkage = 1 / (1 + eigenvalues + np.sqrt(1 + eigenvalues))
    return updated_mean + anomalies - factor @ (shrinkage[:, None] * (factor.T @ anomalies))


def refill_ensemble(theta: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Extend `theta` (members, parameters) to `size` members with Gaussian draws.

    The new members, which replace failed ones, have the sample mean and covariance of `theta`.
    """
    missing_count = size - len(theta)
    if not missing_count:
        return theta
    mean = theta.mean(axis=0)
    # The covariance is upper_factorᵀ upper_factor. Unlike Cholesky, QR allows it to be singular.
    upper_factor = np.linalg.qr(theta - mean, mode="r") / np.sqrt(len(theta) - 1)
    replacements = mean + rng.standard_normal((missing_count, len(upper_factor))) @ upper_factor
    return np.vstack([theta, replacements])


def _find_valid_members(posterior: Posterior, predictions: Floats) -> Mask:
    """Return the mask of members with bounded predictions; raise `RunError` if too few have."""
    magnitude = abs(posterior.observations).max() + posterior.likelihood.sigma.max()
    bound = MAX_RELATIVE_PREDICTION * magnitude
    is_valid = (predictions.max(axis=1) < bound) & (predictions.min(axis=1) > -bound)
    required_count = max(2, int(MIN_VALID_FRACTION * len(predictions)))
    if is_valid.sum() < required_count:
        raise RunError(
            f"only {is_valid.sum()} of {len(is_valid)} members could be simulated, and "
            f"{required_count} are needed; their wave speeds are far from prior.speed"
        )
    return is_valid


def _check_failure_count(failure_count: int, member_count: int) -> tuple[Diagnostic, ...]:
    if failure_count > MAX_FAILED_FRACTION * member_count:
        message = (
            f"{failure_count} simulations failed, and their ensemble members were replaced. "
            "Check that prior.speed is close to the wave speed in the data."
        )
        return (Diagnostic("failed_members", Severity.WARNING, message),)
    return ()
