"""Front tracking (Dafermos 1972): the exact entropy solution for a piecewise linear flux."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.solvers.kernel_inputs import KernelInputs, MemberInputs
from fluxid_cli.pde.solvers.kernels.front_tracking import track_fronts
from fluxid_cli.pde.terms import Coefficient, ConservationLaw

MAX_COLLISIONS = 20_000_000  # per member: about a second
# As roughly measured: the fixed cost of a member, and that of each jump in its inputs.
_SETUP_NANOSECONDS = 500.0
_JUMP_NANOSECONDS = 100.0


@dataclass(frozen=True)
class FrontTrackingSolver(Solver):
    """With `smooth_fans`, probes read a rarefaction as a ramp rather than as a staircase."""

    name = "exact"
    smooth_fans: bool = False
    max_collisions: int = MAX_COLLISIONS

    def estimate_nanoseconds(self, inputs: KernelInputs) -> float:
        jumps = inputs.initial_breakpoints, inputs.left.breakpoints, inputs.right.breakpoints
        return _SETUP_NANOSECONDS + _JUMP_NANOSECONDS * sum(map(len, jumps))

    def solve_batch(
        self,
        inputs: KernelInputs,
        member_inputs: MemberInputs,
        nodes: Floats,
        law: ConservationLaw,
        sensor_widths: Floats,
        out: Floats,
    ) -> None:
        fluxes = np.ascontiguousarray(law.compute_coefficients(nodes)[Coefficient.FLUX], float)
        track_fronts(
            inputs, member_inputs, fluxes, sensor_widths, self.smooth_fans, self.max_collisions, out
        )
