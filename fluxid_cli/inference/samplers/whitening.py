"""A change of variables under which a set of particles is approximately standard normal.

With an unknown amplitude and length scale in the prior, the posterior is a funnel. Where the data
determine a coefficient, z must shrink as its scale grows; elsewhere z is independent of the scale.
The transform has two stages:

1. Conditional standardisation removes the funnel. A Gaussian likelihood exp(bᵀa - aᵀPa / 2) of the
   coefficients a = S z + shift is fitted to the particles, where the diagonal matrix S holds the
   scales. Given a particle's hyperparameters, z is then Gaussian with the precision
   L Lᵀ = I + S P S, and is replaced by the standard normal Lᵀ z - L⁻¹ S (b - P shift).
2. An affine map removes the remaining mean and covariance of all parameters.
"""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.prior import Prior
from fluxid_cli.jit import compile_kernel

# Leading modes in stage 1, whose cost is cubic in their number. The prior dominates the finer
# modes. Heuristic.
MAX_FUNNEL_MODE_COUNT = 32
# A direction that retains more of its prior variance counts as uninformed by the data. Heuristic.
MAX_INFORMED_VARIANCE = 0.6
# Keeps the fitted covariances invertible when particles coincide.
_MIN_VARIANCE = 1e-12
# Particles that the kernel factorises together, so that its inner loops use SIMD instructions.
_BATCH_SIZE = 32


class WhiteningTransform:
    """An invertible map between parameters θ and whitened coordinates y.

    Args:
        prior: The prior of θ, which supplies the scales and the shift.
        particles: The θ to fit the transform to, shape (members, parameters).

    Attributes:
        log_determinant: The constant part of log |dθ/dy|, which comes from the affine stage.
    """

    def __init__(self, prior: Prior, particles: Floats) -> None:
        self._prior = prior
        first_mode = len(prior.hyperparameters)
        self._modes = slice(first_mode, first_mode + min(prior.mode_count, MAX_FUNNEL_MODE_COUNT))
        scales, shift = self._compute_scales_and_shift(particles)
        self._precision, self._information = _fit_gaussian_likelihood(
            particles[:, self._modes], scales, shift
        )

        standardized, _ = self._standardize_in_place(particles.copy(), inverse=False)
        self._mean = standardized.mean(axis=0)
        self._upper_factor = _factorize_covariance(standardized - self._mean)
        self._inverse_factor = np.linalg.inv(self._upper_factor)
        self.log_determinant = float(np.log(self._upper_factor.diagonal()).sum())

    def apply_forward(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return y (members, parameters), and log |dθ/dy| - `log_determinant` (members,)."""
        standardized, log_jacobian = self._standardize_in_place(theta.copy(), inverse=False)
        return (standardized - self._mean) @ self._inverse_factor, log_jacobian

    def apply_inverse(self, y: Floats) -> tuple[Floats, Floats]:
        """Return θ (members, parameters), and log |dθ/dy| - `log_determinant` (members,)."""
        return self._standardize_in_place(self._mean + y @ self._upper_factor, inverse=True)

    def _standardize_in_place(self, points: Floats, inverse: bool) -> tuple[Floats, Floats]:
        """Apply stage 1 or its inverse. Neither changes the hyperparameters that define it."""
        scales, shift = self._compute_scales_and_shift(points)
        information = self._information - shift @ self._precision
        log_jacobian = np.empty(len(points))
        standardize_modes(
            points[:, self._modes], scales, self._precision, information, inverse, log_jacobian
        )
        return points, log_jacobian

    def _compute_scales_and_shift(self, theta: Floats) -> Floats:
        stacked = self._prior.compute_scales_and_shift(theta)
        return np.ascontiguousarray(stacked[..., :MAX_FUNNEL_MODE_COUNT])


def _fit_gaussian_likelihood(z: Floats, scales: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """Return P (modes, modes) and b (modes,) of the likelihood that explains the particles.

    In units of the prior standard deviation, a direction with the posterior mean m and variance v
    has the likelihood precision 1/v - 1 and the information m/v.
    """
    prior_std = np.sqrt((scales**2 + shift**2).mean(axis=0))
    coefficients = (z * scales + shift) / prior_std
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(coefficients.T)))
    is_informed = variances < MAX_INFORMED_VARIANCE
    variances = np.maximum(variances[is_informed], _MIN_VARIANCE)
    directions = directions[:, is_informed]
    unscaled_directions = directions / prior_std[:, None]
    precision = (unscaled_directions * (1 / variances - 1)) @ unscaled_directions.T
    information = unscaled_directions @ (coefficients.mean(axis=0) @ directions / variances)
    return precision, information


def _factorize_covariance(anomalies: Floats) -> Floats:
    """Return the upper triangular U for which UᵀU is the covariance of the rows of `anomalies`.

    The correlations are shrunk towards zero, so that few particles give a well-conditioned factor.
    """
    member_count, parameter_count = anomalies.shape
    covariance = anomalies.T @ anomalies / member_count
    shrinkage = min(1.0, parameter_count / member_count)
    diagonal = np.diag(np.diag(covariance) + _MIN_VARIANCE)
    return np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * diagonal).T


@compile_kernel
def standardize_modes(
    z: Floats,
    scales: Floats,
    precision: Floats,
    information: Floats,
    inverse: bool,
    log_jacobian: Floats,
) -> None:
    """Replace each row of `z` by Lᵀ z - L⁻¹ S information, where L Lᵀ = I + S precision S.

    In the work arrays, the last index k runs over the particles of a batch.

    Args:
        z: Shape (members, modes). Overwritten.
        scales: The diagonal of each member's S, shape (members, modes).
        precision: Shape (modes, modes).
        information: Shape (members, modes).
        inverse: Whether to apply the inverse map instead.
        log_jacobian: Receives -log det L, shape (members,).
    """
    member_count, mode_count = z.shape
    lower = np.empty((mode_count, mode_count, _BATCH_SIZE))
    inverse_diagonal = np.empty((mode_count, _BATCH_SIZE))
    scale = np.ones((mode_count, _BATCH_SIZE))
    values = np.zeros((mode_count, _BATCH_SIZE))
    offset = np.zeros((mode_count, _BATCH_SIZE))
    total = np.empty(_BATCH_SIZE)
    for start in range(0, member_count, _BATCH_SIZE):
        count = min(_BATCH_SIZE, member_count - start)
        for k in range(count):
            for i in range(mode_count):
                scale[i, k] = scales[start + k, i]
                values[i, k] = z[start + k, i]
                offset[i, k] = scale[i, k] * information[start + k, i]

        for i in range(mode_count):
            # Row i of the Cholesky factor L.
            for j in range(i + 1):
                identity = 1.0 if i == j else 0.0
                for k in range(_BATCH_SIZE):
                    total[k] = identity + scale[i, k] * precision[i, j] * scale[j, k]
                for m in range(j):
                    for k in range(_BATCH_SIZE):
                        total[k] -= lower[i, m, k] * lower[j, m, k]
                if i == j:
                    for k in range(_BATCH_SIZE):
                        total[k] = max(total[k], 1.0)  # only rounding makes a pivot less than 1
                        inverse_diagonal[i, k] = 1 / np.sqrt(total[k])
                for k in range(_BATCH_SIZE):
                    lower[i, j, k] = total[k] * inverse_diagonal[j, k]
            # Row i of the forward substitution offset = L⁻¹ S information.
            for k in range(_BATCH_SIZE):
                total[k] = offset[i, k]
            for m in range(i):
                for k in range(_BATCH_SIZE):
                    total[k] -= lower[i, m, k] * offset[m, k]
            for k in range(_BATCH_SIZE):
                offset[i, k] = total[k] * inverse_diagonal[i, k]

        # Multiply by Lᵀ from the first row down, or back-substitute from the last row up.
        for step in range(mode_count):
            i = mode_count - 1 - step if inverse else step
            for k in range(_BATCH_SIZE):
                total[k] = -offset[i, k]
            for m in range(i + 1, mode_count):
                for k in range(_BATCH_SIZE):
                    total[k] += lower[m, i, k] * values[m, k]
            if inverse:
                for k in range(_BATCH_SIZE):
                    values[i, k] = (values[i, k] - total[k]) * inverse_diagonal[i, k]
            else:
                for k in range(_BATCH_SIZE):
                    values[i, k] = lower[i, i, k] * values[i, k] + total[k]

        for k in range(count):
            jacobian = 1.0
            for i in range(mode_count):
                z[start + k, i] = values[i, k]
                jacobian *= inverse_diagonal[i, k]
            log_jacobian[start + k] = np.log(jacobian)
