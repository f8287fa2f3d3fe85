"""Constraints on the flux that hold exactly in every draw, with any sampler.

They are part of the map from parameters to fluxes, so no draw is rejected for violating them.
"""

from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import InputError
from fluxid_cli.inference.gaussian_processes import GaussianProcess
from fluxid_cli.inference.prior import BlockValues, Prior

# Width of the softplus that makes a cone weight positive, relative to the typical slope or
# curvature. Heuristic.
SOFTPLUS_WIDTH = 0.05
# Keeps a weight positive where the softplus underflows, so that the projection can scale it.
MIN_CONE_WEIGHT = 1e-6
# In scaled flux units. Close to rounding error, so that a fixed value is reported as exact.
FIXED_VALUE_TOLERANCE = 1e-9
# Relative singular value below which fixed values count as linearly dependent. Heuristic.
_RANK_TOLERANCE = 1e-9
# Largest error with which the conditioned prior may reproduce a unit fixed value. Heuristic.
_CONDITIONING_TOLERANCE = 1e-6
# Newton iterations after which a member's fixed values count as infeasible. Heuristic.
MAX_NEWTON_ITERATIONS = 100
# The largest increase of a log weight in one Newton step. Heuristic.
MAX_LOG_WEIGHT_STEP = 2
# The largest decrease, which keeps a weight from underflowing in one step. Heuristic.
MIN_LOG_WEIGHT_STEP = -30


class FluxConstraints(NamedTuple):
    """What is known about the flux f(c) before the fit."""

    fixed_values: tuple[tuple[float, float], ...] = ()  # pairs (c, f)
    slope_sign: int = 0  # 1 if increasing, -1 if decreasing, 0 if unconstrained
    curvature_sign: int = 0  # 1 if convex, -1 if concave, 0 if unconstrained


class _ShapeCone(NamedTuple):
    """The fluxes of a given shape, as the positive combinations of `generators`."""

    generators: Floats  # (weights, nodes)
    weight_matrix: Floats  # (nodes, weights): maps any flux to its signed weights


def build_interpolation_matrix(nodes: Floats, c: Floats) -> Floats:
    """Return the matrix (nodes, len(c)) that linearly interpolates values at `nodes` to `c`."""
    return np.array([np.interp(c, nodes, unit_vector) for unit_vector in np.eye(nodes.size)])


class ConstrainedProcess:
    """The map from a Gaussian process's parameters to fluxes that satisfy `constraints`.

    1. f(0) is subtracted, because a constant in the flux does not affect the solution.
    2. A linear correction (Gaussian conditioning) imposes the fixed values.
    3. Under a shape constraint, the flux is expanded in the generators of the admissible cone and
       its weights are made positive. `project_weights` then restores the fixed values.

    Raises:
        InputError: If no flux of this process satisfies the constraints.
    """

    def __init__(self, process: GaussianProcess, constraints: FluxConstraints) -> None:
        nodes = process.nodes
        prior = Prior(process.block)
        fixed_c, self._fixed_flux = np.array(constraints.fixed_values).reshape(-1, 2).T
        self._fixed_interpolation = build_interpolation_matrix(nodes, fixed_c)
        offset_removal = np.eye(nodes.size) - build_interpolation_matrix(nodes, np.zeros(1))
        self._process = process._replace(basis=process.basis @ offset_removal)

        # The conditioning uses the covariance at one typical value of the hyperparameters.
        hyperparameters = prior.transform_hyperparameters(np.ones((1, len(prior.labels))))
        scales = np.reshape(process.block.compute_scales(hyperparameters), (-1, 1))
        scaled_basis = self._process.basis * scales
        basis_at_fixed_c = scaled_basis @ self._fixed_interpolation
        self._gain = np.linalg.pinv(basis_at_fixed_c, rcond=_RANK_TOLERANCE) @ scaled_basis
        response = self._gain @ self._fixed_interpolation
        if not np.allclose(response, np.eye(fixed_c.size), atol=_CONDITIONING_TOLERANCE):
            raise InputError("prior.fixed: more values than this prior can pass through")

        self._cone = _build_shape_cone(nodes, constraints)
        if self._cone is not None:
            self._cone = self._cone._replace(generators=self._cone.generators @ offset_removal)
        central_values = BlockValues(hyperparameters, np.zeros((1, prior.mode_count)))
        if not np.isfinite(self(central_values)).all():
            raise InputError(
                "prior.fixed: no flux of the stated shape passes through these values "
                "(a wall fixes f = 0 at both ends of the range)"
            )

    @property
    def has_shape_constraints(self) -> bool:
        return self._cone is not None

    def preserve_fixed_values(self, perturbations: Floats) -> Floats:
        """Project flux `perturbations` (count, nodes) so that they vanish at every fixed c."""
        return perturbations - perturbations @ self._fixed_interpolation @ self._gain

    def __call__(self, block_values: BlockValues) -> Floats:
        """Return the fluxes (members, nodes); NaN where the constraints cannot be satisfied."""
        fluxes = self._process.evaluate_at_nodes(block_values)
        if self._fixed_flux.size:
            fluxes += (self._fixed_flux - fluxes @ self._fixed_interpolation) @ self._gain
        if self._cone is None:
            return fluxes
        generators, weight_matrix = self._cone
        softplus = SOFTPLUS_WIDTH * np.logaddexp(0, fluxes @ weight_matrix / SOFTPLUS_WIDTH)
        weights: Floats = softplus + MIN_CONE_WEIGHT
        if self._fixed_flux.size:
            constraint_matrix = generators @ self._fixed_interpolation
            weights = project_weights(weights, constraint_matrix, self._fixed_flux)
        return weights @ generators


def _build_shape_cone(nodes: Floats, constraints: FluxConstraints) -> _ShapeCone | None:
    """Return the cone of admissible fluxes on evenly spaced `nodes`; None if all are admissible."""
    slope_sign = constraints.slope_sign
    curvature_sign = constraints.curvature_sign
    if not slope_sign and not curvature_sign:
        return None
    spacing = nodes[1] - nodes[0]
    slope_matrix = np.diff(np.eye(nodes.size), axis=1) / spacing
    if not curvature_sign:
        # One ramp per interval, whose weight is the magnitude of the slope there.
        ramps = np.clip(nodes - nodes[:-1, None], 0, spacing)
        return _ShapeCone(slope_sign * ramps, slope_sign * slope_matrix)

    # One hinge per interior node, whose weight is the magnitude of the curvature there. The hinges
    # rise away from the end with the smallest slope, so they also keep the sign of the slope.
    if slope_sign * curvature_sign < 0:
        flattest_interval = -1
        direction = -1
    else:
        flattest_interval = 0
        direction = 1
    hinges = curvature_sign * spacing * np.maximum(direction * (nodes - nodes[1:-1, None]), 0)
    hinge_weights = curvature_sign * np.diff(slope_matrix, axis=1) / spacing
    # A straight line of each admissible sign supplies the slope at that end.
    line_signs = np.array([slope_sign] if slope_sign else [1, -1])
    lines = np.outer(line_signs, nodes)
    line_weights = np.outer(slope_matrix[:, flattest_interval], line_signs)
    return _ShapeCone(np.vstack([hinges, lines]), np.hstack([hinge_weights, line_weights]))


def project_weights(weights: Floats, constraint_matrix: Floats, targets: Floats) -> Floats:
    """Return the positive weights nearest to `weights`, in relative entropy, that meet `targets`.

    With A = `constraint_matrix`, the solution of w A = targets has the form weights * exp(A λ).
    Newton's method with limited steps finds the multipliers λ.

    Args:
        weights: Positive, shape (members, weights). Overwritten with the result.
        constraint_matrix: Shape (weights, constraints).
        targets: Shape (constraints,).

    Returns:
        `weights`, with NaN for each member that does not converge.
    """
    constraint_count = targets.size
    outer_products = constraint_matrix[:, :, None] * constraint_matrix[:, None, :]
    outer_products = outer_products.reshape(len(constraint_matrix), -1)
    ridge = 1e-14 * np.eye(constraint_count)  # keeps the Hessians invertible
    for _ in range(MAX_NEWTON_ITERATIONS):
        residuals = targets - weights @ constraint_matrix
        unconverged = np.flatnonzero(abs(residuals).max(axis=1) > FIXED_VALUE_TOLERANCE)
        if not unconverged.size:
            return weights
        hessians = weights[unconverged] @ outer_products
        hessians = hessians.reshape(-1, constraint_count, constraint_count)
        hessians += ridge * (1 + hessians.max(axis=(1, 2), keepdims=True))
        multipliers = np.linalg.solve(hessians, residuals[unconverged, :, None])[..., 0]
        log_step = multipliers @ constraint_matrix.T
        log_step /= np.maximum(1, log_step.max(axis=1, keepdims=True) / MAX_LOG_WEIGHT_STEP)
        weights[unconverged] *= np.exp(np.maximum(log_step, MIN_LOG_WEIGHT_STEP))
    weights[unconverged] = np.nan
    return weights
