"""Linear interpolation in a separate table for each ensemble member."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.jit import compile_kernel


def interpolate_tables(nodes: Floats, tables: Floats, c: Floats) -> Floats:
    """Evaluate each row of `tables` at the same row of `c`. The outer segments extrapolate.

    Args:
        nodes: Evenly spaced values of c, shape (nodes,).
        tables: The values at the nodes, shape (members, nodes).
        c: Shape (members, points), which is also the shape of the result.
    """
    out = np.empty(c.shape)
    node_spacing = nodes[1] - nodes[0]
    _interpolate_rows(
        nodes[0], node_spacing, np.ascontiguousarray(tables), np.ascontiguousarray(c), out
    )
    return out


@compile_kernel
def _interpolate_rows(
    first_node: float, node_spacing: float, tables: Floats, c: Floats, out: Floats
) -> None:
    last_segment = tables.shape[1] - 2.0
    inverse_spacing = 1 / node_spacing
    for k in range(len(c)):
        for i in range(c.shape[1]):
            u = (c[k, i] - first_node) * inverse_spacing
            p = int(min(u, last_segment)) if u > 0 else 0
            out[k, i] = tables[k, p] + (u - p) * (tables[k, p + 1] - tables[k, p])
