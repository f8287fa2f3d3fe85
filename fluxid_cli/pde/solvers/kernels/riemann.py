"""Riemann problems for a piecewise linear flux table.

The entropy solution is a fan of fronts, one for each edge of an envelope of the flux between the
two states: the lower convex envelope if left < right, and the upper concave one otherwise.
"""

import math

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.jit import compile_inline, compile_kernel
from fluxid_cli.pde.solvers.kernels.flux_table import find_segment, interpolate_table

# In segments; a margin for rounding.
_NODE_TOLERANCE = 1e-8


@compile_inline
def snap_to_node(u: float) -> float:
    """Return the nearest node if `u` equals it up to rounding, and `u` otherwise."""
    node = math.floor(u + 0.5)
    return float(node) if abs(u - node) < _NODE_TOLERANCE else u


@compile_inline
def compute_envelope(
    table: Floats, left: float, right: float, tolerance: float, states: Floats, fluxes: Floats
) -> int:
    """Compute the vertices of the entropy envelope from state `left` to state `right`.

    Both envelopes are the path through the nodes along which the speed increases, so one monotone
    chain algorithm finds either.

    Args:
        tolerance: Edges whose speeds differ by less than this are merged.
        states: Output, u at the vertices. Its size is at least `table.size + 2`.
        fluxes: Output, the flux at the vertices. It has the same size.

    Returns:
        The number of vertices.
    """
    states[0] = left
    fluxes[0] = interpolate_table(table, left)
    if left == right:
        return 1
    min_node = max(math.floor(min(left, right)) + 1, 0)
    max_node = min(math.ceil(max(left, right)) - 1, table.size - 1)
    inner_count = max(max_node - min_node + 1, 0)
    node, step = (min_node, 1) if left < right else (max_node, -1)

    # Most collisions produce a single shock, which this loop confirms without a branch.
    right_flux = interpolate_table(table, right)
    chord_slope = (right_flux - fluxes[0]) / (right - left)
    intercept = fluxes[0] - chord_slope * left
    inner_fluxes = table[min_node : min_node + inner_count]
    crosses_chord = False
    for i in range(inner_count):
        deviation = inner_fluxes[i] - intercept - chord_slope * (min_node + i)
        crosses_chord |= step * deviation < -tolerance
    if not crosses_chord:
        states[1] = right
        fluxes[1] = right_flux
        return 2

    vertex_count = 1
    for i in range(inner_count + 1):
        u, flux = (float(node), table[node]) if i < inner_count else (right, right_flux)
        node += step
        while vertex_count > 1:
            last = vertex_count - 1
            last_du, last_df = states[last] - states[last - 1], fluxes[last] - fluxes[last - 1]
            next_du, next_df = u - states[last], flux - fluxes[last]
            if next_df * last_du - last_df * next_du > tolerance * last_du * next_du:
                break
            vertex_count -= 1
        states[vertex_count] = u
        fluxes[vertex_count] = flux
        vertex_count += 1
    return vertex_count


@compile_inline
def compute_front_motion(
    table: Floats, states: Floats, fluxes: Floats, vertex: int
) -> tuple[float, float]:
    """Return the speed and the widening rate of the front from `vertex` to `vertex + 1`.

    The speed is the Rankine-Hugoniot speed. A front within one segment approximates part of a
    rarefaction: with a smooth flux through the nodes, that part would widen at the rate
    f'' × jump. A shock does not widen.
    """
    left, right = states[vertex], states[vertex + 1]
    p = find_segment(table, min(left, right))
    if max(left, right) > p + 1:
        return (fluxes[vertex + 1] - fluxes[vertex]) / (right - left), 0.0
    lower, upper = max(p - 1, 0), min(p + 1, table.size - 2)
    slope_change = (table[upper + 1] - table[upper]) - (table[lower + 1] - table[lower])
    return table[p + 1] - table[p], max(0.5 * slope_change * (right - left), 0.0)


@compile_inline
def find_wall_state(
    table: Floats, u: float, outward: int, u_min: float, u_max: float, tolerance: float
) -> float:
    """Return the state at a ZERO_FLUX boundary: the nearest zero of the flux from `u` on.

    The search goes up to `u_max` if the flux at `u` points into the wall, and down to `u_min`
    otherwise. `outward` is -1 at the left boundary and 1 at the right one.
    """
    flux = interpolate_table(table, u)
    if abs(flux) <= tolerance:
        return u
    step, limit = (1, u_max) if outward * flux > 0 else (-1, u_min)
    while step * (limit - u) > 0:
        next_u = min(math.floor(u) + 1.0, limit) if step > 0 else max(math.ceil(u) - 1.0, limit)
        next_flux = interpolate_table(table, next_u)
        if next_flux * flux <= 0:
            return snap_to_node(u + (next_u - u) * flux / (flux - next_flux))
        u, flux = next_u, next_flux
    return snap_to_node(u)


@compile_kernel
def _compute_exact_envelope(
    table: Floats, left: float, right: float, states: Floats, fluxes: Floats
) -> int:
    return compute_envelope(table, left, right, 0.0, states, fluxes)


def find_envelope_nodes(flux: Floats, rising: bool) -> Integers:
    """Return the indices of the nodes on an envelope of the whole table `flux`.

    If `rising`, it is the lower convex envelope from the first node to the last. Otherwise it is
    the upper concave envelope from the last node to the first.
    """
    states, fluxes = np.empty((2, flux.size + 2))
    last_node = flux.size - 1.0
    left, right = (0.0, last_node) if rising else (last_node, 0.0)
    vertex_count = _compute_exact_envelope(flux, left, right, states, fluxes)
    return states[:vertex_count].astype(int)
