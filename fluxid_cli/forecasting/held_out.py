"""Prediction of held-out readings: a correction from the boundary sensors, and two baselines."""

from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.forecasting.kriging import krige_series
from fluxid_cli.forecasting.residual_kriging import (
    MAX_KRIGING_SENSORS,
    MAX_TRAINING_STEPS,
    KrigingParameters,
    SensorRecord,
    fit_kriging_parameters,
)
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.observation_table import ObservationTable

_BLOCK_COUNT = 4  # time blocks whose means measure the drift of the error; heuristic


class Correction(NamedTuple):
    """The map prediction -> model_weight * prediction + offset. Each field is (observations,)."""

    model_weight: Floats
    offset: Floats
    scale: Floats  # standard deviation of the remaining error; NaN in uncorrected rows


class _TrainingRecords(NamedTuple):
    """The interior and the boundary sensors at the same training times."""

    interior: SensorRecord
    boundary: SensorRecord
    origin: float  # the position of the first boundary sensor
    span: float  # of all sensors, in the unit of x

    def predict_residuals(self, parameters: KrigingParameters, forcing: SensorRecord) -> Floats:
        """Krige the boundary record `forcing` to the interior, (forcing times, interior sensors).

        The sensors' biases and amplitudes are those of the training times.
        """
        weight = parameters.model_weight
        boundary_bias = self.boundary.compute_residuals(weight).mean(axis=0)
        interior_bias = self.interior.compute_residuals(weight).mean(axis=0)
        boundary_amplitude = _compute_amplitudes(self.boundary, parameters.amplitude_exponent)
        interior_amplitude = _compute_amplitudes(self.interior, parameters.amplitude_exponent)
        kriged = krige_series(
            parameters.covariance_latents,
            (self.boundary.x - self.origin) / self.span,
            (forcing.compute_residuals(weight) - boundary_bias) / boundary_amplitude,
            (self.interior.x - self.origin) / self.span,
        )
        return interior_bias + interior_amplitude * kriged

    def compute_errors(self, parameters: KrigingParameters) -> Floats:
        """Return the error of the corrected model, (training times, interior sensors)."""
        residuals = self.interior.compute_residuals(parameters.model_weight)
        return residuals - self.predict_residuals(parameters, self.boundary)

    def fit_parameters(self) -> KrigingParameters | None:
        """Fit the kriging to the latest times and an evenly thinned set of interior sensors."""
        latest = slice(-MAX_TRAINING_STEPS, None)
        stride = 1 + (self.interior.x.size - 1) // MAX_KRIGING_SENSORS
        subset = self._replace(
            interior=self.interior.select_window(latest, slice(None, None, stride)),
            boundary=self.boundary.select_window(latest),
        )
        if not np.ptp(subset.interior.observed) or not np.ptp(subset.boundary.observed):
            return None
        return fit_kriging_parameters(subset.compute_errors, subset.interior.compute_residuals())


def get_boundary_readings(experiment: Experiment) -> ObservationTable | None:
    """Return the readings of the sensors that supply boundary conditions, if there are any."""
    positions = [
        x
        for x, side in zip(experiment.scenario.domain, ("left", "right"), strict=True)
        if side in experiment.input_uncertainties
    ]
    forcing_data = experiment.forcing_data
    if not forcing_data or not positions:
        return None
    return forcing_data.take(np.isin(forcing_data.coordinate, positions))


def compute_boundary_correction(
    observations: ObservationTable,
    predicted: Floats,
    boundary_readings: ObservationTable,
    boundary_predicted: Floats,
) -> Correction | None:
    """Krige the residuals of the boundary sensors to the held-out interior readings.

    Args:
        observations: Training and held-out rows. The held-out values are never read.
        predicted: The model's mean prediction of `observations`, (observations,).
        boundary_readings: The boundary sensors' readings, over both periods.
        boundary_predicted: The model's mean prediction of `boundary_readings`.

    Returns:
        The correction, or None if the records are too short or kriging does not improve on the
        model in the training period.
    """
    training = _build_training_records(
        observations, predicted, boundary_readings, boundary_predicted
    )
    if training is None or (parameters := training.fit_parameters()) is None:
        return None

    training_times = training.interior.t
    step = training_times[1] - training_times[0]
    times = np.arange(training_times[0], observations.t.max() + step, step)
    forcing = SensorRecord.from_observations(boundary_readings, boundary_predicted, times)
    if forcing is None or forcing.x.size != training.boundary.x.size:
        return None
    offsets = training.predict_residuals(parameters, forcing)
    scales = _estimate_forecast_std(training.compute_errors(parameters))

    row_count = len(observations)
    correction = Correction(np.ones(row_count), np.zeros(row_count), np.full(row_count, np.nan))
    held_out_rows = np.flatnonzero(observations.held_out & observations.is_sensor)
    for x, offset, scale in zip(training.interior.x, offsets.T, scales, strict=True):
        rows = held_out_rows[observations.coordinate[held_out_rows] == x]
        correction.model_weight[rows] = parameters.model_weight
        correction.offset[rows] = np.interp(observations.t[rows], times, offset)
        correction.scale[rows] = scale
    return correction


def _build_training_records(
    observations: ObservationTable,
    predicted: Floats,
    boundary_readings: ObservationTable,
    boundary_predicted: Floats,
) -> _TrainingRecords | None:
    is_training = observations.is_sensor & ~observations.held_out
    if not is_training.any():
        return None
    interior = SensorRecord.from_observations(
        observations.take(is_training), predicted[is_training]
    )
    if interior is None:
        return None
    is_training = ~boundary_readings.held_out
    boundary = SensorRecord.from_observations(
        boundary_readings.take(is_training), boundary_predicted[is_training], interior.t
    )
    if boundary is None:
        return None
    span = np.ptp(np.append(interior.x, boundary.x))
    return _TrainingRecords(interior, boundary, origin=boundary.x[0], span=span)


def _compute_amplitudes(record: SensorRecord, exponent: float) -> Floats:
    """Return the relative size of each sensor's residuals, (sensors,)."""
    return np.maximum(record.observed.mean(axis=0), record.observed.std()) ** exponent


def _estimate_forecast_std(errors: Floats) -> Floats:
    """Estimate each sensor's future error from its training `errors` (times, sensors).

    The variance of block means is added, because the mean error drifts and is itself estimated.
    """
    block_means = [block.mean(axis=0) for block in np.array_split(errors, _BLOCK_COUNT)]
    return np.sqrt(errors.var(axis=0) + np.var(block_means, axis=0, ddof=1))


def predict_by_interpolation(experiment: Experiment) -> Floats:
    """Interpolate linearly in x between the two boundary sensors, as a baseline.

    Returns:
        (observations,), NaN in rows that are not point values, or without two boundary sensors.
    """
    observations = experiment.observations
    boundary = get_boundary_readings(experiment)
    if not boundary or not np.ptp(boundary.coordinate):
        return np.full(len(observations), np.nan)

    def interpolate_sensor(x: float) -> Floats:
        rows = boundary.coordinate == x
        return np.interp(observations.t, boundary.t[rows], boundary.value[rows])

    x_min, x_max = experiment.scenario.domain
    left = interpolate_sensor(x_min)
    right = interpolate_sensor(x_max)
    interpolated = left + (right - left) * (observations.coordinate - x_min) / (x_max - x_min)
    return np.where(observations.is_sensor, interpolated, np.nan)


def predict_by_persistence(observations: ObservationTable) -> Floats:
    """Repeat the last training reading of each series, as a baseline.

    Returns:
        (observations,), NaN for a series without training readings.
    """
    series_index = observations.get_series_index()
    training_rows = np.flatnonzero(~observations.held_out)
    latest_first = training_rows[np.argsort(-observations.t[training_rows], kind="stable")]
    training_series, first_index = np.unique(series_index[latest_first], return_index=True)
    last_values = np.full(series_index.max() + 1, np.nan)
    last_values[training_series] = observations.value[latest_first[first_index]]
    return last_values[series_index]
