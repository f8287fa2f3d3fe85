"""Estimation of an initial or boundary condition, and of its uncertainty, from noisy readings."""

from collections.abc import Callable

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.data.preprocessing.cubic_interpolation import interpolate_cubic
from fluxid_cli.data.preprocessing.denoising import build_denoising_filter
from fluxid_cli.model.perturbations import InputUncertainty, Jump
from fluxid_cli.pde.piecewise import PiecewiseConstant

# The piecewise-constant curve
_MAX_SEGMENTS = 400  # after subdivision: finer than a solver's grid
_MIN_SEGMENT_STEP = 0.5  # noise standard deviations: no step needs to be smaller; heuristic
_TINY = 1e-300  # prevents division by zero

# Its error modes
_MAX_MODES = 40  # one for each reading of a typical record
_MIN_MODE_AMPLITUDE = 0.1  # noise standard deviations; a smaller mode is dropped; heuristic
_MIN_RELATIVE_EIGENVALUE = 1e-12  # smaller ones are rounding errors
_BRIDGE_MODE_COUNT = 6  # between two readings: they locate a jump to a tenth of the interval
_JUMP_ERROR_FACTOR = np.sqrt(2) / np.pi  # amplitude of a Brownian bridge's first mode
_CURVATURE_ERROR_FACTOR = 0.08  # a cubic's error on a wave, per unit of second difference
# In readings: about half of the shortest wave that they resolve well.
_IMPUTATION_CORRELATION_LENGTH = 6

# A step gets position and width parameters if its excess over the adjacent steps passes both
# thresholds. The effect of a smaller step is nearly linear.
_MIN_JUMP_TO_NOISE = 6  # noise standard deviations; heuristic
_MIN_JUMP_TO_RANGE = 0.15  # fraction of the range of c; heuristic
_MAX_JUMPS = 3  # heuristic


def estimate_input_curve(
    coordinates: Floats,
    values: Floats,
    noise_std: float,
    c_range: tuple[float, float],
    imputation_std: Floats | float = 0.0,
) -> tuple[PiecewiseConstant, InputUncertainty]:
    """Denoise and interpolate a measured profile or series, and quantify its error.

    Noise is removed first. It would start waves that no other reading shows, and the fit would
    distort the flux to absorb them.

    Args:
        coordinates: Positions or times, (readings,). Readings at one coordinate are averaged.
        values: Readings of c, (readings,).
        noise_std: Standard deviation of the measurement noise, in the unit of c.
        c_range: Bounds to which the curve is clipped.
        imputation_std: Standard deviation of each imputed value, and 0 for a measured one.

    Returns:
        The curve and its uncertainty. That consists of the sharpest jumps, and of the leading
        Karhunen-Loève modes of the remaining noise, the imputation and the interpolation.
    """
    nodes, node_index = np.unique(coordinates, return_inverse=True)
    counts = np.bincount(node_index)
    values = np.bincount(node_index, values) / counts
    node_std = np.bincount(node_index, np.broadcast_to(imputation_std, node_index.shape)) / counts
    denoise = build_denoising_filter(values, noise_std)
    values = denoise(values)

    node_segments, fractional_index = _subdivide_intervals(values, noise_std)
    x = np.interp(fractional_index, np.arange(nodes.size), nodes)
    curve = PiecewiseConstant.from_samples(x, interpolate_cubic(nodes, values, x).clip(*c_range))

    step_excess = _compute_step_excess(values)
    jump_intervals = _select_jump_intervals(step_excess, node_segments, noise_std, c_range)
    jumps = tuple(
        Jump(node_segments[i], curve.values[node_segments[i] : node_segments[i + 1] + 1])
        for i in jump_intervals
    )
    step_excess[jump_intervals] = 0

    # Each row of an error factor is the effect of one independent standard normal variable.
    node_factors = [
        *_build_noise_factor(denoise, nodes.size, noise_std),
        *_build_imputation_factor(node_std),
    ]
    factors = [
        np.array([np.interp(x, nodes, row) for row in node_factors]),
        *_build_interpolation_factors(values, step_excess, fractional_index),
    ]
    modes = _compute_leading_modes(np.vstack(factors))
    is_significant = abs(modes).max(axis=1) > _MIN_MODE_AMPLITUDE * noise_std
    return curve, InputUncertainty(modes[is_significant], noise_std, jumps)


def _subdivide_intervals(values: Floats, noise_std: float) -> tuple[Integers, Floats]:
    """Divide each interval between nodes into segments, in proportion to its change of value.

    Returns:
        The segment index of each node, (nodes,), and the fractional node index of each segment,
        (segments,).
    """
    max_per_interval = max(_MAX_SEGMENTS // max(values.size - 1, 1), 1)
    segment_counts = np.ceil(abs(np.diff(values)) / max(_MIN_SEGMENT_STEP * noise_std, _TINY))
    node_segments = np.append(0, segment_counts.clip(1, max_per_interval).cumsum()).astype(int)
    segments = np.arange(node_segments[-1] + 1)
    return node_segments, np.interp(segments, node_segments, np.arange(values.size))


def _compute_step_excess(values: Floats) -> Floats:
    """Return by how much each step exceeds both adjacent steps: the part that may be a jump."""
    steps = abs(np.diff(values, prepend=values[0], append=values[-1]))
    return np.maximum(steps[1:-1] - np.maximum(steps[:-2], steps[2:]), 0)


def _select_jump_intervals(
    step_excess: Floats, node_segments: Integers, noise_std: float, c_range: tuple[float, float]
) -> list[int]:
    """Return the indices of the subdivided intervals with the largest jumps, largest first."""
    min_excess = max(_MIN_JUMP_TO_NOISE * noise_std, _MIN_JUMP_TO_RANGE * np.ptp(c_range))
    is_jump = (step_excess > min_excess) & (np.diff(node_segments) > 1)
    return [index for index in np.argsort(-step_excess) if is_jump[index]][:_MAX_JUMPS]


def _build_noise_factor(
    denoise: Callable[[Floats], Floats], node_count: int, noise_std: float
) -> Floats:
    """Return the error factor (knots, nodes) of the noise that passes the filter.

    The noise is expanded in hat functions, each scaled as the mean of the readings that it covers.
    """
    knots = np.linspace(0, node_count - 1, min(node_count, 2 * _MAX_MODES))
    hat_functions = np.array(
        [np.interp(range(node_count), knots, basis_vector) for basis_vector in np.eye(knots.size)]
    )
    return denoise(hat_functions) * noise_std * np.sqrt(knots.size / node_count)


def _build_imputation_factor(imputation_std: Floats) -> Floats:
    """Return the error factor (imputed nodes, nodes) of exponentially correlated imputations."""
    imputed = np.flatnonzero(imputation_std)
    correlation = np.exp(-abs(imputed[:, None] - imputed) / _IMPUTATION_CORRELATION_LENGTH)
    factor = np.zeros((imputed.size, imputation_std.size))
    factor[:, imputed] = np.linalg.cholesky(correlation).T * imputation_std[imputed]
    return factor


def _build_interpolation_factors(
    values: Floats, step_excess: Floats, fractional_index: Floats
) -> list[Floats]:
    """Return a Brownian bridge's sine modes (modes, segments) for each least certain interval."""
    if fractional_index.size == values.size:
        return []
    second_differences = abs(np.diff(np.diff(values), prepend=0, append=0))
    curvature = np.minimum(second_differences[:-1], second_differences[1:])
    amplitudes = np.hypot(_JUMP_ERROR_FACTOR * step_excess, _CURVATURE_ERROR_FACTOR * curvature)
    harmonics = np.arange(1, _BRIDGE_MODE_COUNT + 1)[:, None]
    return [
        amplitudes[i] * np.sin(np.pi * harmonics * (fractional_index - i).clip(0, 1)) / harmonics
        for i in np.argsort(-amplitudes)[:_MAX_MODES]
    ]


def _compute_leading_modes(factor: Floats) -> Floats:
    """Return the principal components (modes, segments) of the covariance factor^T factor."""
    eigenvalues, eigenvectors = np.linalg.eigh(factor @ factor.T)
    is_nonzero = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    modes = eigenvectors[:, is_nonzero][:, ::-1][:, :_MAX_MODES].T @ factor
    # An eigenvector's sign depends on the LAPACK build, so fix it against an arbitrary vector.
    signs = np.sign(modes @ np.cos(np.arange(modes.shape[1])))
    return modes * signs[:, None]
