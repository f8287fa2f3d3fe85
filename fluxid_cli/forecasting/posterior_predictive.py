"""The posterior predictive distribution of a fit's own data, held out or not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.forecasting.fit_scores import flag_outliers
from fluxid_cli.forecasting.forecast import (
    Forecast,
    add_noise,
    clip_flow_sign,
    clip_to_limits,
    compute_empirical_quantiles,
    compute_normal_quantiles,
    count_stored_draws,
    estimate_mean_prediction,
    select_satisfied_limits,
    simulate_draws,
)
from fluxid_cli.forecasting.held_out import compute_boundary_correction, get_boundary_readings
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.model.dataset import Limits
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import concatenate_observations
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.pde.solvers.base import Solver


class PosteriorPredictive(NamedTuple):
    forecast: Forecast
    quantiles: Floats  # of the noise, in units of `forecast.scale`
    uncorrected_mean: Floats | None  # (data,): the model's mean, if boundary sensors corrected it
    log_likelihood: Floats  # (draws, training data): of each datum alone


def compute_posterior_predictive(
    model: Model,
    solver: Solver,
    ensemble: Ensemble,
    noise_std: Floats,
    discretization_error: Floats,
    c_limits: Limits,
    rng: np.random.Generator,
) -> PosteriorPredictive:
    """Predict all data of `model` from the posterior draws `ensemble`, with noise.

    The noise is Gaussian unless the noise model allows for model error. In that case it has the
    distribution of the training residuals, outliers are flagged, and the boundary sensors correct
    the held-out predictions.

    Args:
        noise_std: Shape (data,), in model units.
        discretization_error: Added to the solver's predictions, (data,), in model units.
        c_limits: The physical limits of c. Predicted sensor readings are clipped to each limit
            that the training readings satisfy.
    """
    data = concatenate_observations(model.experiments)
    forward_model = ForwardModel(solver, model.flux_model.nodes, model.experiments)
    predictions = simulate_draws(forward_model, ensemble, len(data))
    predictions += discretization_error

    uncorrected_mean = None
    if model.noise_model.model_error:
        mean = predictions.mean(axis=0)
        quantiles = compute_empirical_quantiles(((data.value - mean) / noise_std)[~data.held_out])
        is_outlier = flag_outliers(data, predictions, noise_std)
        noise_std = noise_std.copy()
        if _correct_held_out(model, solver, ensemble, predictions, noise_std):
            uncorrected_mean = mean
    else:
        quantiles = compute_normal_quantiles()
        is_outlier = np.zeros(len(data), bool)

    log_likelihood = _compute_pointwise_log_likelihood(model, data, predictions, noise_std)
    forecast = add_noise(predictions, noise_std, quantiles, rng)._replace(is_outlier=is_outlier)
    readings = data.value[data.is_sensor & ~data.held_out & ~is_outlier]
    forecast = clip_to_limits(forecast, select_satisfied_limits(c_limits, readings), data.is_sensor)
    forecast = clip_flow_sign(forecast, model.flux_model.constraints.sign, data)
    return PosteriorPredictive(forecast, quantiles, uncorrected_mean, log_likelihood)


def _compute_pointwise_log_likelihood(
    model: Model, data: ObservationTable, predictions: Floats, noise_std: Floats
) -> Floats:
    is_training = ~data.held_out
    residuals = data.value[is_training] - predictions[: count_stored_draws(len(data)), is_training]
    likelihood = Likelihood(noise_std[is_training], heavy_tails=model.noise_model.model_error)
    return likelihood.compute_pointwise(residuals)


def _correct_held_out(
    model: Model, solver: Solver, ensemble: Ensemble, predictions: Floats, noise_std: Floats
) -> bool:
    """Apply the boundary sensors' correction to `predictions` and `noise_std`, in place.

    Returns:
        Whether any experiment was corrected.
    """
    experiment_index = concatenate_observations(model.experiments).experiment
    is_corrected = False
    for index, experiment in enumerate(model.experiments):
        data = experiment.observations
        if not (data.held_out.any() and (boundary_readings := get_boundary_readings(experiment))):
            continue
        boundary_experiment = replace(experiment, observations=boundary_readings)
        forward_model = ForwardModel(solver, model.flux_model.nodes, [boundary_experiment])
        members = replace(ensemble, perturbations={0: ensemble.get_perturbation(index)})
        boundary_mean = estimate_mean_prediction(forward_model, members)
        rows = np.flatnonzero(experiment_index == index)
        mean = predictions[:, rows].mean(axis=0)
        correction = compute_boundary_correction(data, mean, boundary_readings, boundary_mean)
        if correction is None:
            continue
        predictions[:, rows] = correction.model_weight * predictions[:, rows] + correction.offset
        noise_std[rows] = np.where(correction.scale > 0, correction.scale, noise_std[rows])
        is_corrected = True
    return is_corrected
