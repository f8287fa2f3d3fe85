"""An experiment: a scenario and its observations, whether simulated or measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.perturbations import InputName, InputUncertainty
from fluxid_cli.pde.scenario import Scenario


@dataclass(frozen=True)
class Experiment:
    """One initial-boundary value problem, and the data observed on its solution.

    Attributes:
        training_scenario: `scenario` without the held-out part of its boundary series, or None if
            the two are the same.
        input_uncertainties: The error model of each initial or boundary condition that was
            estimated from readings. Conditions that the user states are exact, and have no entry.
        forcing_data: The readings from which those conditions were estimated.
    """

    name: str
    scenario: Scenario
    observations: ObservationTable
    training_scenario: Scenario | None = None
    input_uncertainties: dict[InputName, InputUncertainty] = field(default_factory=dict)
    forcing_data: ObservationTable | None = None

    def select_rows(self, mask: Mask) -> "Experiment":
        """Return the experiment with only the observations where `mask` is true."""
        return replace(self, observations=self.observations.take(mask))

    def drop_colocated_values(self) -> "Experiment":
        """Return the experiment with flows predicted from the model's c alone, as in a forecast."""
        no_readings = np.full(len(self.observations), np.nan)
        return replace(self, observations=replace(self.observations, colocated_c=no_readings))

    def get_training_part(self) -> "Experiment":
        """Return the experiment without held-out data, which inference must not use."""
        training = self.select_rows(~self.observations.held_out)
        scenario = self.training_scenario or self.scenario
        return replace(training, scenario=scenario, forcing_data=None)


def concatenate_observations(experiments: Sequence[Experiment]) -> ObservationTable:
    """Return the rows of all experiments in order, with the `experiment` column filled in."""
    tables = [experiment.observations for experiment in experiments]
    row_counts = [len(table) for table in tables]
    experiment_index = np.arange(len(tables), dtype=np.int16).repeat(row_counts)
    return replace(ObservationTable.concatenate(*tables), experiment=experiment_index)


def compute_observation_scales(experiments: Sequence[Experiment], speed: float) -> Floats:
    """Return the divisor that makes each datum dimensionless, shape (data,).

    Args:
        experiments: Their rows are in the order of `concatenate_observations`.
        speed: The typical wave speed, in x / t, which scales flows and speeds.
    """
    columns = []
    for experiment in experiments:
        data = experiment.observations
        scales = [operator.compute_scale(experiment.scenario, speed) for operator in data.operators]
        columns.append(data.expand_to_rows(scales, float))
    return np.concatenate(columns)
