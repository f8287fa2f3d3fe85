"""The posterior of each sensor's calibration errors, and which sensors stand out."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment, concatenate_observations
from fluxid_cli.model.noise import MEDIAN_ABSOLUTE_NORMAL
from fluxid_cli.model.perturbations import SensorCalibration
from fluxid_cli.pde.terms import is_significant

_MIN_DEVIATION = 4  # in standard deviations of all sensors' errors, or of the noise; heuristic
_MIN_SENSOR_COUNT = 4  # fewer have no majority to disagree with


class SensorSummary(TypedDict):
    """Posterior means. The sensor reads c(x + shift), too high by `offset` at its median."""

    experiment: str
    x: float
    offset: float
    gain: float
    shift: float
    disagrees: bool


def summarize_sensors(
    training_experiments: Sequence[Experiment], ensemble: Ensemble, noise_std: Floats
) -> list[SensorSummary]:
    """Summarise every calibrated sensor. `noise_std` (data,) is that of the training data."""
    data = concatenate_observations(training_experiments)
    summaries = []
    for index, perturbation in ensemble.perturbations.items():
        if not (sensors := perturbation.sensors):
            continue
        experiment = training_experiments[index]
        offset = _compute_offset_at_median(sensors, experiment)
        errors = offset, sensors.gain, sensors.shift
        sensor_noise = np.median(noise_std[(data.experiment == index) & data.is_sensor])
        is_large = abs(offset.mean(axis=0)) > _MIN_DEVIATION * sensor_noise
        disagrees = np.any([_find_deviating_sensors(error) for error in errors], axis=0)
        disagrees |= is_significant(offset) & is_large
        mean_offset, mean_gain, mean_shift = np.mean(errors, axis=1)
        summaries += [
            SensorSummary(
                experiment=experiment.name,
                x=x,
                offset=mean_offset[k],
                gain=mean_gain[k],
                shift=mean_shift[k],
                disagrees=disagrees[k],
            )
            for k, x in enumerate(sensors.positions)
        ]
    return summaries


def _compute_offset_at_median(sensors: SensorCalibration, experiment: Experiment) -> Floats:
    """Return the error (members, sensors) of each sensor's median reading."""
    data = experiment.observations.take(experiment.observations.is_sensor)
    nearest = sensors.find_nearest(data.coordinate)
    readings = (data.value[nearest == k] for k in range(sensors.positions.size))
    medians = np.array([np.median(values if values.size else data.value) for values in readings])
    return sensors.offset + sensors.gain * (medians - experiment.scenario.c_range[0])


def _find_deviating_sensors(errors: Floats) -> Mask:
    """Return which columns of `errors` (members, sensors) are far from the others."""
    deviations = errors - np.median(errors, axis=1, keepdims=True)
    robust_std = np.median(abs(deviations)) / MEDIAN_ABSOLUTE_NORMAL
    is_far = abs(deviations.mean(axis=0)) > _MIN_DEVIATION * robust_std
    return is_significant(deviations) & is_far & (errors.shape[1] >= _MIN_SENSOR_COUNT)
