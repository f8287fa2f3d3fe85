"""A batch of parameter sets in physical form, ready for the forward model."""

from dataclasses import dataclass, field, replace
from typing import Any

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.model.perturbations import InputName, InputPerturbation
from fluxid_cli.pde.terms import ConservationLaw, Term, find_distinct_rows


@dataclass(frozen=True)
class Ensemble:
    """Everything that a prediction needs beyond the experiment, with members in rows."""

    law: ConservationLaw
    sensor_width: Floats  # (members,): the length over which a sensor averages
    perturbations: dict[int, InputPerturbation] = field(default_factory=dict)  # by experiment
    parameters: dict[str, Floats] = field(default_factory=dict)  # (members,) each; all are stored
    parameter_dimensions: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.law)

    def take(self, rows: Integers) -> "Ensemble":
        return Ensemble(
            self.law.take(rows),
            self.sensor_width[rows],
            {index: perturbation.take(rows) for index, perturbation in self.perturbations.items()},
            {name: values[rows] for name, values in self.parameters.items()},
            self.parameter_dimensions,
        )

    def find_distinct_members(self, experiment_index: int) -> Mask:
        """Return which members differ from the first in anything that affects this experiment."""
        perturbation = self.get_perturbation(experiment_index)
        arrays = [self.sensor_width, *self.parameters.values(), *perturbation.member_arrays]
        return self.law.find_distinct_members() | find_distinct_rows(arrays)

    def set_term(self, term: Term) -> "Ensemble":
        """Return the ensemble with `term` added to its law, or in place of the one of its type."""
        return replace(self, law=self.law.set_term(term))

    def add_parameters(self, parameters: dict[str, Floats], dimension: str = "") -> "Ensemble":
        """Add values (members,) in model units, which the result stores under `posterior`."""
        dimensions = self.parameter_dimensions | dict.fromkeys(parameters, dimension)
        return replace(
            self, parameters=self.parameters | parameters, parameter_dimensions=dimensions
        )

    def get_perturbation(self, experiment_index: int) -> InputPerturbation:
        return self.perturbations.get(experiment_index, InputPerturbation())

    def replace_perturbation(self, experiment_index: int, **changes: Any) -> "Ensemble":
        """Return the ensemble with these fields of one experiment's perturbation replaced."""
        perturbation = replace(self.get_perturbation(experiment_index), **changes)
        return replace(self, perturbations=self.perturbations | {experiment_index: perturbation})

    def add_input_offsets(
        self, experiment_index: int, input_name: InputName, offsets: Floats
    ) -> "Ensemble":
        """Add `offsets` (members, values) to a measured initial condition or boundary series."""
        existing = self.get_perturbation(experiment_index).offsets
        total = existing.get(input_name, 0) + offsets
        return self.replace_perturbation(experiment_index, offsets=existing | {input_name: total})
