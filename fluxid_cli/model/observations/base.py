"""The interface of an observation type, and the look-up of the registered ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import InputError
from fluxid_cli.formatting import format_quantity
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.units import Units, get_unit
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.registry import OBSERVATION_OPERATORS


class ObservationRequest(NamedTuple):
    """The data of one type in one experiment that are to be predicted. Arrays are (data,)."""

    t: Floats
    coordinate: Floats
    colocated_c: Floats  # the reading of c at the same time and position, or NaN
    scenario: Scenario
    nodes: Floats  # the values of c at which the ensemble's tables are given

    def build_probes(self, probe_type: ProbeType, coordinate: Floats | None = None) -> Probes:
        """Return one probe per datum, at its own coordinate unless another is given."""
        coordinate = self.coordinate if coordinate is None else coordinate
        return Probes(self.t, coordinate, np.full(self.t.size, probe_type, np.int8))


class ObservationOperator(ABC):
    """A type of datum. Each datum has a time, and a coordinate whose meaning the type gives.

    Subclasses are frozen dataclasses, so that equal operators count as one, and are listed in
    `registry.OBSERVATION_OPERATORS` under their `measures`.
    """

    measures: ClassVar[str]  # its name in configs and in predictions.csv
    has_position: ClassVar[bool] = False  # whether the coordinate is a position

    @property
    @abstractmethod
    def code(self) -> int:
        """What a result stores as its `kind`: distinct, never changed, 100 to 127 in a plug-in."""

    @property
    @abstractmethod
    def dimension(self) -> str:
        """The key of its unit and of its axis label."""

    @property
    @abstractmethod
    def noise_group(self) -> str:
        """A plural noun for users. In an experiment, data of one group share a noise level."""

    @property
    def is_direct(self) -> bool:
        """Whether a datum is what one probe reads: true unless `compute_values` is overridden."""
        return type(self).compute_values is ObservationOperator.compute_values

    @property
    def is_untransformed(self) -> bool:
        return type(self).invert_transform is ObservationOperator.invert_transform

    @classmethod
    def list_variants(cls) -> tuple[Self, ...]:
        """Return every operator of this class that a result can store."""
        return (cls(),)

    @abstractmethod
    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        """Return the divisor that makes its data dimensionless, given a typical wave speed."""

    @abstractmethod
    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        """Return the sets of probes that it needs, each with one probe per datum."""

    def compute_values(
        self, request: ObservationRequest, ensemble: Ensemble, *probed: Floats
    ) -> Floats:
        """Return its data (members, data), from what each set of probes read (members, data)."""
        return probed[0]

    def transform_values(self, values: Floats) -> Floats:
        """Map values in model units to the scale on which their errors have constant variance."""
        return values

    def invert_transform(self, values: Floats) -> Floats:
        return values

    def format_label(self, coordinate: float, units: Units | None = None) -> str:
        """Return the name of its series at `coordinate`, for legends and messages."""
        if self.has_position:
            return f"x = {format_quantity(coordinate, get_unit(units, 'x')['name'], 6)}"
        return self.noise_group


def iterate_operators() -> Iterator[ObservationOperator]:
    """Yield every registered operator, importing each only when it is reached."""
    for operator_type in OBSERVATION_OPERATORS.values():
        yield from operator_type.list_variants()


def get_operator(code: int) -> ObservationOperator:
    """Return the registered operator with this stored `code`."""
    for operator in iterate_operators():
        if operator.code == code:
            return operator
    raise InputError(f"the result holds data of kind {code}, which no registered type has")
