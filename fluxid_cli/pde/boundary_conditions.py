"""Boundary conditions: their mathematics, and the kernel functions that implement them.

For c_t + q(t) f(c)_x = (D(c) c_x)_x + s(x), the total flux along x is

    J = q f(c) - D(c) c_x,

with f shifted so that it is zero at the lower limit of `c_range`. Below, g(t) is the boundary's
piecewise constant `series`, and the quoted word is the key or value in a config.

OUTFLOW ("open")
    c_x = 0, so J = q f(c). Waves leave the domain and none enter.
ZERO_FLUX ("wall")
    J = 0. Without diffusion, c at the wall jumps to the nearest zero of f, in the direction in
    which it accumulates or depletes, and a wave carries that state into the domain.
DIRICHLET ("values", a number, or measurements)
    c = g(t) just outside the domain. Without diffusion this holds only in the weak sense: of the
    Riemann problem between g and the interior state, only the waves that move inwards enter. So g
    has no effect while all waves leave.
DANCKWERTS ("feed")
    J = q f(g(t)), where g is c in the injected fluid. With diffusion, c at the boundary differs
    from g.
PRESCRIBED_FLUX ("flow")
    J = g(t), positive along x at both boundaries.
THRESHOLD_OUTFLOW (right boundary only)
    J = 0 while c at the boundary is below the member's threshold c*, and c = c* once it is
    reached, with J limited to 0 <= J <= q f(last node). It models capillary hold-up at an outlet.

The implementations are in `fluxid_cli.pde.solvers.kernels`:

Rusanov scheme (OUTFLOW, ZERO_FLUX and DIRICHLET)
    Before a step, `rusanov._get_ghost_value` sets the ghost cell to g for DIRICHLET, and to the
    boundary cell otherwise. After it, `rusanov._correct_boundary_cell` copies the neighbouring
    cell into the boundary cell for OUTFLOW, and cancels the flux through the face for ZERO_FLUX.
Front tracking (the same three types)
    `front_tracking._compute_exterior_state` chooses the state outside the domain: the interior
    state for OUTFLOW, `riemann.find_wall_state` for ZERO_FLUX, and g for DIRICHLET.
    `front_tracking._insert_fan` solves that Riemann problem and keeps the fronts that enter.
Viscous scheme (all types)
    `viscous_scheme.compute_boundary_transfer` returns J dt / dx on the boundary face, for explicit
    and implicit steps. For DIRICHLET it is the numerical flux between the boundary cell and g, half
    a cell away. For THRESHOLD_OUTFLOW it is the same with c* for g, clipped to the limits on J.
    `viscous_scheme._get_limiter_ghost_value` gives the flux limiter its exterior value.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fluxid_cli.arrays import Floats
from fluxid_cli.pde.piecewise import PiecewiseConstant


class BoundaryType(IntEnum):
    """The types that the module's docstring defines. Results store the numbers, so keep them."""

    OUTFLOW = 0
    ZERO_FLUX = 1
    DIRICHLET = 2
    DANCKWERTS = 3
    PRESCRIBED_FLUX = 4
    THRESHOLD_OUTFLOW = 5

    @property
    def label(self) -> str:
        """The name in configs and messages."""
        return _BOUNDARY_LABELS[self]


_BOUNDARY_LABELS = {
    BoundaryType.OUTFLOW: "open",
    BoundaryType.ZERO_FLUX: "wall",
    BoundaryType.DIRICHLET: "series",
    BoundaryType.DANCKWERTS: "feed",
    BoundaryType.PRESCRIBED_FLUX: "flow",
    BoundaryType.THRESHOLD_OUTFLOW: "outlet",
}

# The types that have a series, by the config key that holds its values.
SERIES_BOUNDARY_TYPES = {
    "values": BoundaryType.DIRICHLET,
    "feed": BoundaryType.DANCKWERTS,
    "flow": BoundaryType.PRESCRIBED_FLUX,
}


class BoundaryCondition(NamedTuple):
    """The condition at one boundary.

    `series` is g(t). It has one value if g is constant, and none if the type does not use g.
    """

    type: BoundaryType = BoundaryType.OUTFLOW
    series: PiecewiseConstant = PiecewiseConstant(np.empty(0))

    @classmethod
    def from_series(
        cls, boundary_type: BoundaryType, values: ArrayLike, times: ArrayLike = (0.0,)
    ) -> "BoundaryCondition":
        """Build a condition with `values[i]` from `times[i]` on, and `values[0]` before that."""
        breakpoints = np.array(times, float)[1:]
        return cls(boundary_type, PiecewiseConstant(np.array(values, float, ndmin=1), breakpoints))

    @property
    def c_values(self) -> Floats:
        """The values of c in `series`. It is empty for PRESCRIBED_FLUX, whose values are fluxes."""
        return np.empty(0) if self.type == BoundaryType.PRESCRIBED_FLUX else self.series.values


OPEN_BOUNDARY = BoundaryCondition(BoundaryType.OUTFLOW)
WALL_BOUNDARY = BoundaryCondition(BoundaryType.ZERO_FLUX)
THRESHOLD_BOUNDARY = BoundaryCondition(BoundaryType.THRESHOLD_OUTFLOW)
