"""The finite-volume solver of c_t + q(t) f(c)_x = (D(c) c_x)_x + s(x)."""

from dataclasses import dataclass

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.probes import ProbeType
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.base import MAX_SPEED_RATIO, Solver
from fluxid_cli.pde.solvers.kernel_inputs import KernelInputs, MemberInputs
from fluxid_cli.pde.solvers.kernels.viscous import STEP_GROWTH_RATE, solve_viscous
from fluxid_cli.pde.terms import Coefficient, ConservationLaw

MAX_CELL_STEPS = 1e10  # per member: some seconds
_CELL_STEP_NANOSECONDS = 1.0  # as roughly measured
_MAX_OVER_TYPICAL_SPEED = 2  # heuristic: the fastest wave, which sets the time step


@dataclass(frozen=True)
class ViscousSolver(Solver):
    """A monotone scheme, of first order where the grid does not resolve D.

    Attributes:
        use_limiter: Make it second order there too. It then still creates no new extremum.
        typical_speed: The wave speed that sets the cost estimate and `MAX_SPEED_RATIO`.
        implicit_steps: With 0, each member takes implicit steps if its D makes them cheaper. Their
            lengths then adapt, so predictions are not smooth in the flux. Otherwise every member
            takes this many equal implicit steps, or graded ones (see `has_graded_steps`).
    """

    name = "viscous"
    coefficients = frozenset(
        {
            Coefficient.FLUX,
            Coefficient.DIFFUSION,
            Coefficient.SOURCE,
            Coefficient.INTEGRAND,
            Coefficient.OUTFLOW_THRESHOLD,
        }
    )
    supports_rate = True
    boundary_types = Solver.boundary_types | {
        BoundaryType.DANCKWERTS,
        BoundaryType.PRESCRIBED_FLUX,
        BoundaryType.THRESHOLD_OUTFLOW,
    }
    probe_types = Solver.probe_types | {
        ProbeType.CUMULATIVE_FLUX,
        ProbeType.MEAN,
        ProbeType.TABLE_INTEGRAL,
        ProbeType.OUTLET_FACE,
    }
    cells: int
    use_limiter: bool = False
    typical_speed: float | None = None
    implicit_steps: int = 0

    def estimate_nanoseconds(self, inputs: KernelInputs) -> float:
        rate = PiecewiseConstant(inputs.rate.values, inputs.rate.breakpoints)
        rate_integral = rate.integrate_between(0, inputs.probe_times[-1:])[0]
        max_speed = _MAX_OVER_TYPICAL_SPEED * (self.typical_speed or 0)
        crossings = rate_integral * max_speed / inputs.length
        return _CELL_STEP_NANOSECONDS * self.cells**2 * max(crossings, 1)

    def solve_batch(
        self,
        inputs: KernelInputs,
        member_inputs: MemberInputs,
        nodes: Floats,
        law: ConservationLaw,
        sensor_widths: Floats,
        out: Floats,
    ) -> None:
        cell_centres = inputs.origin + (np.arange(self.cells) + 0.5) * inputs.length / self.cells
        coefficients = law.compute_coefficients(nodes, cell_centres)

        def copy_coefficient(key: Coefficient, *shape: int) -> Floats:
            return np.full((len(law), *shape), coefficients.get(key, 0.0), float)

        fluxes = copy_coefficient(Coefficient.FLUX, nodes.size)
        if self.typical_speed:
            max_increment = MAX_SPEED_RATIO * self.typical_speed * inputs.node_spacing
            fluxes[abs(np.diff(fluxes)).max(axis=1) > max_increment] = np.nan
        solve_viscous(
            inputs,
            member_inputs,
            fluxes,
            copy_coefficient(Coefficient.DIFFUSION, nodes.size),
            copy_coefficient(Coefficient.SOURCE, self.cells) / inputs.node_spacing,
            copy_coefficient(Coefficient.INTEGRAND, nodes.size),
            copy_coefficient(Coefficient.OUTFLOW_THRESHOLD),
            sensor_widths,
            self.use_limiter,
            self.implicit_steps,
            MAX_CELL_STEPS / self.cells,
            out,
        )


def has_graded_steps(scenario: Scenario) -> bool:
    """Return whether implicit steps grow after each change of rate.

    They do behind a threshold outlet, where c tends to a steady state. `implicit_steps` is then the
    initial number of steps per domain volume.
    """
    return scenario.right.type == BoundaryType.THRESHOLD_OUTFLOW


def count_graded_steps(scenario: Scenario, end_time: float, implicit_steps: int) -> float:
    """Return about how many graded steps a solve up to `end_time` takes."""
    rates, durations = scenario.rate.get_segments(scenario.start_time, end_time)
    volumes = np.maximum(rates / scenario.length, 1 / durations.sum()) * durations
    doublings = np.log2(1 + STEP_GROWTH_RATE * volumes)
    return float(np.sum(1 + implicit_steps / STEP_GROWTH_RATE * doublings))
