"""Estimation of the state between sensors, by kriging the residuals of all of them."""

from dataclasses import dataclass, replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.forecasting.kriging import compute_leave_one_out_errors, krige_series
from fluxid_cli.forecasting.residual_kriging import (
    MAX_KRIGING_SENSORS,
    MAX_TRAINING_STEPS,
    KrigingParameters,
    SensorRecord,
    fit_kriging_parameters,
)
from fluxid_cli.inference.scores import compute_rms

_MIN_SENSORS = 3  # cross-validation leaves out a sensor between two others
# The variogram slope is inflated by 1 + this / (interior sensors), because few sensors show only
# roughly how the steady bias varies; heuristic.
_SMALL_SAMPLE_INFLATION = 2
_MAX_BATCH_ELEMENTS = 2e6  # frequencies * sensors * targets of one kriging call; bounds memory
_WINDOW_STRIDE = MAX_KRIGING_SENSORS // 4  # sensors between the centres of successive windows
_TIME_TOLERANCE = 1e-12  # relative, for rounding errors in resampled times


@dataclass(frozen=True)
class StateEstimate:
    """A sensor record with the kriging parameters that were fitted to it."""

    record: SensorRecord
    kriging: KrigingParameters
    variogram_slope: float  # error variance per unit of distance from a sensor, in c² / x

    @classmethod
    def from_record(cls, record: SensorRecord | None) -> "StateEstimate | None":
        """Fit the kriging to the latest readings of the central sensors.

        Returns None if there are too few sensors, or if kriging does not improve on the model.
        """
        if not record or record.x.size < _MIN_SENSORS:
            return None
        central_sensors = _select_sensor_window(record.x.size // 2, record.x.size)
        training = record.select_window(slice(-MAX_TRAINING_STEPS, None), central_sensors)
        positions = training.x / np.ptp(record.x)

        def compute_interior_errors(parameters: KrigingParameters) -> Floats:
            residuals = training.compute_residuals(parameters.model_weight)
            errors = compute_leave_one_out_errors(
                parameters.covariance_latents, positions, residuals - residuals.mean(axis=0)
            )
            return errors[:, 1:-1]

        model_errors = training.compute_residuals()[:, 1:-1]
        baseline_errors = model_errors - model_errors.mean(axis=0)
        parameters = fit_kriging_parameters(compute_interior_errors, baseline_errors)
        if parameters is None:
            return None
        biases = training.compute_residuals(parameters.model_weight).mean(axis=0)
        slope = _estimate_variogram_slope(training.x, biases, compute_interior_errors(parameters))
        return cls(record, parameters, slope)

    def truncate_at(self, time: float) -> "StateEstimate":
        """Return the estimate that uses only the latest readings up to `time`."""
        stop = max(int(self.record.t.searchsorted(time * (1 + _TIME_TOLERANCE), "right")), 2)
        start = max(stop - MAX_TRAINING_STEPS, 0)
        return replace(self, record=self.record.select_window(slice(start, stop)))

    def krige_residuals(self, t: Floats, x: Floats) -> Floats:
        """Return the term to add to `model_weight` times the model's c, (t.size, x.size)."""
        record = self.record
        residuals = record.compute_residuals(self.kriging.model_weight)
        biases = residuals.mean(axis=0)
        fluctuations = residuals - biases
        span = np.ptp(record.x)
        window_centres = record.x.searchsorted(x) // _WINDOW_STRIDE * _WINDOW_STRIDE
        estimate = np.empty((t.size, x.size))
        for centre in np.unique(window_centres):
            sensors = _select_sensor_window(centre, record.x.size)
            targets = np.flatnonzero(window_centres == centre)
            element_count = targets.size * fluctuations[:, sensors].size
            batch_count = int(np.ceil(element_count / _MAX_BATCH_ELEMENTS))
            for batch in np.array_split(targets, min(batch_count, targets.size)):
                kriged = krige_series(
                    self.kriging.covariance_latents,
                    record.x[sensors] / span,
                    fluctuations[:, sensors],
                    x[batch] / span,
                )
                resampled = [np.interp(t, record.t, series) for series in kriged.T]
                estimate[:, batch] = np.transpose(resampled)
        return estimate + np.interp(x, record.x, biases)

    def compute_steady_bias(self, x: Floats) -> Floats:
        """Interpolate the time-averaged residual to `x`. A lane gain on a road causes one."""
        return np.interp(x, self.record.x, self.record.compute_residuals().mean(axis=0))

    def compute_variance(self, x: Floats) -> Floats:
        """Compute the error variance at `x`, for a Brownian error that is zero at each sensor.

        It is slope * a b / (a + b) at distances a and b from two adjacent sensors, and slope * d
        at a distance d beyond the outermost sensor.
        """
        positions = self.record.x
        right_index = positions.searchsorted(x).clip(1, positions.size - 1)
        left_distance = x - positions[right_index - 1]
        right_distance = positions[right_index] - x
        outside_distance = np.maximum(-np.minimum(left_distance, right_distance), 0)
        inside = _compute_bridge_variance(left_distance, right_distance)
        return self.variogram_slope * np.where(outside_distance > 0, outside_distance, inside)

    def estimate_correlation_time(self) -> float:
        """Return the first time lag at which the residuals' autocorrelation is below 1/e."""
        residuals = self.record.compute_residuals()
        autocovariance = compute_pooled_autocovariance(residuals - residuals.mean(axis=0))
        lag = max(np.argmax(autocovariance < autocovariance[0] / np.e), 1)
        return float(lag * np.diff(self.record.t)[0])


def compute_pooled_autocovariance(series: Floats) -> Floats:
    """Sum y[i, j] * y[i + k, j] over `series` y (times, sensors), for each lag k < times."""
    # Not scipy.signal.correlate, whose import takes 700 ms of CPU time.
    power = (abs(np.fft.rfft(series, 2 * len(series), axis=0)) ** 2).sum(axis=1)
    return np.fft.irfft(power)[: len(series)]


def _estimate_variogram_slope(positions: Floats, biases: Floats, errors: Floats) -> float:
    """Match the Brownian-bridge variance to the leave-one-out error of the interior sensors.

    Args:
        positions: Sensor positions, (sensors,).
        biases: Time-averaged residuals, (sensors,).
        errors: Leave-one-out errors of the zero-mean residuals, (times, sensors - 2).
    """
    spacings = np.diff(positions)
    left, right = spacings[:-1], spacings[1:]
    bias_errors = biases[1:-1] - (biases[:-2] * right + biases[2:] * left) / (left + right)
    slope = compute_rms(errors + bias_errors) ** 2 / np.mean(_compute_bridge_variance(left, right))
    return float(slope * (1 + _SMALL_SAMPLE_INFLATION / bias_errors.size))


def _compute_bridge_variance(left_distance: Floats, right_distance: Floats) -> Floats:
    """Return the variance of a standard Brownian bridge at these distances from its ends."""
    return left_distance * right_distance / (left_distance + right_distance)


def _select_sensor_window(centre: int, sensor_count: int) -> slice:
    """Return up to MAX_KRIGING_SENSORS consecutive indices around `centre`."""
    max_start = max(sensor_count - MAX_KRIGING_SENSORS, 0)
    start = min(max(centre - MAX_KRIGING_SENSORS // 2, 0), max_start)
    return slice(start, start + MAX_KRIGING_SENSORS)
