"""The sensors' unknowns: their calibration errors, and the length over which they average."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.prior import (
    BlockValues,
    ParameterBlock,
    build_log_normal,
    build_shrinkage_block,
)
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.perturbations import SensorCalibration

# (median, log std) of each error's global scale. Heuristic: the priors reach from a calibrated
# laboratory probe to a loop detector in a road.
_ERROR_SCALE_PRIORS = {
    "offset": (0.004, 1.3),  # fraction of the range of c
    "gain": (0.005, 1.3),  # relative
    "shift": (0.002, 1.3),  # fraction of the distance between the outermost sensors
}
# In prior standard deviations. Heuristic: if the optimiser starts with smaller scales, it explains
# sensor errors with a source term instead.
_INITIAL_SCALE_LATENT = 1.6
# Of each sensor's factor on the global scales. Heuristic: one sensor can be far worse than others.
_LOCAL_FACTOR_LOG_STD = 0.9
# Relative offset or gain at which a sensor has half the weight in the common error. Heuristic.
_HALF_WEIGHT_ERROR = 0.03
# Positions with independent errors. Heuristic: each mode costs one solve per optimiser step.
_MAX_TOTAL_POSITION_COUNT = 48
_MAX_POSITIONS_PER_EXPERIMENT = 24

# Fraction of the domain. Heuristic: the 90% interval reaches from 0.001 for a point probe to 0.1
# for a road's detector cell.
_WIDTH_MEDIAN = 0.01
_WIDTH_LOG_STD = 1.5


class SensorErrors:
    """The offset, gain and shift of one experiment's sensors, under a shrinkage prior."""

    def __init__(
        self, experiment_index: int, training_experiment: Experiment, max_position_count: int
    ) -> None:
        """Choose the positions that have independent errors.

        With more than `max_position_count` sensor positions, as in a scan, that many evenly spaced
        positions replace them, and neighbouring sensors have the same errors.
        """
        scenario = training_experiment.scenario
        data = training_experiment.observations
        measured_inputs = training_experiment.input_uncertainties
        boundary_positions = [
            x
            for x, side in zip(scenario.domain, ("left", "right"), strict=True)
            if side in measured_inputs
        ]
        positions = np.union1d(data.coordinate[data.is_sensor], boundary_positions)
        sensor_span = np.ptp(positions) or scenario.length
        if positions.size > max_position_count:
            positions = np.linspace(positions[0], positions[-1], max_position_count)

        self._experiment_index = experiment_index
        self._positions = positions
        self._error_units = np.array([np.ptp(scenario.c_range), 1, sensor_span])
        # Without a stated initial condition, only the sensors define the scales of c and x.
        self._sensors_define_scale = "initial" in measured_inputs
        self._shift_projection = _build_shift_projection(
            positions, boundary_positions, remove_dilation=self._sensors_define_scale
        )
        self.block = build_shrinkage_block(
            f"sensors_{experiment_index}",
            _ERROR_SCALE_PRIORS,
            positions.size,
            _LOCAL_FACTOR_LOG_STD,
            _INITIAL_SCALE_LATENT,
        )

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        coefficients = self.block.compute_scales(block_values.hyperparameters) * block_values.z
        errors = coefficients.reshape(len(ensemble), len(_ERROR_SCALE_PRIORS), -1)
        if self._sensors_define_scale:
            # An offset or a gain that all sensors have is part of the user's definition of c.
            errors[:, :2] -= _compute_common_error(errors[:, :2])
        offset, gain, shift = (errors * self._error_units[:, None]).transpose(1, 0, 2)
        sensors = SensorCalibration(self._positions, offset, gain, shift @ self._shift_projection)
        return ensemble.replace_perturbation(self._experiment_index, sensors=sensors)


def build_sensor_errors(experiments: Sequence[Experiment]) -> list[SensorErrors]:
    """Return a component for each experiment that has point readings of c."""
    with_sensors = {
        index: experiment
        for index, experiment in enumerate(experiments)
        if experiment.observations.is_sensor.any()
    }
    if not with_sensors:
        return []
    position_count = max(_MAX_TOTAL_POSITION_COUNT // len(with_sensors), 1)
    position_count = min(position_count, _MAX_POSITIONS_PER_EXPERIMENT)
    return [
        SensorErrors(index, experiment.get_training_part(), position_count)
        for index, experiment in with_sensors.items()
    ]


def _build_shift_projection(
    positions: Floats, boundary_positions: list[float], remove_dilation: bool
) -> Floats:
    """Return the matrix (positions, positions) that removes unidentifiable parts of the shifts.

    The domain ends at the true positions of its boundary sensors, so the other shifts are relative
    to theirs. A uniform dilation of the interior sensors is equivalent to a factor on every wave
    speed, and is removed if `remove_dilation` is set.
    """
    projection = np.eye(positions.size)
    if boundary_positions:
        at_boundaries = [np.interp(boundary_positions, positions, row) for row in projection]
        projection -= [np.interp(positions, boundary_positions, row) for row in at_boundaries]
    is_interior = ~np.isin(positions, boundary_positions)
    if remove_dilation and is_interior.sum() > 2:
        dilation = np.where(is_interior, positions - positions[is_interior].mean(), 0.0)
        projection -= np.outer(projection @ dilation, dilation) / (dilation @ dilation)
    return projection


def _compute_common_error(errors: Floats) -> Floats:
    """Return the mean over the last axis, with Cauchy weights that discount faulty sensors."""
    weights = 1 / (1 + (errors / _HALF_WEIGHT_ERROR) ** 2)
    return np.average(errors, axis=-1, weights=weights, keepdims=True)


@dataclass(frozen=True)
class SensorWidth:
    """The length over which every sensor averages c, with a log-normal prior."""

    median: float  # in the unit of x
    log_std: float = 0.0  # 0 for a stated width

    @classmethod
    def from_domain_length(cls, domain_length: float) -> "SensorWidth":
        """Return the default prior of an unknown width."""
        return cls(_WIDTH_MEDIAN * domain_length, _WIDTH_LOG_STD)

    @cached_property  # a `Prior` matches blocks by identity
    def block(self) -> ParameterBlock:
        if not self.log_std:
            return ParameterBlock("sensor_width")
        width = build_log_normal("sensor_width", self.median, self.log_std)
        return ParameterBlock("sensor_width", (width,))

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        if self.log_std:
            return replace(ensemble, sensor_width=block_values.hyperparameters["sensor_width"])
        return replace(ensemble, sensor_width=np.full(len(ensemble), self.median))
