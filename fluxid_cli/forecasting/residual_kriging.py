"""Kriging of the model's residuals along the waves, from the sensors to other positions.

The estimate of c is

    model_weight * predicted + krige(observed - model_weight * predicted).

The weight and the covariance of the residuals are chosen by cross-validation over the sensors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.forecasting.kriging import KRIGING_PARAMETER_COUNT
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.optimizer import MapOptimizer
from fluxid_cli.inference.prior import ParameterBlock, Prior
from fluxid_cli.inference.scores import compute_rms
from fluxid_cli.model.observation_table import ObservationTable

# These two limit the window that is used at once, so that a fit takes a few seconds.
MAX_KRIGING_SENSORS = 16
MAX_TRAINING_STEPS = 1024

_MIN_RECORD_TIMES = 16  # readings per sensor; heuristic
_MAX_RECORD_STEPS = 2**17  # bounds the memory of a resampled record
_MAX_UPSAMPLING = 4  # steps of a resampled record per reading; heuristic

# Independent readings that a record counts as, so that the prior retains influence; heuristic.
_MAX_EFFECTIVE_SAMPLE_SIZE = 300
# Start values for the primary wave's slowness latent: a local search cannot cross between optima.
_SLOWNESS_LATENT_GRID = np.linspace(-2.5, 2.5, 41)
# The latent at which model_weight is 0. The waves are clearest without the model.
_ZERO_MODEL_WEIGHT_LATENT = -1.4
_MAX_ABS_LATENT = 5  # prior standard deviations; heuristic
_MAX_OPTIMIZER_ITERATIONS = 10  # heuristic
_OPTIMIZER_TOLERANCE = 0.2  # on the negative log-posterior; heuristic
_MIN_VARIANCE_REDUCTION = 0.05  # fraction of the model's mean squared error; heuristic
_OVERFITTING_MARGIN = 3  # times the reduction that fitting pure noise would give; heuristic


class SensorRecord(NamedTuple):
    """Readings and model predictions of fixed sensors, resampled at evenly spaced times."""

    t: Floats  # (times,)
    x: Floats  # (sensors,), ascending
    observed: Floats  # (times, sensors)
    predicted: Floats  # (times, sensors)

    @classmethod
    def from_observations(
        cls, observations: ObservationTable, predicted: Floats, t: Floats | None = None
    ) -> "SensorRecord | None":
        """Resample the frequently read sensors, interpolating linearly across gaps.

        Args:
            observations: Point values of c.
            predicted: The model's value for each observation, (observations,).
            t: Evenly spaced times. By default they cover the longest series at its median step.

        Returns:
            The record, or None if there are too few readings.
        """
        order = np.lexsort((observations.t, observations.coordinate))
        x, starts, counts = np.unique(
            observations.coordinate[order], return_index=True, return_counts=True
        )
        is_frequent = counts >= max(_MIN_RECORD_TIMES, np.median(counts) / 2)
        if not is_frequent.any():
            return None
        sensor_rows = [
            order[start : start + count]
            for start, count in zip(starts[is_frequent], counts[is_frequent], strict=True)
        ]
        if t is None:
            t = _build_even_times(np.unique(observations.t[max(sensor_rows, key=len)]))
        if t.size < _MIN_RECORD_TIMES:
            return None

        def resample(values: Floats) -> Floats:
            series = [np.interp(t, observations.t[rows], values[rows]) for rows in sensor_rows]
            return np.array(series).T

        return cls(t, x[is_frequent], resample(observations.value), resample(predicted))

    def select_window(
        self, times: slice = slice(None), sensors: np.ndarray | slice = slice(None)
    ) -> "SensorRecord":
        """Return the record at the given time and sensor indices."""
        return SensorRecord(
            self.t[times],
            self.x[sensors],
            self.observed[times][:, sensors],
            self.predicted[times][:, sensors],
        )

    def compute_residuals(self, model_weight: float = 1) -> Floats:
        """Return observed - model_weight * predicted, (times, sensors)."""
        return self.observed - model_weight * self.predicted


def _build_even_times(times: Floats) -> Floats:
    step_count = np.ptp(times) / np.median(np.diff(times)) if times.size > 1 else 0
    step_count = round(min(step_count, _MAX_UPSAMPLING * times.size, _MAX_RECORD_STEPS))
    return np.linspace(times[0], times[-1], step_count + 1)


class KrigingParameters(NamedTuple):
    """The parameters of the estimate in the module's docstring."""

    covariance_latents: Floats  # (KRIGING_PARAMETER_COUNT,)
    model_weight: float
    amplitude_exponent: float  # a sensor's residuals scale with its mean c to this power

    @classmethod
    def from_latents(cls, latents: Floats) -> "KrigingParameters":
        """Transform KRIGING_PARAMETER_COUNT + 2 standard normals. The prior is heuristic."""
        clipped = latents.clip(-_MAX_ABS_LATENT, _MAX_ABS_LATENT)
        *covariance_latents, weight_latent, exponent_latent = clipped
        return cls(
            covariance_latents=np.array(covariance_latents),
            model_weight=0.7 + 0.5 * weight_latent,
            amplitude_exponent=0.5 + 0.5 * exponent_latent,
        )


def fit_kriging_parameters(
    compute_errors: Callable[[KrigingParameters], Floats], baseline_errors: Floats
) -> KrigingParameters | None:
    """Find the MAP parameters under a heavy-tailed likelihood of the cross-validation errors.

    Args:
        compute_errors: Returns the cross-validation errors for given parameters, (times, sensors).
        baseline_errors: The errors of the uncorrected model, (times, sensors).

    Returns:
        The parameters, or None unless their mean squared error is clearly below the baseline's.
    """
    prior = Prior(ParameterBlock("kriging", (), KRIGING_PARAMETER_COUNT + 2))

    def compute_batch_errors(batch: Floats) -> Floats:
        return np.array(
            [compute_errors(KrigingParameters.from_latents(latents)).ravel() for latents in batch]
        )

    def build_likelihood(residuals: Floats, _: float) -> Likelihood:
        scale = np.full(residuals.size, compute_rms(residuals) or 1)
        weight = min(1, _MAX_EFFECTIVE_SAMPLE_SIZE / residuals.size)
        return Likelihood(scale, weight, heavy_tails=True)

    starts = np.zeros((_SLOWNESS_LATENT_GRID.size, prior.mode_count))
    starts[:, 0] = _SLOWNESS_LATENT_GRID
    starts[:, -2] = _ZERO_MODEL_WEIGHT_LATENT
    best_start = starts[abs(compute_batch_errors(starts)).mean(axis=1).argmin()]
    target_errors = np.zeros(baseline_errors.size)
    optimizer = MapOptimizer(prior, compute_batch_errors, target_errors, build_likelihood)
    optimum = optimizer.minimize_cost(best_start, _MAX_OPTIMIZER_ITERATIONS, _OPTIMIZER_TOLERANCE)

    parameter_count = prior.mode_count + baseline_errors.shape[1]  # and one mean per sensor
    required_reduction = (
        _MIN_VARIANCE_REDUCTION + _OVERFITTING_MARGIN * parameter_count / baseline_errors.size
    )
    max_mean_squared_error = (1 - required_reduction) * compute_rms(baseline_errors) ** 2
    if compute_rms(optimum.residuals) ** 2 < max_mean_squared_error:
        return KrigingParameters.from_latents(optimum.theta)
    return None
