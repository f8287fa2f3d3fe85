"""The hindered settling flux, with a Gaussian process prior on the log of the velocity.

A sludge's velocity falls a hundredfold over its range of c. A process on f itself would have the
same absolute uncertainty at the slow end as at the fast end, and could let the velocity rise there.
"""

from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.gaussian_processes import GaussianProcess
from fluxid_cli.inference.prior import BlockValues, TransformedNormal
from fluxid_cli.model.flux.base import DomainConstraints, FluxModel
from fluxid_cli.model.flux.gaussian_process import draw_smooth_start_points

# The normal prior of a, the log of the velocity at mid-range over the typical speed. Heuristic.
_LOG_VELOCITY_MEAN = -1.0
_LOG_VELOCITY_STD = 1.5
# The normal prior of b, the fall of the log velocity across the range of c. Heuristic.
_HINDRANCE_MEAN = 4.0
_HINDRANCE_STD = 3.0
# Heuristic: start points have a third of the usual amplitude of g, which is exponentiated here.
_START_AMPLITUDE_DIVISOR = 3
_MAX_LOG_VELOCITY = 20  # prevents overflow


class HinderedSettlingFlux(FluxModel):
    """f(c) = ± speed (c - c_min) exp(a - b (u - ½) + g(u) - mean g).

    Here u = (c - c_min) / (c_max - c_min), g is the process, and `constraints` gives the sign.
    """

    # An additive change on the scale of the fast end would exceed f at the slow end.
    has_shape_constraints = True

    def __init__(
        self,
        process: GaussianProcess,
        c_range: tuple[float, float],
        speed: float,
        constraints: DomainConstraints,
        is_closed: bool = False,
    ) -> None:
        super().__init__(process.nodes, c_range, speed, constraints, is_closed)
        self._process = process
        self._centred_nodes = process.nodes - 0.5
        # Zero at the nodes that determine f(c_min), so that it is exactly zero.
        self._c_above_min = np.maximum(self.nodes - c_range[0], 0)
        self._c_above_min[self._grid_weights[:, 0] != 0] = 0
        trend = (
            TransformedNormal("velocity", lambda z: _LOG_VELOCITY_MEAN + _LOG_VELOCITY_STD * z),
            TransformedNormal("hindrance", lambda z: _HINDRANCE_MEAN + _HINDRANCE_STD * z),
        )
        self.block = replace(process.block, hyperparameters=trend + process.block.hyperparameters)

    def evaluate_at_nodes(self, block_values: BlockValues) -> Floats:
        intercept = block_values.hyperparameters["velocity"][:, None]
        hindrance = block_values.hyperparameters["hindrance"][:, None]
        deviation = self._process.evaluate_at_nodes(block_values)
        log_velocity = deviation - deviation.mean(axis=1, keepdims=True)
        log_velocity += intercept - hindrance * self._centred_nodes
        velocity_factor = np.exp(log_velocity.clip(max=_MAX_LOG_VELOCITY))
        fluxes = self.constraints.sign * self.speed * self._c_above_min * velocity_factor
        return self._close_upper_end(fluxes)

    def draw_start_points(self, rng: np.random.Generator, count: int) -> Floats:
        theta = draw_smooth_start_points(self.block, rng, count) / _START_AMPLITUDE_DIVISOR
        theta[:, :2] = rng.standard_normal((count, 2))  # the latents of a and b
        return theta
