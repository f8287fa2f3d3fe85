"""The interface of a prior of the flux f(c). All values are in model units."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.flux_constraints import build_interpolation_matrix
from fluxid_cli.inference.prior import BlockValues, NamedValues, ParameterBlock, Prior
from fluxid_cli.model.surrogate_coordinates import FluxDiffusionCoordinates, SurrogateCoordinates
from fluxid_cli.pde.flux_laws import LawParameter
from fluxid_cli.pde.terms import ConservationLaw, Flux

# Values of c at which fluxes are reported and scored. This is part of the result format.
GRID_POINT_COUNT = 201
# Fraction of the nodes, from which a monotone velocity is enforced outwards. Heuristic: data are
# usually near it, so an end of the range without data does not constrain the rest.
_VELOCITY_PIVOT = 0.4
# Height of a bump in the identifiability test, in spans of f per interval of c. Heuristic.
_BUMP_HEIGHT = 1.2
# Relative to max |f|. A smaller f at the low end of the range is rounding error.
_ROUNDING_TOLERANCE = 1e-12


class DomainConstraints(NamedTuple):
    """Physical constraints that hold for every flux of an application."""

    sign: int = 0  # 1 for f >= 0, -1 for f <= 0, and 0 for no constraint
    velocity_nonincreasing: bool = False  # |f| / (c - c_min) never increases with c


UNCONSTRAINED = DomainConstraints()


class FluxModel(ABC):
    """A block of the prior, and the map from its values to tables of f at `nodes`.

    Attributes:
        block: The parameters of f.
        nodes: The values of c at which f is tabulated. They may extend beyond `c_range`.
        grid: The values of c at which f is reported, evenly spaced across `c_range`.
        has_shape_constraints: Whether an arbitrary change to a table could violate the model.
        is_nonparametric: Whether f is flexible enough to compensate for errors in the inputs.
        has_local_optima: Whether shocks give the optimiser's objective several minima.
        max_solve_cost: The limit on cell updates per solve. Heuristic: a fit needs tens of
            thousands of solves.
    """

    block: ParameterBlock
    has_shape_constraints = False
    is_nonparametric = True
    has_local_optima = True
    max_solve_cost = 1.2e5

    def __init__(
        self,
        relative_nodes: Floats,
        c_range: tuple[float, float],
        speed: float,
        constraints: DomainConstraints,
        is_closed: bool,
    ) -> None:
        """Set up the nodes and the reporting grid.

        Args:
            relative_nodes: Evenly spaced, with 0 at c_min and 1 at c_max.
            c_range: (c_min, c_max).
            speed: The typical wave speed |f'|, which scales the prior.
            constraints: What `apply_constraints` enforces.
            is_closed: Whether f(c_max) = 0.
        """
        self.nodes = c_range[0] + (c_range[1] - c_range[0]) * relative_nodes
        self.c_range = c_range
        self.speed = speed
        self.constraints = constraints
        self.is_closed = is_closed
        self.grid = np.linspace(*c_range, GRID_POINT_COUNT)
        self._grid_weights = build_interpolation_matrix(self.nodes, self.grid)  # (nodes, grid)

    # From parameters to tables.

    @abstractmethod
    def evaluate_at_nodes(self, block_values: BlockValues) -> Floats:
        """Return f (members, nodes), before `apply_constraints`."""

    def build_law(self, block_values: BlockValues) -> ConservationLaw:
        """Return the law with the terms that this block determines: by default, only the flux."""
        return ConservationLaw.from_tables(self.evaluate_at_nodes(block_values))

    def apply_constraints(self, fluxes: Floats) -> Floats:
        """Return `fluxes` (members, nodes), clipped to satisfy the domain constraints."""
        sign = self.constraints.sign
        if sign:
            fluxes = np.where(sign * fluxes < 0, 0.0, fluxes)
        if self.constraints.velocity_nonincreasing:
            fluxes = self._enforce_nonincreasing_velocity(fluxes)
        return fluxes

    def compute_fluxes(self, theta: Floats) -> Floats:
        """Return constrained fluxes (members, nodes), for the θ of `Prior(self.block)`."""
        block_values = Prior(self.block).split_blocks(theta)[self.block.name]
        return self.apply_constraints(self.evaluate_at_nodes(block_values))

    def draw_fluxes(self, rng: np.random.Generator, count: int) -> Floats:
        """Return draws of f from the prior, shape (count, nodes)."""
        return self.compute_fluxes(Prior(self.block).draw_samples(rng, count))

    # For the optimiser, the sampler and the identifiability test.

    @abstractmethod
    def draw_start_points(self, rng: np.random.Generator, count: int) -> Floats:
        """Return the block's θ (count, parameters) of simple fluxes, as the optimiser's starts."""

    def build_surrogate_coordinates(
        self, centre: ConservationLaw, length: float
    ) -> SurrogateCoordinates:
        """Return coordinates around the one member of `centre`, for a domain of this `length`."""
        return FluxDiffusionCoordinates(centre, self.nodes, self.speed * length)

    def preserve_fixed_values(self, changes: Floats) -> Floats:
        """Return `changes` of f (count, nodes), adjusted to be zero wherever f is fixed."""
        return self._close_upper_end(changes)

    def perturb_law(self, law: ConservationLaw, bumps: Floats) -> ConservationLaw:
        """Return the laws that test where f is identifiable.

        Args:
            law: Has one member.
            bumps: Local shapes of height 1, evenly spaced across the range of c, (bumps, nodes).

        Returns:
            The unchanged member, followed by groups of `len(bumps)` perturbed members. Here the
            first group adds each bump to f, and the second subtracts it.
        """
        flux_span = np.ptp(self.interpolate_to_grid(law.flux))
        changes = _BUMP_HEIGHT / (len(bumps) - 1) * flux_span * bumps
        fluxes = np.vstack([law.flux, law.flux + changes, law.flux - changes])
        return law.take(np.zeros(len(fluxes), int)).set_term(Flux(fluxes))

    # For the result.

    def get_parameters(self) -> dict[str, LawParameter]:
        """Return the priors, in model units, of the parameters that a result reports."""
        return {}

    def compute_parameter_values(self, block_values: BlockValues) -> NamedValues:
        """Return the values (members,) of the parameters that have a physical meaning."""
        return {}

    def average_over_range(self, tables: Floats) -> Floats:
        """Return the mean over the range of c of `tables` (members, nodes), shape (members,)."""
        return tables @ self._grid_weights.mean(axis=1)

    def interpolate_to_grid(self, tables: Floats) -> Floats:
        """Interpolate `tables` (..., nodes) to `grid`, and remove any rounding error at c_min."""
        values = tables @ self._grid_weights
        at_c_min = values[..., :1]
        tolerance = _ROUNDING_TOLERANCE * abs(values).max(axis=-1, keepdims=True)
        return values - np.where(abs(at_c_min) <= tolerance, at_c_min, 0.0)

    def evaluate_on_grid(self, fluxes: Floats, parameters: NamedValues) -> Floats:
        """Return f as it is reported, (members, grid), from members' tables and parameters."""
        return self.interpolate_to_grid(fluxes)

    def correct_c(self, c: Floats, parameters: NamedValues) -> Floats:
        """Convert c (members,) from the axis of each member's table to the reported axis."""
        return c

    def _enforce_nonincreasing_velocity(self, fluxes: Floats) -> Floats:
        """Take the running minimum of |f| / (c - c_min) above the pivot, and the maximum below."""
        c_above_min = self.nodes - self.c_range[0]
        # The nodes that determine f(c_min) stay unchanged.
        start = np.flatnonzero(self._grid_weights[:, 0])[-1] + 1
        speeds = abs(fluxes[:, start:]) / c_above_min[start:]
        pivot = int(_VELOCITY_PIVOT * self.nodes.size)
        np.minimum.accumulate(speeds[:, pivot:], axis=1, out=speeds[:, pivot:])
        np.maximum.accumulate(speeds[:, pivot::-1], axis=1, out=speeds[:, pivot::-1])
        sign = self.constraints.sign or 1
        return np.hstack([fluxes[:, :start], sign * speeds * c_above_min[start:]])

    def _close_upper_end(self, fluxes: Floats) -> Floats:
        """If `is_closed`, subtract a ramp over the last segments, so that f(c_max) = 0."""
        if not self.is_closed:
            return fluxes
        ramp = np.maximum(self.nodes - self.c_range[1] + self.nodes[1] - self.nodes[0], 0)
        weights_at_c_max = self._grid_weights[:, -1:]
        return fluxes - fluxes @ weights_at_c_max * ramp / (ramp @ weights_at_c_max)
