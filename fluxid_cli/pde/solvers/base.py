"""The solver interface: a solver declares what it supports, and solves a batch of members."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import InputError
from fluxid_cli.parallel import run_in_parallel
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import UNIT_RATE, InputOffsets, Scenario
from fluxid_cli.pde.solvers.kernel_inputs import (
    KernelInputs,
    MemberInputs,
    build_kernel_inputs,
    build_member_inputs,
)
from fluxid_cli.pde.terms import Coefficient, ConservationLaw, Term

PROBE_NANOSECONDS = 15.0  # to read one probe, as roughly measured
# On a grid, a member whose waves exceed the typical speed by this factor counts as failed. It
# bounds the cost of a draw from the prior's tails.
MAX_SPEED_RATIO = 100


class Solver(ABC):
    """Each set below is explicit, so that a new type is refused until a kernel implements it."""

    name: ClassVar[str]
    coefficients: ClassVar = frozenset({Coefficient.FLUX})
    supports_rate: ClassVar = False  # whether q(t) may differ from 1
    boundary_types: ClassVar = frozenset(
        {BoundaryType.OUTFLOW, BoundaryType.ZERO_FLUX, BoundaryType.DIRICHLET}
    )
    probe_types: ClassVar = frozenset(
        {
            ProbeType.VALUE,
            ProbeType.LEFTMOST_ABOVE,
            ProbeType.LEFTMOST_BELOW,
            ProbeType.RIGHTMOST_ABOVE,
            ProbeType.RIGHTMOST_BELOW,
        }
    )

    @property
    def is_inviscid(self) -> bool:
        return Coefficient.DIFFUSION not in self.coefficients

    def supports_term(self, term_type: type[Term]) -> bool:
        return term_type.coefficients <= self.coefficients

    def supports_problem(self, nodes: Floats, law: ConservationLaw, scenario: Scenario) -> bool:
        # Without diffusion, c at a wall goes to an end of its range, where f must be zero.
        if self.is_inviscid and scenario.has_wall and not law.is_closed(nodes, scenario.c_range):
            return False
        supports_boundaries = {scenario.left.type, scenario.right.type} <= self.boundary_types
        return supports_boundaries and all(self.supports_term(type(term)) for term in law.terms)

    def prepare_scenario(
        self, nodes: Floats, scenario: Scenario, probes: Probes
    ) -> "PreparedSolver":
        """Prepare for laws whose tables are given at `nodes`, evenly spaced values of c.

        Raises:
            InputError: For a boundary, a probe or a rate that this solver does not support.
        """
        for boundary in (scenario.left, scenario.right):
            self.require_support(
                boundary.type in self.boundary_types, f"{boundary.type.label} boundary"
            )
        if probes.type.any():
            for probe_type in map(ProbeType, np.bincount(probes.type).nonzero()[0].tolist()):
                self.require_support(
                    probe_type in self.probe_types, f"{probe_type.name.lower()} probe"
                )
        self.require_support(self.supports_rate or scenario.rate is UNIT_RATE, "rate schedule")
        return PreparedSolver(self, nodes, build_kernel_inputs(nodes, scenario, probes))

    def require_support(self, is_supported: bool, feature: str) -> None:
        if not is_supported:
            raise InputError(f"solver: {self.name} supports no {feature}; try solver=viscous")

    @abstractmethod
    def estimate_nanoseconds(self, inputs: KernelInputs) -> float:
        """Return the rough cost of one member, by which work is split and huge jobs refused."""

    @abstractmethod
    def solve_batch(
        self,
        inputs: KernelInputs,
        member_inputs: MemberInputs,
        nodes: Floats,
        law: ConservationLaw,
        sensor_widths: Floats,
        out: Floats,
    ) -> None:
        """Solve the members of `law` on the calling thread, into `out` (members, probes)."""


class PreparedSolver:
    """A scenario and its probes, prepared once and then solved for many ensembles."""

    def __init__(self, solver: Solver, nodes: Floats, inputs: KernelInputs) -> None:
        self._solver, self._nodes, self._inputs = solver, nodes, inputs
        self._probe_count = inputs.probe_times.size
        solve_nanoseconds = solver.estimate_nanoseconds(inputs) if self._probe_count else 0.0
        self.nanoseconds = PROBE_NANOSECONDS * self._probe_count + solve_nanoseconds

    def __call__(
        self,
        law: ConservationLaw,
        sensor_width: Floats | float = 0.0,
        offsets: InputOffsets | None = None,
    ) -> Floats:
        """Return what the probes read, (members, probes), using every processor core.

        Sensors average over `sensor_width`. A member that fails or exceeds its work limit gets NaN.
        """
        solver = self._solver
        for term in law.terms:
            solver.require_support(solver.supports_term(type(term)), f"{term.name} term")
        sensor_widths = np.full(len(law), sensor_width, float)
        out = np.empty((len(law), self._probe_count))

        def solve_rows(rows: slice) -> None:
            inputs, member_inputs = build_member_inputs(
                self._inputs, offsets or InputOffsets(), rows
            )
            solver.solve_batch(
                inputs, member_inputs, self._nodes, law.take(rows), sensor_widths[rows], out[rows]
            )

        if out.size:
            run_in_parallel(solve_rows, len(law), self.nanoseconds)
        return out
