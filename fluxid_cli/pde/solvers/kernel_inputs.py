"""A scenario and its probes, in the units and the layout that the kernels read.

Kernels measure x from the left boundary and t from the start time. They measure c in segments of
the flux table, as u = (c - first_node) / node_spacing, so that floor(u) is the segment's index.
"""

from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.jit import compile_inline
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import InputOffsets, Scenario

_IS_FRONT_PROBE = np.array([probe_type.is_front for probe_type in ProbeType])


class KernelSeries(NamedTuple):
    """A piecewise constant function of time: `values[i]` holds until `breakpoints[i]`."""

    boundary_type: int  # a `BoundaryType`; unused for the rate
    values: Floats
    breakpoints: Floats


class KernelInputs(NamedTuple):
    """The inputs that all members of an ensemble have in common."""

    length: float  # of the domain
    origin: float  # x at the left boundary
    first_node: float  # c at u = 0
    node_spacing: float  # c per unit of u
    u_min: float  # u at the limits of `c_range`, up to which c can accumulate at a wall
    u_max: float
    initial_values: Floats  # u at t = 0, piecewise constant in x
    initial_breakpoints: Floats
    left: KernelSeries  # u, or flux / node_spacing for PRESCRIBED_FLUX
    right: KernelSeries
    rate: KernelSeries  # q(t)
    probe_times: Floats  # the probes are sorted by time, then by coordinate
    probe_coordinates: Floats  # u for a front probe, x for the others
    probe_types: Integers
    output_columns: Integers  # each sorted probe's column in the output


class MemberInputs(NamedTuple):
    """Per-member replacements for arrays of `KernelInputs`, each of shape (members, size).

    An array with no columns means that all members use the common values.
    """

    initial_values: Floats
    left_values: Floats
    right_values: Floats
    probe_coordinates: Floats


_NO_REPLACEMENT = np.empty((0, 0))
_NO_MEMBER_INPUTS = MemberInputs(*[_NO_REPLACEMENT] * len(MemberInputs._fields))


def build_kernel_inputs(nodes: Floats, scenario: Scenario, probes: Probes) -> KernelInputs:
    """Convert `scenario` and `probes` to kernel units, for tables on evenly spaced `nodes` of c."""
    first_node = float(nodes[0])
    node_spacing = float(nodes[-1] - nodes[0]) / (nodes.size - 1)
    origin = float(scenario.domain[0])
    start_time = scenario.start_time

    def convert_boundary(boundary: BoundaryCondition) -> KernelSeries:
        offset = 0 if boundary.type == BoundaryType.PRESCRIBED_FLUX else first_node
        values = (boundary.series.values - offset) / node_spacing
        return KernelSeries(int(boundary.type), values, boundary.series.breakpoints - start_time)

    order = np.lexsort((probes.coordinate, probes.t))
    times, coordinates, probe_types = probes.take(order)
    return KernelInputs(
        length=float(scenario.length),
        origin=origin,
        first_node=first_node,
        node_spacing=node_spacing,
        u_min=(scenario.c_range[0] - first_node) / node_spacing,
        u_max=(scenario.c_range[1] - first_node) / node_spacing,
        initial_values=(scenario.initial.values - first_node) / node_spacing,
        initial_breakpoints=scenario.initial.breakpoints - origin,
        left=convert_boundary(scenario.left),
        right=convert_boundary(scenario.right),
        rate=KernelSeries(0, scenario.rate.values, scenario.rate.breakpoints - start_time),
        probe_times=times - start_time,
        probe_coordinates=np.where(
            _IS_FRONT_PROBE[probe_types],
            (coordinates - first_node) / node_spacing,
            coordinates - origin,
        ),
        probe_types=probe_types.astype(np.int8, copy=False),
        output_columns=order,
    )


def build_member_inputs(
    inputs: KernelInputs, offsets: InputOffsets, rows: slice
) -> tuple[KernelInputs, MemberInputs]:
    """Add `offsets` to `inputs` for the members in `rows`.

    Values are clipped to the range of c, and probe positions to the domain. Only VALUE probes move.

    Returns:
        Inputs that the calling thread may overwrite with `load_member_inputs`, and the members'
        replacement arrays.
    """
    if all(offset is None for offset in offsets):
        return inputs, _NO_MEMBER_INPUTS

    def offset_values(values: Floats, offset: Floats | None) -> Floats:
        if offset is None:
            return _NO_REPLACEMENT
        shifted = values + offset[rows] / inputs.node_spacing
        return np.ascontiguousarray(shifted.clip(inputs.u_min, inputs.u_max))

    def offset_probes(offset: Floats | None) -> Floats:
        if offset is None:
            return _NO_REPLACEMENT
        positions = offset[rows].take(inputs.output_columns, axis=1)
        positions += inputs.probe_coordinates
        positions.clip(0, inputs.length, out=positions)
        is_value_probe = inputs.probe_types == ProbeType.VALUE.value
        if is_value_probe.all():
            return positions
        return np.where(is_value_probe, positions, inputs.probe_coordinates)

    writable_inputs = inputs._replace(
        initial_values=inputs.initial_values.copy(),
        left=inputs.left._replace(values=inputs.left.values.copy()),
        right=inputs.right._replace(values=inputs.right.values.copy()),
        probe_coordinates=inputs.probe_coordinates.copy(),
    )
    return writable_inputs, MemberInputs(
        initial_values=offset_values(inputs.initial_values, offsets.initial),
        left_values=offset_values(inputs.left.values, offsets.left),
        right_values=offset_values(inputs.right.values, offsets.right),
        probe_coordinates=offset_probes(offsets.probe_positions),
    )


@compile_inline
def load_member_inputs(inputs: KernelInputs, member_inputs: MemberInputs, member: int) -> None:
    """Overwrite the arrays of `inputs` with the replacements in row `member`, if there are any."""
    _copy_row(member_inputs.initial_values, member, inputs.initial_values)
    _copy_row(member_inputs.left_values, member, inputs.left.values)
    _copy_row(member_inputs.right_values, member, inputs.right.values)
    _copy_row(member_inputs.probe_coordinates, member, inputs.probe_coordinates)


@compile_inline
def _copy_row(matrix: Floats, row: int, out: Floats) -> None:
    for i in range(matrix.shape[1]):
        out[i] = matrix[row, i]


@compile_inline
def find_series_index(series: KernelSeries, start_index: int, t: float) -> int:
    """Return the index of the value that holds at time `t`, searching on from `start_index`."""
    index = start_index
    while index < series.breakpoints.size and series.breakpoints[index] <= t:
        index += 1
    return index


@compile_inline
def decode_front_probe(probe_type: int) -> tuple[bool, float]:
    """Return whether a front probe searches from the left, and the sign of c - level to find."""
    from_left = probe_type in (ProbeType.LEFTMOST_ABOVE, ProbeType.LEFTMOST_BELOW)
    is_above = probe_type in (ProbeType.LEFTMOST_ABOVE, ProbeType.RIGHTMOST_ABOVE)
    return from_left, 1.0 if is_above else -1.0
