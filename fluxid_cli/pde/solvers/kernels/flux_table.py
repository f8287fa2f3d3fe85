"""Piecewise linear tables, in which `table[p]` is the value at u = p.

Segment p covers p <= u < p + 1, and the first and last segments extrapolate. A flux table holds
f / node_spacing, so the slope of a segment is its wave speed f'(c).
"""

from fluxid_cli.arrays import Floats
from fluxid_cli.jit import compile_inline


@compile_inline
def find_segment(table: Floats, u: float) -> int:
    """Return the index of the segment that contains `u`, or of the nearest segment."""
    return min(max(int(u), 0), table.size - 2)


@compile_inline
def interpolate_table(table: Floats, u: float) -> float:
    p = find_segment(table, u)
    return table[p] + (u - p) * (table[p + 1] - table[p])


@compile_inline
def compute_table_slope(table: Floats, u: float) -> float:
    p = find_segment(table, u)
    return table[p + 1] - table[p]


@compile_inline
def fill_flux_table(table: Floats, flux: Floats, node_spacing: float, u_min: float) -> None:
    """Set `table` to (f - f(u_min)) / node_spacing, where `flux` is f at the nodes."""
    offset = interpolate_table(flux, u_min)
    scale = 1 / node_spacing
    for p in range(flux.size):
        table[p] = (flux[p] - offset) * scale
