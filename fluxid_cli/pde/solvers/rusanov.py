"""The paper's finite-volume solver of c_t + f(c)_x = 0 (Rusanov 1961)."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.solvers.base import MAX_SPEED_RATIO, Solver
from fluxid_cli.pde.solvers.kernel_inputs import KernelInputs, MemberInputs
from fluxid_cli.pde.solvers.kernels.rusanov import COURANT_NUMBER, solve_rusanov
from fluxid_cli.pde.terms import Coefficient, ConservationLaw

# Single-precision rounding loses mass, and so moves shocks, as the square of the cell count.
MAX_UNCOMPENSATED_CELLS = 1200
MAX_CELL_STEPS = 5e10  # per member: some seconds
_CELL_STEP_NANOSECONDS = 0.2  # as roughly measured, where every cell changes


@dataclass(frozen=True)
class RusanovSolver(Solver):
    """`typical_speed` is the wave speed that sets the cost estimate and the limit on steps."""

    name = "rusanov"
    cells: int
    typical_speed: float | None = None

    def estimate_nanoseconds(self, inputs: KernelInputs) -> float:
        # Members depart from the typical speed, by enough to cross a further tenth of the domain.
        steps = self._count_steps(inputs, self.typical_speed or 0) + self.cells / 10
        return _CELL_STEP_NANOSECONDS * self.cells * steps

    def solve_batch(
        self,
        inputs: KernelInputs,
        member_inputs: MemberInputs,
        nodes: Floats,
        law: ConservationLaw,
        sensor_widths: Floats,
        out: Floats,
    ) -> None:
        max_steps = MAX_CELL_STEPS / self.cells
        if self.typical_speed:
            max_steps = min(
                max_steps, self._count_steps(inputs, MAX_SPEED_RATIO * self.typical_speed)
            )
        # Against a wall, rounding would build up in the total mass.
        has_wall = BoundaryType.ZERO_FLUX in (inputs.left.boundary_type, inputs.right.boundary_type)
        compensate = self.cells > MAX_UNCOMPENSATED_CELLS or has_wall
        fluxes = np.ascontiguousarray(law.compute_coefficients(nodes)[Coefficient.FLUX], float)
        solve_rusanov(
            inputs, member_inputs, self.cells, compensate, fluxes, sensor_widths, max_steps, out
        )

    def _count_steps(self, inputs: KernelInputs, speed: float) -> float:
        return float(inputs.probe_times[-1] * speed * self.cells / (COURANT_NUMBER * inputs.length))
