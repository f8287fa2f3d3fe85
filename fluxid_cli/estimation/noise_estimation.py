"""Estimating the noise from a fit's residuals: during the MAP search, and for the result.

A datum's standard deviation is √(stated² + level²), with one unknown level per noise group.
"""

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.errors import RunError
from fluxid_cli.inference.correlated_errors import (
    CORRELATION_INFLATION_FACTOR,
    ErrorCorrelation,
    estimate_error_correlation,
)
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.optimizer import LaplaceApproximation, MapOptimizer
from fluxid_cli.model.experiment import compute_observation_scales, concatenate_observations
from fluxid_cli.model.flux.parametric import ParametricFlux
from fluxid_cli.model.model import Model
from fluxid_cli.model.noise import (
    NoiseSummary,
    compute_residual_variance_fraction,
    get_group_indices,
    list_noise_groups,
)
from fluxid_cli.pde.solvers.base import Solver

# Independent observations that are assumed until the residuals show their number. Heuristic.
_INITIAL_EFFECTIVE_COUNT = 400
# Draws of the prediction anomalies: enough for an autocorrelation. Heuristic.
_ANOMALY_DRAW_COUNT = 24
# Independent observations that leave a credible interval of typical width. Heuristic.
_ANOMALY_EFFECTIVE_COUNT = 60
# A flow with a colocated c is a point on the flux curve. No nuisance absorbs its error, so its
# residuals do not understate the correlation.
_COLOCATED_INFLATION_FACTOR = 1
# Equally populated bins of c, and the observations that each must exceed. Heuristic.
_TREND_BIN_COUNT = 24
_MIN_TREND_BIN_SIZE = 10


class NoiseEstimator:
    """Supplies the optimiser with a likelihood that follows the residuals, until it is fixed.

    Arrays have shape (data,) and are dimensionless, like the model's training data.

    Attributes:
        weights: The fraction of each datum that counts as independent.
        discretization_error: Set by the caller. It is subtracted from the data, and its square is
            added to their variance.
        fixed_sigma: The noise standard deviations. Empty before `fix_noise_parameters`.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._stated_sigma = model.training_data.sigma / model.observation_scales
        experiments = model.training_experiments
        self._group_index = get_group_indices(experiments, list_noise_groups(experiments))
        self._group_rows = [
            np.flatnonzero(self._group_index == group)
            for group in range(self._group_index.max() + 1)
        ]
        data_count = self._stated_sigma.size
        self.weights = np.full(data_count, min(1, _INITIAL_EFFECTIVE_COUNT / data_count))
        self.discretization_error: Floats | float = 0.0
        self.fixed_sigma: Floats = np.empty(0)

    def build_optimizer(self, solver: Solver) -> MapOptimizer:
        """Return an optimiser for the data less the current `discretization_error`."""
        posterior = self._model.build_posterior(solver)
        return MapOptimizer(
            posterior.prior,
            posterior.predict_observations,
            posterior.observations - self.discretization_error,
            self.estimate_likelihood,
        )

    def estimate_likelihood(
        self, residuals: Floats, effective_parameter_count: float
    ) -> Likelihood:
        """Return the likelihood whose noise explains `residuals` (data,), or the fixed one."""
        if not np.isfinite(residuals).all():
            raise RunError("the best fit could not be simulated; check prior.speed")
        if self.fixed_sigma.size:
            sigma = self.fixed_sigma
        else:
            sigma = self._estimate_sigma(residuals, effective_parameter_count)
        total_sigma = np.hypot(sigma, self.discretization_error)
        return Likelihood(total_sigma, self.weights, self._model.noise_model.model_error)

    def estimate_group_levels(self, residuals: Floats, effective_parameter_count: float) -> Floats:
        """Return the standard deviation that each group has beyond its stated one, (groups,)."""
        fraction = compute_residual_variance_fraction(effective_parameter_count, residuals.size)
        noise_model = self._model.noise_model
        levels = [
            noise_model.estimate_std(self._stated_sigma[rows], residuals[rows], fraction)
            for rows in self._group_rows
        ]
        return np.array(levels)

    def fix_noise_parameters(
        self, fit: LaplaceApproximation, rng: np.random.Generator
    ) -> list[ErrorCorrelation]:
        """Set `fixed_sigma` from `fit`, and weight each group by its effective sample size.

        Returns:
            The error correlation of each group. Without model error the list is empty, and every
            weight is 1.
        """
        self.fixed_sigma = self._estimate_sigma(fit.residuals, fit.effective_parameter_count)
        self.weights = np.ones(fit.residuals.size)
        if not self._model.noise_model.model_error:
            return []
        correlations = self._estimate_correlations(fit, rng)
        for rows, correlation in zip(self._group_rows, correlations, strict=True):
            self.weights[rows] = correlation.effective_readings / rows.size
        return correlations

    def _estimate_sigma(self, residuals: Floats, effective_parameter_count: float) -> Floats:
        levels = self.estimate_group_levels(residuals, effective_parameter_count)
        return np.hypot(self._stated_sigma, levels[self._group_index])

    def _estimate_correlations(
        self, fit: LaplaceApproximation, rng: np.random.Generator
    ) -> list[ErrorCorrelation]:
        model, data = self._model, self._model.training_data
        sigma = fit.likelihood.sigma
        flux_jacobian = fit.jacobian[model.prior.get_columns([model.flux_model.block])]
        anomalies = sample_prediction_anomalies(flux_jacobian / sigma, _ANOMALY_DRAW_COUNT, rng)
        trend = _estimate_residual_trend(fit.residuals, data.colocated_c)
        residuals = fit.residuals / sigma - trend / sigma
        # Data without a position are told apart by their series.
        positions = np.where(data.has_position, data.coordinate, data.get_series_index())
        # A parametric flux has too few degrees of freedom to absorb a correlated error.
        apply_inflation_floor = not isinstance(model.flux_model, ParametricFlux)

        def estimate_group_correlation(rows: Integers) -> ErrorCorrelation:
            is_colocated = np.isfinite(data.colocated_c[rows]).any()
            return estimate_error_correlation(
                data.t[rows],
                positions[rows],
                residuals[rows],
                anomalies[:, rows],
                _COLOCATED_INFLATION_FACTOR if is_colocated else CORRELATION_INFLATION_FACTOR,
                apply_inflation_floor,
            )

        return [estimate_group_correlation(rows) for rows in self._group_rows]


def sample_prediction_anomalies(jacobian: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draw the changes in the predictions as the flux varies across a typical credible interval.

    The flux parameters have the linearised posterior N(0, P⁻¹), where P = I + w J Jᵀ = L Lᵀ and the
    weight w limits the data to `_ANOMALY_EFFECTIVE_COUNT` independent observations. For standard
    normal z, the draw zᵀ L⁻¹ J therefore has the covariance Jᵀ P⁻¹ J.

    Args:
        jacobian: J (flux parameters, data), in noise standard deviations per latent unit.
        count: The number of draws.

    Returns:
        Shape (count, data), in noise standard deviations.
    """
    parameter_count, data_count = jacobian.shape
    weight = min(1, _ANOMALY_EFFECTIVE_COUNT / data_count)
    precision = jacobian @ jacobian.T * weight + np.eye(parameter_count)
    factor = np.linalg.cholesky(precision)
    return rng.standard_normal((count, parameter_count)) @ np.linalg.solve(factor, jacobian)


def estimate_observation_noise(model: Model, fit: LaplaceApproximation, solver: Solver) -> Floats:
    """Return the noise standard deviation of every datum, held out or not, in model units.

    The levels are estimated from new residuals of all training data at `fit.theta`, because the
    MAP search may have seen only averages of them.
    """
    predictions = model.build_simulator(solver)(model.build_ensemble(fit.theta[None]))[0]
    residuals = model.training_data.value / model.observation_scales - predictions
    levels = NoiseEstimator(model).estimate_group_levels(residuals, fit.effective_parameter_count)
    groups = list_noise_groups(model.training_experiments)
    inferred_std = levels[get_group_indices(model.experiments, groups)]
    inferred_std *= compute_observation_scales(model.experiments, model.flux_model.speed)
    return np.hypot(concatenate_observations(model.experiments).sigma, inferred_std)


def summarize_noise(
    model: Model, noise_std: Floats, error_correlations: list[ErrorCorrelation]
) -> list[NoiseSummary]:
    """Return one summary per noise group of the training data.

    Args:
        noise_std: The result of `estimate_observation_noise`.
        error_correlations: One per group, or none.
    """
    experiments = model.training_experiments
    groups = list_noise_groups(experiments)
    group_index = get_group_indices(experiments, groups)
    training_std = noise_std[~concatenate_observations(model.experiments).held_out]
    summaries = []
    for index, group in enumerate(groups):
        group_std = training_std[group_index == index]
        summary = NoiseSummary(
            experiment=experiments[group.experiment].name,
            data=group.name,
            count=group_std.size,
            scale=float(np.median(group_std)),
        )
        if error_correlations:
            summary |= error_correlations[index]._asdict()  # type: ignore[typeddict-item]
        summaries.append(summary)
    return summaries


def _estimate_residual_trend(residuals: Floats, colocated_c: Floats) -> Floats:
    """Return the part of the flow residuals that is a function of c, as medians in bins of c.

    The flux curve can absorb that part, so it must not count as a correlated error. The result is
    zero where `colocated_c` is NaN.
    """
    trend = np.zeros(residuals.size)
    colocated_rows = np.flatnonzero(np.isfinite(colocated_c))
    if colocated_rows.size > _MIN_TREND_BIN_SIZE * _TREND_BIN_COUNT:
        sorted_rows = colocated_rows[colocated_c[colocated_rows].argsort()]
        for rows in np.array_split(sorted_rows, _TREND_BIN_COUNT):
            trend[rows] = np.median(residuals[rows])
    return trend
