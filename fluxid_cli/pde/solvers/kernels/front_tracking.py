"""Front tracking (Dafermos 1972) for c_t + f(c)_x = 0.

It gives the exact entropy solution for a piecewise linear flux and piecewise constant data. Every
jump is resolved into fronts that move at constant speed. When two fronts collide, a front reaches
a boundary or a boundary value changes, a new Riemann problem is solved at that point.
"""

import math
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.jit import compile_inline, compile_kernel
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.probes import ProbeType
from fluxid_cli.pde.solvers.kernel_inputs import (
    KernelInputs,
    KernelSeries,
    MemberInputs,
    load_member_inputs,
)
from fluxid_cli.pde.solvers.kernels.flux_table import fill_flux_table
from fluxid_cli.pde.solvers.kernels.front_list import (
    FRONT_DTYPE,
    LEFT_BOUNDARY,
    RIGHT_BOUNDARY,
    compute_front_position,
    compute_mean_state,
    find_first_front,
    find_front_crossing,
    get_next_front,
    get_previous_front,
)
from fluxid_cli.pde.solvers.kernels.riemann import (
    compute_envelope,
    compute_front_motion,
    find_wall_state,
    snap_to_node,
)

# The status of one member's solve.
_SUCCEEDED, _OUT_OF_CAPACITY, _FAILED = 0, 1, 2
# The location of a Riemann problem. At a boundary, the value is the outward normal.
_LEFT_SIDE, _INTERIOR, _RIGHT_SIDE = -1, 0, 1

# In fronts; heuristic. The tournament tree needs the capacity to be a power of two.
_INITIAL_CAPACITY = 128
_CAPACITY_GROWTH_FACTOR = 4
# Relative to the mean magnitude of the flux table; a margin for rounding.
_SPEED_TOLERANCE = 1e-12


class _Workspace(NamedTuple):
    fronts: np.ndarray
    # A tournament tree. Leaf `capacity + i` is the time at which front i hits the next front, and
    # every other node is the minimum of its children, so element 1 is the earliest collision.
    collision_times: Floats
    free_stack: Integers  # the number of unused fronts, followed by their indices
    flux_table: Floats
    envelope_states: Floats  # the vertices of the current Riemann problem's envelope
    envelope_fluxes: Floats


class _Settings(NamedTuple):
    final_time: float
    tolerance: float  # speeds that differ by less than this count as equal
    smooth_fans: bool


@compile_kernel
def track_fronts(
    inputs: KernelInputs,
    member_inputs: MemberInputs,
    fluxes: Floats,
    sensor_widths: Floats,
    smooth_fans: bool,
    max_collisions: int,
    out: Floats,
) -> None:
    """Solve a batch of members by front tracking and evaluate their probes.

    Args:
        fluxes: f at the nodes, shape (members, nodes).
        sensor_widths: The length over which a VALUE probe averages, shape (members,).
        smooth_fans: Whether probes see the fronts of a rarefaction as ramps instead of jumps.
        max_collisions: The limit for one member.
        out: Output, shape (members, probes). A member's row is NaN if its flux is not finite or
            it exceeds `max_collisions`.
    """
    member_count, node_count = fluxes.shape
    capacity = _INITIAL_CAPACITY
    member = 0
    while member < member_count:
        workspace = _Workspace(
            fronts=np.empty(capacity, FRONT_DTYPE),
            collision_times=np.empty(2 * capacity),
            free_stack=np.empty(capacity, np.int64),
            flux_table=np.empty(node_count),
            envelope_states=np.empty(node_count + 2),
            envelope_fluxes=np.empty(node_count + 2),
        )
        while member < member_count:
            load_member_inputs(inputs, member_inputs, member)
            fill_flux_table(workspace.flux_table, fluxes[member], inputs.node_spacing, inputs.u_min)
            status = _track_member(
                inputs, workspace, sensor_widths[member], smooth_fans, max_collisions, out[member]
            )
            if status == _OUT_OF_CAPACITY:  # solve this member again in a larger workspace
                capacity *= _CAPACITY_GROWTH_FACTOR
                break
            if status == _FAILED:
                out[member] = np.nan
            member += 1


@compile_inline
def _track_member(
    inputs: KernelInputs,
    workspace: _Workspace,
    sensor_width: float,
    smooth_fans: bool,
    max_collisions: int,
    out: Floats,
) -> int:
    """Process one member's events in order of time, and return the status."""
    fronts, table = workspace.fronts, workspace.flux_table
    table_norm = 0.0
    for flux in table:
        table_norm += abs(flux)
    if not math.isfinite(table_norm):
        return _FAILED
    tolerance = _SPEED_TOLERANCE * table_norm / table.size
    settings = _Settings(inputs.probe_times[-1], tolerance, smooth_fans)
    _reset_workspace(workspace, snap_to_node(inputs.initial_values[0]), inputs.length)

    # Indices into the boundary series: -1 until that boundary has been solved at t = 0.
    left_index = right_index = -1
    left_change_time = right_change_time = 0.0
    initial_jump = probe = collision_count = 0
    while probe < inputs.probe_times.size:
        if workspace.free_stack[0] < workspace.envelope_states.size:
            return _OUT_OF_CAPACITY

        # Each event sets up a Riemann problem at (x, t), between two neighbouring fronts.
        t = min(workspace.collision_times[1], left_change_time, right_change_time)
        if initial_jump < inputs.initial_breakpoints.size:
            t = 0.0
            x, side = inputs.initial_breakpoints[initial_jump], _INTERIOR
            right_state = snap_to_node(inputs.initial_values[initial_jump + 1])
            left_front, right_front = get_previous_front(fronts, RIGHT_BOUNDARY), RIGHT_BOUNDARY
            initial_jump += 1
        elif t >= inputs.probe_times[probe]:
            probe = _evaluate_probes(inputs, fronts, probe, sensor_width, out)
            continue
        elif t == left_change_time:
            left_index += 1
            left_change_time = _get_change_time(inputs.left, left_index)
            x, side = 0.0, _LEFT_SIDE
            right_state = fronts[LEFT_BOUNDARY]["state"]
            left_front, right_front = LEFT_BOUNDARY, get_next_front(fronts, LEFT_BOUNDARY)
        elif t == right_change_time:
            right_index += 1
            right_change_time = _get_change_time(inputs.right, right_index)
            x, side = inputs.length, _RIGHT_SIDE
            right_state = 0.0  # replaced by the exterior state below
            left_front, right_front = get_previous_front(fronts, RIGHT_BOUNDARY), RIGHT_BOUNDARY
        else:
            collision_count += 1
            if collision_count > max_collisions:
                return _FAILED
            left_front, right_front, x, side, right_state = _remove_colliding_fronts(workspace, t)

        left_state = fronts[left_front]["state"]
        if side < _INTERIOR:
            left_state = _compute_exterior_state(
                inputs, inputs.left, left_index, table, right_state, side, tolerance
            )
        elif side > _INTERIOR:
            right_state = _compute_exterior_state(
                inputs, inputs.right, right_index, table, left_state, side, tolerance
            )
        _insert_fan(
            workspace, settings, left_front, right_front, left_state, right_state, x, t, side
        )
    return _SUCCEEDED


@compile_inline
def _reset_workspace(workspace: _Workspace, state: float, length: float) -> None:
    """Leave only the two boundaries in the list, with the constant `state` between them."""
    for i in range(workspace.collision_times.size):
        workspace.collision_times[i] = math.inf
    capacity = workspace.free_stack.size
    workspace.free_stack[0] = capacity - 2
    for i in range(1, capacity - 1):
        workspace.free_stack[i] = capacity - i
    for boundary in (LEFT_BOUNDARY, RIGHT_BOUNDARY):
        front = workspace.fronts[boundary]
        front["intercept"] = length if boundary == RIGHT_BOUNDARY else 0.0
        front["speed"] = 0.0
        front["state"] = state
        front["previous"], front["next"] = LEFT_BOUNDARY, RIGHT_BOUNDARY


@compile_inline
def _get_change_time(boundary: KernelSeries, index: int) -> float:
    """Return the time at which `boundary.values[index]` ends."""
    return max(boundary.breakpoints[index], 0.0) if index < boundary.breakpoints.size else math.inf


@compile_inline
def _compute_exterior_state(
    inputs: KernelInputs,
    boundary: KernelSeries,
    series_index: int,
    table: Floats,
    interior_state: float,
    side: int,
    tolerance: float,
) -> float:
    """Apply a boundary condition: return u just outside the domain, for the Riemann problem."""
    if boundary.boundary_type == BoundaryType.DIRICHLET:
        return snap_to_node(boundary.values[max(series_index, 0)])
    if boundary.boundary_type == BoundaryType.ZERO_FLUX:
        return find_wall_state(table, interior_state, side, inputs.u_min, inputs.u_max, tolerance)
    return interior_state  # OUTFLOW: no jump, so no front enters


@compile_inline
def _remove_colliding_fronts(workspace: _Workspace, t: float) -> tuple[int, int, float, int, float]:
    """Release the two fronts that collide at time `t`, except for a boundary.

    Returns:
        The remaining fronts on the left and on the right, the position of the collision, its side
        and the state on its right.
    """
    fronts = workspace.fronts
    node = 1
    while node < fronts.size:
        node = 2 * node + int(workspace.collision_times[2 * node] != t)  # descend with no branch
    first = node - fronts.size
    second = get_next_front(fronts, first)
    right_state = fronts[second]["state"]
    if first == LEFT_BOUNDARY:
        _release_front(workspace, second)
        return first, get_next_front(fronts, second), 0.0, _LEFT_SIDE, right_state
    _release_front(workspace, first)
    left_front = get_previous_front(fronts, first)
    if second == RIGHT_BOUNDARY:
        return left_front, second, fronts[RIGHT_BOUNDARY]["intercept"], _RIGHT_SIDE, right_state
    _release_front(workspace, second)
    x = compute_front_position(fronts, first, t)
    return left_front, get_next_front(fronts, second), x, _INTERIOR, right_state


@compile_inline
def _insert_fan(
    workspace: _Workspace,
    settings: _Settings,
    left_front: int,
    right_front: int,
    left_state: float,
    right_state: float,
    x: float,
    t: float,
    side: int,
) -> None:
    """Solve the Riemann problem at (x, t), and link its fronts between the two given fronts.

    At a boundary, only the fronts that move into the domain are kept.
    """
    fronts, table = workspace.fronts, workspace.flux_table
    states, fluxes = workspace.envelope_states, workspace.envelope_fluxes
    vertex_count = compute_envelope(
        table, left_state, right_state, settings.tolerance, states, fluxes
    )
    fronts[left_front]["state"] = left_state
    last = left_front
    for vertex in range(vertex_count - 1):
        speed, widening_rate = compute_front_motion(table, states, fluxes, vertex)
        if side != _INTERIOR and side * speed >= -settings.tolerance:
            if side < _INTERIOR:
                fronts[LEFT_BOUNDARY]["state"] = states[vertex + 1]
            continue
        i = workspace.free_stack[workspace.free_stack[0]]
        workspace.free_stack[0] -= 1
        front = fronts[i]
        front["intercept"] = x - speed * t
        front["speed"] = speed
        front["creation_time"] = t
        front["state"] = states[vertex + 1]
        front["spread_rate"] = widening_rate / 2 if settings.smooth_fans else 0.0
        front["previous"] = last
        fronts[last]["next"] = i
        last = i
    fronts[last]["next"] = right_front
    fronts[right_front]["previous"] = last
    # The fronts of one fan diverge, so only its outer two can collide with anything.
    _schedule_collision(workspace, settings, left_front, t)
    if last != left_front:
        _schedule_collision(workspace, settings, last, t)


@compile_inline
def _schedule_collision(workspace: _Workspace, settings: _Settings, i: int, t: float) -> None:
    """Record when front `i` hits the next front, at time `t` or later."""
    front = workspace.fronts[i]
    next_front = workspace.fronts[front["next"]]
    closing_speed = front["speed"] - next_front["speed"]
    time = math.inf
    if closing_speed > settings.tolerance:
        time = max((next_front["intercept"] - front["intercept"]) / closing_speed, t)
    _set_collision_time(workspace, i, time if time < settings.final_time else math.inf)


@compile_inline
def _release_front(workspace: _Workspace, i: int) -> None:
    _set_collision_time(workspace, i, math.inf)
    workspace.free_stack[0] += 1
    workspace.free_stack[workspace.free_stack[0]] = i


@compile_inline
def _set_collision_time(workspace: _Workspace, i: int, time: float) -> None:
    """Set the leaf of front `i` in the tournament tree, and update the minima up to the root."""
    tree = workspace.collision_times
    # Unsigned indices spare Numba's check for negative ones.
    node = np.uintp(workspace.fronts.size + i)
    one = np.uintp(1)
    if tree[node] == time:
        return
    while node > one:
        tree[node] = time
        time = min(time, tree[node ^ one])  # the sibling
        node >>= one
    tree[1] = time


@compile_inline
def _evaluate_probes(
    inputs: KernelInputs, fronts: np.ndarray, probe: int, sensor_width: float, out: Floats
) -> int:
    """Evaluate all probes at the time of `probe` in one pass, and return the next probe's index."""
    t = inputs.probe_times[probe]
    front = fronts[LEFT_BOUNDARY]["next"]
    while probe < inputs.probe_times.size and inputs.probe_times[probe] == t:
        coordinate = inputs.probe_coordinates[probe]
        if inputs.probe_types[probe] == ProbeType.VALUE:
            start = max(coordinate - sensor_width / 2, 0.0)
            stop = min(coordinate + sensor_width / 2, inputs.length)
            front = find_first_front(fronts, front, t, start)
            u = compute_mean_state(fronts, front, t, start, stop)
            out[inputs.output_columns[probe]] = inputs.first_node + inputs.node_spacing * u
        else:
            x = find_front_crossing(fronts, t, inputs.probe_types[probe], coordinate)
            out[inputs.output_columns[probe]] = inputs.origin + x
        probe += 1
    return probe
