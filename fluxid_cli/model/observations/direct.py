"""Observations that one probe reads directly: the value of c, and the position of a front."""

from dataclasses import dataclass
from typing import Literal, Self

from fluxid_cli.formatting import format_quantity
from fluxid_cli.model.observations.base import ObservationOperator, ObservationRequest
from fluxid_cli.model.units import Units, get_unit
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import Scenario


@dataclass(frozen=True)
class PointValue(ObservationOperator):
    """A sensor's reading of c. The coordinate is the sensor's position."""

    measures = "value"
    code = 0
    dimension = "c"
    noise_group = "readings"
    has_position = True

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return scenario.c_span

    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        return (request.build_probes(ProbeType.VALUE),)


@dataclass(frozen=True)
class FrontPosition(ObservationOperator):
    """One `edge` of the region where c is above, or below, the level given as the coordinate."""

    edge: Literal["left", "right"]
    side: Literal["above", "below"]

    measures = "front"
    dimension = "x"
    noise_group = "positions"

    @property
    def code(self) -> int:
        return 1 + self.list_variants().index(self)

    @classmethod
    def list_variants(cls) -> tuple[Self, ...]:
        left = cls("left", "above"), cls("left", "below")
        return (*left, cls("right", "above"), cls("right", "below"))

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return scenario.length

    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        return (request.build_probes(ProbeType[f"{self.edge}most_{self.side}".upper()]),)

    def format_label(self, coordinate: float, units: Units | None = None) -> str:
        level = format_quantity(coordinate, get_unit(units, "c")["name"])
        return f"{'lower' if self.edge == 'left' else 'upper'} front position (c = {level})"
