"""The Rusanov (1961) finite-volume scheme for c_t + f(c)_x = 0.

    u_j <- u_j - (dt / dx) (F_{j+1/2} - F_{j-1/2})
    F_{j+1/2} = (f_j + f_{j+1}) / 2 - M (u_{j+1} - u_j) / 2

M is the largest wave speed over the range of the data. The cells are stored in single precision
in a padded array. Only the active range, which the waves have reached, is updated. Time steps end
on the probes' times.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.jit import compile_inline, compile_kernel
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.probes import ProbeType
from fluxid_cli.pde.solvers.kernel_inputs import (
    KernelInputs,
    KernelSeries,
    MemberInputs,
    find_series_index,
    load_member_inputs,
)
from fluxid_cli.pde.solvers.kernels.flux_table import fill_flux_table, find_segment
from fluxid_cli.pde.solvers.kernels.grid import (
    FIRST_CELL,
    allocate_aligned,
    compute_window_mean,
    fill_initial_cells,
    find_grid_crossing,
)
from fluxid_cli.pde.solvers.kernels.simd import (
    LANES,
    broadcast_scalar,
    get_left_neighbours,
    get_right_neighbours,
    load_vector,
    store_vector,
)
from fluxid_cli.pde.solvers.kernels.simd_table_lookup import (
    REGISTER_SEGMENTS,
    WINDOW_CELLS,
    interpolate_vector,
)

# The largest M dt / dx. The scheme is monotone up to 1.
COURANT_NUMBER = 0.75
# In segments; a margin for rounding. A state on a node does not touch the segment beyond it.
_NODE_MARGIN = 1e-5


class _Workspace(NamedTuple):
    u: Floats  # the padded cells, minus `u_offset`
    # Each cell's rounding error, which the next step adds back (Kahan 1965). Empty if unused.
    compensation: Floats
    coefficients: Floats  # of f + M u, in the layout of `interpolate_vector`
    window_starts: Integers  # scratch for `interpolate_vector`


@compile_kernel
def solve_rusanov(
    inputs: KernelInputs,
    member_inputs: MemberInputs,
    cell_count: int,
    compensate: bool,
    fluxes: Floats,
    sensor_widths: Floats,
    max_steps: float,
    out: Floats,
) -> None:
    """Solve a batch of members with the Rusanov scheme and evaluate their probes.

    Args:
        compensate: Whether to update the cells by compensated summation.
        fluxes: f at the nodes, shape (members, nodes).
        sensor_widths: The length over which a VALUE probe averages, shape (members,).
        max_steps: The limit on time steps for one member.
        out: Output, shape (members, probes). A member's row is NaN if its flux is not finite or
            it would exceed `max_steps`.
    """
    initial = np.empty(cell_count)
    fill_initial_cells(inputs, initial)
    data_min, data_max = _compute_data_range(inputs, initial)
    active_range = _find_active_range(inputs, initial)
    has_member_data = (
        member_inputs.initial_values.size
        + member_inputs.left_values.size
        + member_inputs.right_values.size
    ) > 0

    # The cells hold u - u_offset, which is positive, so that look-ups need no lower bound.
    u_offset = math.floor(min(data_min, inputs.u_min) if has_member_data else data_min) - 1
    upper_bound = max(data_max, inputs.u_max) if has_member_data else data_max
    segment_count = max(math.ceil(upper_bound) + 2 - u_offset, REGISTER_SEGMENTS)
    padded_size = cell_count + 4 * LANES
    workspace = _Workspace(
        u=allocate_aligned(padded_size, np.float32),
        compensation=allocate_aligned(padded_size if compensate else 0, np.float32),
        coefficients=allocate_aligned(4 * segment_count, np.float32).reshape(4, segment_count),
        window_starts=np.zeros(2 * padded_size // WINDOW_CELLS + 4, np.int32),
    )
    table = np.empty(fluxes.shape[1])

    for member in range(len(fluxes)):
        load_member_inputs(inputs, member_inputs, member)
        if has_member_data:
            fill_initial_cells(inputs, initial)
            data_min, data_max = _compute_data_range(inputs, initial)
            active_range = _find_active_range(inputs, initial)
        fill_flux_table(table, fluxes[member], inputs.node_spacing, inputs.u_min)
        max_speed = _compute_max_speed(table, data_min, data_max)
        final_time = inputs.probe_times[-1]
        step_count = final_time * max_speed * cell_count / (COURANT_NUMBER * inputs.length)
        if not step_count <= max_steps:  # also if it is NaN
            out[member] = np.nan
            continue
        _fill_coefficients(workspace.coefficients, table, u_offset, max_speed)
        _reset_cells(workspace, initial, u_offset)
        _integrate_member(
            inputs,
            workspace,
            cell_count,
            u_offset,
            active_range,
            max_speed,
            sensor_widths[member],
            out[member],
        )


@compile_inline
def _reset_cells(workspace: _Workspace, initial: Floats, u_offset: int) -> None:
    """Load the initial cells, and repeat the outer two in the padding."""
    u = workspace.u
    for j in range(FIRST_CELL):
        u[j] = initial[0] - u_offset
    for j in range(initial.size):
        u[FIRST_CELL + j] = initial[j] - u_offset
    for j in range(FIRST_CELL + initial.size, u.size):
        u[j] = initial[-1] - u_offset
    for j in range(workspace.compensation.size):
        workspace.compensation[j] = 0


@compile_inline
def _fill_coefficients(
    coefficients: Floats, table: Floats, u_offset: int, max_speed: float
) -> None:
    """Store the intercept and the slope of f + M u on each segment of the offset u."""
    segment_count = coefficients.shape[1]
    for p in range(segment_count):
        table_segment = min(max(p + u_offset, 0), table.size - 2)
        flux_slope = table[table_segment + 1] - table[table_segment]
        intercept = table[table_segment] + (u_offset - table_segment) * flux_slope
        slope = flux_slope + max_speed
        coefficients[0, p], coefficients[1, p] = intercept, slope
        pair_index = 2 * (segment_count + p)
        coefficients.flat[pair_index], coefficients.flat[pair_index + 1] = intercept, slope


@compile_inline
def _compute_data_range(inputs: KernelInputs, initial: Floats) -> tuple[float, float]:
    """Return the bounds on u that follow from the initial and boundary conditions."""
    data_min, data_max = math.inf, -math.inf
    for value in initial:
        data_min, data_max = min(data_min, value), max(data_max, value)
    for boundary in (inputs.left, inputs.right):
        if boundary.boundary_type == BoundaryType.ZERO_FLUX:
            data_min, data_max = min(data_min, inputs.u_min), max(data_max, inputs.u_max)
        for value in boundary.values:
            data_min, data_max = min(data_min, value), max(data_max, value)
    return data_min, data_max


@compile_inline
def _compute_max_speed(table: Floats, data_min: float, data_max: float) -> float:
    """Return M, the largest |slope| of the segments that the data touch, or NaN if one is NaN."""
    first = find_segment(table, data_min + _NODE_MARGIN)
    last = max(first, find_segment(table, data_max - _NODE_MARGIN))
    max_speed = 0.0
    for p in range(first, last + 1):
        speed = abs(table[p + 1] - table[p])
        if math.isnan(speed):
            return speed
        max_speed = max(max_speed, speed)
    return max_speed


@compile_inline
def _find_active_range(inputs: KernelInputs, initial: Floats) -> tuple[int, int]:
    """Return (start, stop), in whole vectors, of the cells that the first step can change."""
    first, last = 0, initial.size - 1
    if inputs.left.boundary_type == BoundaryType.OUTFLOW:
        while first < last and initial[first + 1] == initial[first]:
            first += 1
    if inputs.right.boundary_type == BoundaryType.OUTFLOW:
        while last > first and initial[last - 1] == initial[last]:
            last -= 1
    return FIRST_CELL + first // LANES * LANES, FIRST_CELL + (last // LANES + 1) * LANES


@compile_inline
def _integrate_member(
    inputs: KernelInputs,
    workspace: _Workspace,
    cell_count: int,
    u_offset: int,
    active_range: tuple[int, int],
    max_speed: float,
    sensor_width: float,
    out: Floats,
) -> None:
    """Advance one member from each probe's time to the next, and evaluate the probes."""
    u = workspace.u
    dx = inputs.length / cell_count
    first, last = FIRST_CELL, FIRST_CELL + cell_count - 1
    start, stop = active_range
    left, right = inputs.left, inputs.right
    left_index = right_index = 0
    t = 0.0
    for probe in range(inputs.probe_times.size):
        if inputs.probe_times[probe] > t:
            interval = inputs.probe_times[probe] - t
            step_count = max(1, math.ceil(interval * max_speed / (COURANT_NUMBER * dx)))
            dt = interval / step_count
            mesh_ratio = dt / dx
            for step in range(step_count):
                if start > first and u[start] != u[start - 1]:
                    start -= LANES
                if stop <= last and u[stop - 1] != u[stop]:
                    stop += LANES
                mid_time = t + (step + 0.5) * dt
                if start == first:
                    left_index = find_series_index(left, left_index, mid_time)
                    u[first - 1] = _get_ghost_value(left, left_index, u_offset, u[first])
                if stop > last:
                    right_index = find_series_index(right, right_index, mid_time)
                    u[last + 1] = _get_ghost_value(right, right_index, u_offset, u[last])
                old_first, old_last = u[first], u[last]
                _update_cells(workspace, start, stop, mesh_ratio, max_speed)
                if start == first:
                    _correct_boundary_cell(
                        left, workspace, first, 1, old_first, mesh_ratio, max_speed
                    )
                if stop > last:
                    _correct_boundary_cell(
                        right, workspace, last, -1, old_last, mesh_ratio, max_speed
                    )
            t = inputs.probe_times[probe]

        cells = u[first : last + 1]
        probe_type, coordinate = inputs.probe_types[probe], inputs.probe_coordinates[probe]
        if probe_type == ProbeType.VALUE:
            mean = u_offset + compute_window_mean(cells, coordinate / dx, sensor_width / dx)
            out[inputs.output_columns[probe]] = inputs.first_node + inputs.node_spacing * mean
        else:
            level = coordinate - u_offset
            position = find_grid_crossing(cells, start - first, stop - first, probe_type, level)
            out[inputs.output_columns[probe]] = inputs.origin + dx * position


@compile_inline
def _update_cells(
    workspace: _Workspace, start: int, stop: int, mesh_ratio: float, max_speed: float
) -> None:
    """Take one time step in place, with one table look-up per cell. `mesh_ratio` is dt / dx."""
    u, compensation = workspace.u, workspace.compensation
    half_ratio = broadcast_scalar(mesh_ratio / 2)
    twice_speed = broadcast_scalar(2 * max_speed)
    # `faces` holds 2 F on the right face of each cell.
    previous_plus, previous_minus = _split_flux(workspace, start - LANES, twice_speed)
    plus, minus = _split_flux(workspace, start, twice_speed)
    previous_faces = previous_plus + get_right_neighbours(previous_minus, minus)
    for j in range(start, stop, LANES):
        next_plus, next_minus = _split_flux(workspace, j + LANES, twice_speed)
        faces = plus + get_right_neighbours(minus, next_minus)
        old_u = load_vector(u, j)
        net_inflow = get_left_neighbours(previous_faces, faces) - faces
        if compensation.size:
            change = load_vector(compensation, j) + half_ratio * net_inflow
            new_u = old_u + change
            store_vector(u, j, new_u)
            store_vector(compensation, j, change - (new_u - old_u))
        else:
            store_vector(u, j, old_u + half_ratio * net_inflow)
        plus, minus = next_plus, next_minus
        previous_faces = faces


@compile_inline
def _split_flux(workspace: _Workspace, j: int, twice_speed: Any) -> tuple[Any, Any]:
    """Return f + M u and f - M u for the vector of cells from `j` on.

    These are the cells' contributions to 2 F on their right and left faces.
    """
    u = load_vector(workspace.u, j)
    plus = interpolate_vector(workspace.coefficients, u, workspace.window_starts, j)
    return plus, plus - twice_speed * u


@compile_inline
def _get_ghost_value(
    boundary: KernelSeries, series_index: int, u_offset: int, boundary_cell_value: float
) -> float:
    """Apply a boundary condition before a step: return the value of the ghost cell."""
    if boundary.boundary_type == BoundaryType.DIRICHLET:
        return boundary.values[series_index] - u_offset
    return boundary_cell_value


@compile_inline
def _correct_boundary_cell(
    boundary: KernelSeries,
    workspace: _Workspace,
    cell: int,
    inward: int,
    old_value: float,
    mesh_ratio: float,
    max_speed: float,
) -> None:
    """Apply a boundary condition after a step, to the cell next to the boundary.

    `inward` is 1 at the left boundary and -1 at the right one. `old_value` is the cell's value
    before the step.
    """
    u, coefficients = workspace.u, workspace.coefficients
    if boundary.boundary_type == BoundaryType.OUTFLOW:
        u[cell] = u[cell + inward]
    elif boundary.boundary_type == BoundaryType.ZERO_FLUX:
        # The ghost cell equalled this cell, so the step let f(old_value) through the wall.
        p = min(max(int(old_value), 0), coefficients.shape[1] - 1)
        wall_flux = coefficients[0, p] + (coefficients[1, p] - max_speed) * old_value
        unrounded = u[cell] - inward * mesh_ratio * wall_flux
        u[cell] = unrounded
        if workspace.compensation.size:
            workspace.compensation[cell] += unrounded - u[cell]
