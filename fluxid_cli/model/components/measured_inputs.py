"""The errors of measured initial and boundary conditions, and the nuisances of all inputs."""

from collections.abc import Sequence

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.prior import (
    BlockValues,
    ParameterBlock,
    TransformedNormal,
    build_log_normal,
)
from fluxid_cli.model.components.base import ModelComponent
from fluxid_cli.model.components.sensors import build_sensor_errors
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.perturbations import InputName, InputUncertainty, Jump

# Over all measured inputs of all experiments. Heuristic: a mode costs one solve per optimiser step.
_MAX_TOTAL_MODE_COUNT = 240
# Heuristic: an input's own readings give the size of its error to within a factor of about 2.
_ERROR_SCALE_LOG_STD = 0.5
# (1 + tanh(0.8 z)) / 2 approximates the normal CDF, so a jump's position is nearly uniform.
_JUMP_POSITION_LATENT_SCALE = 0.8
# Fraction of the interval between two readings. Heuristic: a jump is usually sharp, and fills the
# interval with a probability of 5%.
_JUMP_WIDTH_MEDIAN = 0.08
_JUMP_WIDTH_LOG_STD = 1.5
# The fraction of an experiment's readings that still depend on its initial level. Heuristic.
_INITIAL_LEVEL_READING_FRACTION = 0.25


def build_input_nuisances(
    experiments: Sequence[Experiment], include_sensor_errors: bool
) -> list[ModelComponent]:
    """Return the error of each measured input, then optionally each experiment's sensor errors."""
    input_count = sum(len(experiment.input_uncertainties) for experiment in experiments)
    nuisances: list[ModelComponent] = []
    for index, experiment in enumerate(experiments):
        for name, uncertainty in experiment.input_uncertainties.items():
            max_mode_count = max(_MAX_TOTAL_MODE_COUNT // input_count, 1)
            truncated = uncertainty._replace(modes=uncertainty.modes[:max_mode_count])
            nuisances.append(MeasuredInputError(index, name, truncated))
    if include_sensor_errors:
        nuisances += build_sensor_errors(experiments)
    return nuisances


class MeasuredInputError:
    """The error of one measured input: scaled modes, and the position and width of each jump."""

    def __init__(
        self, experiment_index: int, input_name: InputName, uncertainty: InputUncertainty
    ) -> None:
        self._experiment_index = experiment_index
        self._input_name = input_name
        self._uncertainty = uncertainty
        name = f"{input_name}_{experiment_index}"
        # The stored names of each jump's position and width.
        self._jump_names = [
            (f"{name}_place_{index}", f"{name}_width_{index}")
            for index in range(len(uncertainty.jumps))
        ]
        priors = [build_log_normal(name, 1, _ERROR_SCALE_LOG_STD)]
        for position_name, width_name in self._jump_names:
            priors.append(TransformedNormal(position_name, _transform_jump_position))
            priors.append(build_log_normal(width_name, _JUMP_WIDTH_MEDIAN, _JUMP_WIDTH_LOG_STD))
        self.block = ParameterBlock(
            name,
            tuple(priors),
            len(uncertainty.modes),
            lambda hyperparameters: hyperparameters[name][:, None],
        )

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        hyperparameters = block_values.hyperparameters
        coefficients = self.block.compute_scales(hyperparameters) * block_values.z
        offsets = coefficients @ self._uncertainty.modes
        for jump, names in zip(self._uncertainty.jumps, self._jump_names, strict=True):
            position, width = (hyperparameters[name][:, None] for name in names)
            columns = slice(jump.start_index, jump.start_index + jump.values.size)
            offsets[:, columns] += _compute_ramp(jump, position, width) - jump.values
        return ensemble.add_input_offsets(self._experiment_index, self._input_name, offsets)


def _transform_jump_position(latent: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(_JUMP_POSITION_LATENT_SCALE * latent)


def _compute_ramp(jump: Jump, position: Floats, width: Floats) -> Floats:
    """Return the jump as a linear ramp, shape (members, values).

    `position` and `width` are fractions of the jump's interval, each (members, 1). The ramp is
    widened by one step, so that it varies continuously with `position`.
    """
    fractions = np.linspace(0, 1, jump.values.size)
    start_value, end_value = jump.values[[0, -1]]
    width = np.tanh(width + fractions[1])
    progress = ((fractions - position * (1 - width)) / width).clip(0, 1)
    return start_value + (end_value - start_value) * progress


class InitialLevelError:
    """A constant added to a measured initial condition. It changes the speed of every shock."""

    def __init__(self, experiment_index: int, value_count: int, noise_std: Floats) -> None:
        """Set the prior std to the standard error of a weighted mean of the relevant readings.

        Args:
            experiment_index: The experiment whose initial condition was measured.
            value_count: The number of values in that initial condition.
            noise_std: The effective noise of each of its readings, in the unit of c.
        """
        self._experiment_index = experiment_index
        self.block = ParameterBlock(f"start_level_{experiment_index}", (), 1)
        precision = _INITIAL_LEVEL_READING_FRACTION * np.sum(noise_std**-2.0)
        self._mode = np.full((1, value_count), precision**-0.5)

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        offsets = block_values.z @ self._mode
        return ensemble.add_input_offsets(self._experiment_index, "initial", offsets)
