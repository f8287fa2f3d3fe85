"""The initial-boundary value problem that a solver is given, apart from the conservation law."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.pde.boundary_conditions import OPEN_BOUNDARY, BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant

UNIT_RATE = PiecewiseConstant(np.ones(1))


@dataclass(frozen=True)
class Scenario:
    """The domain and the conditions that, with a conservation law, determine c(x, t).

    Attributes:
        domain: x at the left and the right boundary.
        c_range: The physical limits of c, which it can reach at a wall.
        initial: c(x) at `start_time`.
        left: The condition at the left boundary. Its times are absolute, like those of `rate`.
        right: The condition at the right boundary.
        rate: q(t), the factor of the flux in c_t + q(t) f(c)_x.
    """

    domain: tuple[float, float]
    c_range: tuple[float, float]
    initial: PiecewiseConstant
    left: BoundaryCondition = OPEN_BOUNDARY
    right: BoundaryCondition = OPEN_BOUNDARY
    start_time: float = 0.0
    rate: PiecewiseConstant = UNIT_RATE

    @property
    def length(self) -> float:
        return self.domain[1] - self.domain[0]

    @property
    def c_span(self) -> float:
        return self.c_range[1] - self.c_range[0]

    @property
    def has_wall(self) -> bool:
        return BoundaryType.ZERO_FLUX in (self.left.type, self.right.type)

    @property
    def is_closed(self) -> bool:
        """Whether both boundaries are walls."""
        return self.left.type == self.right.type == BoundaryType.ZERO_FLUX


class InputOffsets(NamedTuple):
    """Per-member offsets to a scenario's values and its probes' positions. None means zero."""

    initial: Floats | None = None  # (members, values of the initial condition)
    left: Floats | None = None  # (members, values of the boundary's series)
    right: Floats | None = None
    probe_positions: Floats | None = None  # (members, probes)
