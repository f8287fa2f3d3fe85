"""The time derivative of another observation, as in the paper's data sets A and B."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.observations.base import ObservationOperator, ObservationRequest
from fluxid_cli.model.units import Units
from fluxid_cli.pde.probes import Probes
from fluxid_cli.pde.scenario import Scenario


@dataclass(frozen=True)
class TimeDerivative(ObservationOperator):
    """The central difference of `operand`, between the `times` on either side of a datum's.

    It is not registered: a result stores it as its operand's code, with `is_rate` set.
    """

    operand: ObservationOperator
    times: tuple[float, ...]

    measures = "rate"

    @property
    def code(self) -> int:
        return self.operand.code

    @property
    def dimension(self) -> str:
        return self.operand.dimension

    @property
    def noise_group(self) -> str:
        return f"rates of {self.operand.noise_group}"

    def compute_scale(self, scenario: Scenario, speed: float) -> float:
        return self.operand.compute_scale(scenario, speed)

    def build_probes(self, request: ObservationRequest) -> tuple[Probes, ...]:
        earlier, later = self._shift_request(request)
        return self.operand.build_probes(earlier) + self.operand.build_probes(later)

    def compute_values(
        self, request: ObservationRequest, ensemble: Ensemble, *probed: Floats
    ) -> Floats:
        earlier, later = self._shift_request(request)
        half = len(probed) // 2
        before = self.operand.compute_values(earlier, ensemble, *probed[:half])
        after = self.operand.compute_values(later, ensemble, *probed[half:])
        return (after - before) / (later.t - earlier.t)

    def format_label(self, coordinate: float, units: Units | None = None) -> str:
        return f"rate of {self.operand.format_label(coordinate, units)}"

    def _shift_request(
        self, request: ObservationRequest
    ) -> tuple[ObservationRequest, ObservationRequest]:
        times = np.array(self.times)
        nearest = ((times[1:] + times[:-1]) / 2).searchsorted(request.t)
        return request._replace(t=times[nearest - 1]), request._replace(t=times[nearest + 1])
