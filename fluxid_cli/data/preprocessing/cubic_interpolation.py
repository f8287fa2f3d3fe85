"""Piecewise-cubic interpolation that follows smooth waves and does not overshoot jumps."""

import numpy as np

from fluxid_cli.arrays import Floats, Mask

# Not scipy.interpolate, whose import would add 230 ms of CPU time to a fit, besides scipy.linalg.

_STENCIL_SIZE = 5  # nodes, which determine a quartic
# Fourth difference over the largest second difference. A wave of 6 or more nodes gives less than
# this, and a jump more.
_MAX_SMOOTH_DIFFERENCE_RATIO = 0.9
_MAX_SPACING_RATIO = 1.3  # to a stencil's mean spacing, above which a quartic oscillates; heuristic
_WEIGHT_FLOOR = 1e-9  # relative to the steepest secant; resolves 0 / 0 to the plain mean
_TINY = 1e-300  # prevents 0 / 0 for constant values


def interpolate_cubic(nodes: Floats, values: Floats, x: Floats) -> Floats:
    """Interpolate with a cubic Hermite spline, or linearly if there are fewer than three nodes.

    The slope at a node is that of a local quartic where the data are smooth, because Akima's
    slopes would sharpen every crest, and Akima's elsewhere.

    Args:
        nodes: Strictly increasing coordinates, (nodes,).
        values: The values at `nodes`.
        x: Coordinates to evaluate, within the range of `nodes`.
    """
    if nodes.size < 3:
        return np.interp(x, nodes, values)
    slopes = compute_akima_slopes(nodes, values)
    if nodes.size >= _STENCIL_SIZE:
        quartic_slopes, is_smooth = _compute_quartic_slopes(nodes, values)
        slopes = np.where(is_smooth, quartic_slopes, slopes)
    return evaluate_hermite_spline(nodes, values, slopes, x)


def compute_akima_slopes(nodes: Floats, values: Floats) -> Floats:
    """Compute the slope at each of three or more nodes by the rule of Akima (1970).

    It is the mean of the two adjacent secants, each weighted by the change of secant on the
    opposite side. The secants are extended beyond the ends by odd reflection, so the first and
    last slopes differ from those of Akima's linear extrapolation.
    """
    secants = np.pad(np.diff(values) / np.diff(nodes), 2, "reflect", reflect_type="odd")
    weights = abs(np.diff(secants)) + _WEIGHT_FLOOR * abs(secants).max() + _TINY
    left_weights = weights[2:]
    right_weights = weights[:-2]
    weighted_sum = left_weights * secants[1:-2] + right_weights * secants[2:-1]
    return weighted_sum / (left_weights + right_weights)


def evaluate_hermite_spline(nodes: Floats, values: Floats, slopes: Floats, x: Floats) -> Floats:
    """Evaluate at `x` the piecewise cubic that has `values` and `slopes` at `nodes`."""
    index = nodes[1:-1].searchsorted(x)
    width = np.diff(nodes)[index]
    secant = np.diff(values)[index] / width
    s = (x - nodes[index]) / width
    cubic_term = (1 - s) * (slopes[index] - secant) - s * (slopes[index + 1] - secant)
    return values[index] + width * s * (secant + (1 - s) * cubic_term)


def _compute_quartic_slopes(nodes: Floats, values: Floats) -> tuple[Floats, Mask]:
    """Return the slope of the quartic through each node's stencil, and where it is reliable."""
    stencil_starts = (np.arange(nodes.size) - _STENCIL_SIZE // 2).clip(
        0, nodes.size - _STENCIL_SIZE
    )
    stencils = stencil_starts[:, None] + np.arange(_STENCIL_SIZE)
    mean_spacing = np.ptp(nodes[stencils], axis=1) / (_STENCIL_SIZE - 1)
    local_coordinates = (nodes[stencils] - nodes[:, None]) / mean_spacing[:, None]
    vandermonde = local_coordinates[..., None] ** np.arange(_STENCIL_SIZE)
    coefficients = np.linalg.solve(vandermonde, values[stencils][..., None])[..., 0]

    fourth_difference = 24 * abs(coefficients[:, 4])
    second_difference = abs(np.diff(values[stencils], 2)).max(axis=1)
    is_smooth = fourth_difference < _MAX_SMOOTH_DIFFERENCE_RATIO * second_difference
    is_evenly_spaced = np.diff(nodes[stencils]).max(axis=1) < _MAX_SPACING_RATIO * mean_spacing
    return coefficients[:, 1] / mean_spacing, is_smooth & is_evenly_spaced
