"""An observation type: the total mass in the domain, as a balance would weigh it."""

from dataclasses import dataclass

from fluxid_cli.model.observations import ObservationOperator
from fluxid_cli.pde.probes import ProbeType


@dataclass(frozen=True)
class TotalMass(ObservationOperator):
    measures = "mass"
    code = 100
    dimension = "amount"
    noise_group = "masses"

    def compute_scale(self, scenario, speed):
        return scenario.c_span * scenario.length

    def build_probes(self, request):
        return (request.build_probes(ProbeType.MEAN),)

    def compute_values(self, request, ensemble, *probed):
        return probed[0] * request.scenario.length
