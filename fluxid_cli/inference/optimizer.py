"""The MAP estimate near a starting point, by Levenberg's (1944) damped Gauss–Newton steps.

A hyperparameter that scales modes has no useful MAP value: it would shrink them all to zero. It
maximises the evidence of the linearised problem instead (type-II maximum likelihood; MacKay 1992).
Every other parameter has a standard normal prior, whose Hessian is the identity.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.prior import Prior, TransformedNormal

# In prior standard deviations: well above the solvers' rounding, and within a posterior's width.
_FINITE_DIFFERENCE_STEP = 0.004
_DAMPING_COUNT = 14  # tried in one batch, from almost none to above the largest curvature
# Both in latent standard deviations, and heuristic.
_SCALE_POSTERIOR_STD = 0.6  # about what a posterior leaves of a scale hyperparameter
_MAX_SCALE_STEP = 0.5  # small enough for the other parameters to follow


class LaplaceApproximation(NamedTuple):
    """A posterior, linearised at a local optimum."""

    theta: Floats  # (parameters,)
    residuals: Floats  # (data,): observations less predictions
    jacobian: Floats  # (parameters, data); the rows of scale hyperparameters are zero
    likelihood: Likelihood
    log_evidence: float  # up to a constant
    effective_parameter_count: float  # the trace of the hat matrix


class MapOptimizer:
    """Minimises the cost −log L − log prior.

    Args:
        predict_observations: Maps θ (members, parameters) to predictions (members, data).
        build_likelihood: Maps the current residuals and effective parameter count to the
            likelihood, so that the noise can be estimated as the fit improves.
    """

    def __init__(
        self,
        prior: Prior,
        predict_observations: Callable[[Floats], Floats],
        observations: Floats,
        build_likelihood: Callable[[Floats, float], Likelihood],
    ) -> None:
        self._prior = prior
        self._predict_observations = predict_observations
        self._observations = observations
        self._build_likelihood = build_likelihood
        self._initial_scales = _compute_scales(prior, prior.get_initial_point()[None])[0]
        self._is_scale = get_scale_mask(prior)
        self._free_columns = np.flatnonzero(~self._is_scale)
        self._is_scale_hyperparameter = self._is_scale[: len(prior.hyperparameters)]
        prior_means = [
            0 if isinstance(hyperparameter, TransformedNormal) else hyperparameter.initial_value
            for hyperparameter in prior.hyperparameters
        ]
        self._scale_prior_means = np.array(prior_means, float)[self._is_scale_hyperparameter]

    def minimize_cost(
        self, theta: Floats, max_steps: int, tolerance: float, effective_parameter_count: float = 0
    ) -> LaplaceApproximation:
        """Descend from `theta` until a step lowers the cost by less than `tolerance`.

        `effective_parameter_count` is its estimate at `theta`, for the first likelihood.
        """
        free, improvement = self._free_columns, np.inf
        for step in range(max_steps + 1):
            residuals, jacobian = self._linearize_model(theta)
            likelihood = self._build_likelihood(residuals, effective_parameter_count)
            sigma = likelihood.reweight_outliers(residuals).effective_sigma
            whitened = jacobian[free] / sigma
            hessian, gradient = whitened @ whitened.T, whitened @ (residuals / sigma)
            if step:  # at first, modes that start at zero have had no chance to show their scale
                theta, ratios = self._update_scales(theta, hessian)
                hessian, gradient = ratios[:, None] * hessian * ratios, ratios * gradient
                jacobian[free] *= ratios[:, None]
            cost = self._compute_cost(theta[None], residuals[None], likelihood)[0]
            eigenvalues, eigenvectors = np.linalg.eigh(hessian + np.eye(free.size))
            eigenvalues = eigenvalues.clip(1)  # as they are, but for rounding
            effective_parameter_count = float(free.size - (1 / eigenvalues).sum())
            if step == max_steps or improvement < tolerance:
                break

            trials = np.tile(theta, (_DAMPING_COUNT, 1))
            dampings = np.geomspace(0.1, 3 * eigenvalues[-1], _DAMPING_COUNT)[:, None]
            eigen_steps = (gradient - theta[free]) @ eigenvectors / (eigenvalues + dampings)
            trials[:, free] += eigen_steps @ eigenvectors.T
            trial_residuals = self._observations - self._predict_observations(trials)
            trial_costs = self._compute_cost(trials, trial_residuals, likelihood)
            best = trial_costs.argmin()
            if not trial_costs[best] < cost:
                break
            theta, improvement = trials[best], cost - trial_costs[best]

        log_volume = likelihood.weights @ np.log(likelihood.sigma) + np.log(eigenvalues).sum() / 2
        return LaplaceApproximation(
            theta, residuals, jacobian, likelihood, -cost - log_volume, effective_parameter_count
        )

    def _compute_cost(self, theta: Floats, residuals: Floats, likelihood: Likelihood) -> Floats:
        return likelihood.compute_cost(residuals) - self._prior.compute_log_density(theta)

    def _linearize_model(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return the residuals and the Jacobian at `theta`, by forward differences."""
        free = self._free_columns
        # A mode whose scale has shrunk still moves the model by as much as at the start.
        shrinkage = self._initial_scales / _compute_scales(self._prior, theta[None])[0]
        steps = _FINITE_DIFFERENCE_STEP * np.maximum(shrinkage, 1)
        predictions = self._predict_observations(np.vstack([theta, theta + np.diag(steps)[free]]))
        jacobian = np.zeros((theta.size, self._observations.size))
        jacobian[free] = (predictions[1:] - predictions[0]) / steps[free, None]
        return self._observations - predictions[0], np.nan_to_num(jacobian, copy=False)

    def _update_scales(self, theta: Floats, hessian: Floats) -> tuple[Floats, Floats]:
        """Take one Fisher scoring step on the log evidence, in the scale hyperparameters.

        Returns:
            θ of the same physical model, and each free parameter's new scale over its old one.
        """
        free, is_scale = self._free_columns, self._is_scale
        identity = np.eye(free.size)
        covariance = np.linalg.inv(identity + hessian)
        excess_variance = (
            theta[free] ** 2 + covariance.diagonal() - 1
        )  # ∂ log evidence / ∂ log scale
        slopes = _differentiate_log_scales(self._prior, theta)
        slopes = slopes[np.ix_(self._is_scale_hyperparameter, free)]
        information = 2 * slopes @ (identity - covariance) ** 2 @ slopes.T
        information += np.diag(1 + 2 * slopes**2 @ np.maximum(excess_variance, 0))
        gradient = slopes @ excess_variance - (theta[is_scale] - self._scale_prior_means)
        step = np.linalg.solve(information, gradient)

        updated = theta.copy()
        updated[is_scale] += step.clip(-_MAX_SCALE_STEP, _MAX_SCALE_STEP)
        if not np.isfinite(self._prior.compute_log_density(updated[None])[0]):
            return theta, np.ones(free.size)
        old_scales, new_scales = _compute_scales(self._prior, np.array([theta, updated]))[:, free]
        updated[free] *= old_scales / new_scales
        return updated, new_scales / old_scales


def sample_laplace_approximation(
    prior: Prior,
    optimum: Floats,
    jacobian: Floats,
    residuals: Floats,
    rng: np.random.Generator,
    count: int,
) -> Floats:
    """Draw θ (count, parameters) from the posterior that is linearised at `optimum`.

    The scale hyperparameters scatter about their values there. Given the ratios R of the scales,
    the rest is N(P⁻¹ R J (r + Jᵀ θ₀), P⁻¹), with P = I + R J Jᵀ R.

    Args:
        jacobian: J (parameters, data), in units of the noise.
        residuals: r (data,) at `optimum`, in units of the noise.
    """
    theta, is_scale = np.tile(optimum, (count, 1)), get_scale_mask(prior)
    scatter = np.where(is_scale, _SCALE_POSTERIOR_STD, 0) * rng.standard_normal(theta.shape)
    is_possible = np.isfinite(prior.compute_log_density(theta + scatter))
    theta = np.where(is_possible[:, None], theta + scatter, theta)
    ratios = (_compute_scales(prior, theta) / _compute_scales(prior, optimum[None]))[:, ~is_scale]
    jacobian = jacobian[~is_scale]
    hessian = jacobian @ jacobian.T
    precision = np.eye(len(jacobian)) + ratios[:, :, None] * hessian * ratios[:, None]
    precision_mean = ratios * (jacobian @ residuals + hessian @ optimum[~is_scale])
    perturbation = np.linalg.cholesky(precision) @ rng.standard_normal((*precision_mean.shape, 1))
    theta[:, ~is_scale] = np.linalg.solve(precision, precision_mean[..., None] + perturbation)[
        ..., 0
    ]
    return theta


def get_scale_mask(prior: Prior) -> Mask:
    """Return which parameters (parameters,) are hyperparameters that scale modes."""
    scales_modes = _differentiate_log_scales(prior, prior.get_initial_point()).any(axis=1)
    return np.append(scales_modes, np.zeros(prior.mode_count, bool))


def _compute_scales(prior: Prior, theta: Floats) -> Floats:
    """Return each parameter's scale (members, parameters), which is 1 for a hyperparameter."""
    ones = np.ones((len(theta), len(prior.hyperparameters)))
    return np.hstack([ones, prior.compute_scales_and_shift(theta)[0]])


def _differentiate_log_scales(prior: Prior, theta: Floats) -> Floats:
    """Return ∂ log scale / ∂ hyperparameter, (hyperparameters, parameters)."""
    steps = _FINITE_DIFFERENCE_STEP * np.eye(len(prior.hyperparameters) + 1, theta.size, k=-1)
    log_scales = np.log(_compute_scales(prior, theta + steps))
    return (log_scales[1:] - log_scales[0]) / _FINITE_DIFFERENCE_STEP
