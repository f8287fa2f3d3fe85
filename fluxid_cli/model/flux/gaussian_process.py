"""The flux as a Gaussian process, which `law=free` selects."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.flux_constraints import ConstrainedProcess, FluxConstraints
from fluxid_cli.inference.gaussian_processes import GaussianProcess
from fluxid_cli.inference.prior import BlockValues, ParameterBlock, Prior
from fluxid_cli.model.flux.base import UNCONSTRAINED, DomainConstraints, FluxModel

_NO_FLUX_CONSTRAINTS = FluxConstraints()
# A start point excites only this many leading modes, so that its flux is smooth. Heuristic.
_START_MODE_COUNT = 8
# Heuristic: the wave speeds of start points range from a third to three times the typical speed.
_MAX_START_LOG_AMPLITUDE = np.log(3)


class GaussianProcessFlux(FluxModel):
    """f(c) = speed Δc g((c - c_min) / Δc), for a dimensionless process g and Δc = c_max - c_min."""

    def __init__(
        self,
        process: GaussianProcess,
        c_range: tuple[float, float],
        speed: float,
        flux_constraints: FluxConstraints = _NO_FLUX_CONSTRAINTS,
        constraints: DomainConstraints = UNCONSTRAINED,
    ) -> None:
        """Scale `process` to model units.

        Args:
            process: The prior of g.
            c_range: (c_min, c_max).
            speed: The typical wave speed |f'|.
            flux_constraints: The shape and the values (c, f) that the user states, in model units.
            constraints: Those of the application.
        """
        c_min, c_max = c_range
        is_closed = (c_max, 0) in flux_constraints.fixed_values
        super().__init__(process.nodes, c_range, speed, constraints, is_closed)
        c_span = c_max - c_min
        self.block = process.block
        self._flux_scale = speed * c_span
        scaled_values = tuple(
            ((c - c_min) / c_span, f / self._flux_scale) for c, f in flux_constraints.fixed_values
        )
        self._process = ConstrainedProcess(
            process, flux_constraints._replace(fixed_values=scaled_values)
        )
        self.has_shape_constraints = self._process.has_shape_constraints

    def evaluate_at_nodes(self, block_values: BlockValues) -> Floats:
        return self._flux_scale * self._process(block_values)

    def draw_start_points(self, rng: np.random.Generator, count: int) -> Floats:
        return draw_smooth_start_points(self.block, rng, count)

    def preserve_fixed_values(self, changes: Floats) -> Floats:
        return self._process.preserve_fixed_values(changes)


def draw_smooth_start_points(block: ParameterBlock, rng: np.random.Generator, count: int) -> Floats:
    """Return θ (count, parameters): the block's initial point, with random leading modes."""
    prior = Prior(block)
    theta = np.tile(prior.get_initial_point(), (count, 1))
    leading_modes = prior.get_modes(theta)[:, :_START_MODE_COUNT]
    log_amplitudes = rng.uniform(-_MAX_START_LOG_AMPLITUDE, _MAX_START_LOG_AMPLITUDE, (count, 1))
    leading_modes[:] = np.exp(log_amplitudes) * rng.standard_normal(leading_modes.shape)
    return theta
