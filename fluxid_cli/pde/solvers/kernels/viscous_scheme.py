"""The viscous scheme: its numerical flux, its boundary conditions and one time step.

The numerical flux is split into an increasing and a decreasing part, which makes it monotone.
The *transfer* across a face is that flux times dt / dx, the change of u that it causes in a step:

    transfer_{j+1/2} = plus(u_j) + minus(u_{j+1})
    plus', minus' = (dt / dx) (q f' / 2 ± D̃ / dx)
    D̃ = max(D + (q f')² dt / 2, |q f'| dx / 2)
    u_j <- u_j - (transfer_{j+1/2} - transfer_{j-1/2}) + dt s_j

Where D = 0 this is Engquist and Osher's (1981) flux. Where the grid resolves D it adds no numerical
diffusion, because the term in dt cancels the error of an explicit step. An implicit step omits
that term.
"""

from typing import Any, NamedTuple

from fluxid_cli.arrays import Floats
from fluxid_cli.jit import compile_inline
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.solvers.kernel_inputs import KernelInputs, KernelSeries
from fluxid_cli.pde.solvers.kernels.flux_table import compute_table_slope, interpolate_table
from fluxid_cli.pde.solvers.kernels.grid import FIRST_CELL
from fluxid_cli.pde.solvers.kernels.simd import (
    LANES,
    broadcast_scalar,
    get_left_neighbours,
    load_vector,
    select_max,
    select_min,
    store_vector,
    subtract_vector,
)
from fluxid_cli.pde.solvers.kernels.simd_table_lookup import interpolate_vector_pair

# Heuristic. The tables are piecewise linear, so Newton's method either ends exactly or cycles.
_MAX_NEWTON_ITERATIONS = 20
# As a fraction of the range of c; heuristic. A larger update could overshoot an S-shaped flux.
_MAX_NEWTON_UPDATE = 0.25
# The mean update, in segments; heuristic. The error left after such an update is far smaller.
_NEWTON_TOLERANCE = 1e-3


class Member(NamedTuple):
    """One ensemble member's coefficients, running totals and output row."""

    flux_table: Floats
    diffusion: Floats  # D at the nodes
    source: Floats  # s / node_spacing in each cell
    integrand_table: Floats  # at the nodes; a TABLE_INTEGRAL probe reads its integral over x
    outflow_threshold: float  # u at a THRESHOLD_OUTFLOW boundary
    sensor_width: float
    initial_cells: Floats
    totals: Floats  # indexed by LEFT_TRANSFER and ELAPSED_TIME
    out: Floats


LEFT_TRANSFER = 0  # the sum of the transfers across the left boundary
ELAPSED_TIME = 1


class FluxSplitting(NamedTuple):
    """Tables at the nodes, for one rate and one time step."""

    plus: Floats
    minus: Floats
    # The same at a boundary, where the exterior value is half a cell away and D counts twice.
    boundary_plus: Floats
    boundary_minus: Floats
    # The integrals over u of the numerical diffusion, separately for waves that move right and
    # left. The flux limiter removes it.
    excess_rightward: Floats
    excess_leftward: Floats


@compile_inline
def fill_splitting(
    splitting: FluxSplitting, member: Member, rate: float, dt: float, dx: float, is_explicit: bool
) -> None:
    """Tabulate the splitting by summing its slopes over the segments."""
    table, diffusion = member.flux_table, member.diffusion
    flux_scale = rate * dt / dx
    plus = boundary_plus = flux_scale * table[0]
    excess_rightward = excess_leftward = 0.0
    splitting.plus[0] = splitting.boundary_plus[0] = plus
    splitting.minus[0] = splitting.boundary_minus[0] = 0.0
    splitting.excess_rightward[0] = splitting.excess_leftward[0] = 0.0
    for p in range(table.size - 1):
        half_courant = flux_scale * (table[p + 1] - table[p]) / 2
        # Three diffusivities, times dt / dx²: D, that of second-order accuracy, and D̃.
        physical = (diffusion[p] + diffusion[p + 1]) * (dt / (2 * dx * dx))
        second_order = physical + (2 * half_courant * half_courant if is_explicit else 0.0)
        monotone = max(second_order, abs(half_courant))
        plus += half_courant + monotone
        boundary_plus += half_courant + max(second_order + physical, abs(half_courant))
        excess_rightward += monotone - second_order if half_courant > 0 else 0.0
        excess_leftward += monotone - second_order if half_courant < 0 else 0.0
        convective = flux_scale * table[p + 1]
        splitting.plus[p + 1] = plus
        splitting.minus[p + 1] = convective - plus
        splitting.boundary_plus[p + 1] = boundary_plus
        splitting.boundary_minus[p + 1] = convective - boundary_plus
        splitting.excess_rightward[p + 1] = excess_rightward
        splitting.excess_leftward[p + 1] = excess_leftward


# Boundary conditions


@compile_inline
def compute_boundary_transfer(
    boundary: KernelSeries,
    series_index: int,
    exterior: Floats,
    interior: Floats,
    u: float,
    t: float,
    dt: float,
    dx: float,
    outflow_threshold: float,
) -> tuple[float, float]:
    """Apply a boundary condition: return the transfer along x in the step from `t` to `t + dt`.

    Args:
        series_index: The index of the boundary's value at time `t`.
        exterior: The part of the splitting that takes the value outside the domain:
            `boundary_plus` at the left boundary, and `boundary_minus` at the right one.
        interior: The other part. The two add up to the convective transfer q f dt / dx.
        u: The value of the cell next to the boundary.

    Returns:
        The transfer, and its derivative with respect to `u`.
    """
    boundary_type = boundary.boundary_type
    if boundary_type == BoundaryType.ZERO_FLUX:
        return 0.0, 0.0
    if boundary_type == BoundaryType.OUTFLOW:
        transfer = interpolate_table(exterior, u) + interpolate_table(interior, u)
        return transfer, compute_table_slope(exterior, u) + compute_table_slope(interior, u)
    if boundary_type == BoundaryType.THRESHOLD_OUTFLOW:
        transfer = interpolate_table(exterior, outflow_threshold) + interpolate_table(interior, u)
        max_transfer = exterior[-1] + interior[-1]
        slope = compute_table_slope(interior, u) if 0 <= transfer <= max_transfer else 0.0
        return min(max(transfer, 0.0), max_transfer), slope

    # The series is averaged over the step, so that a change within it counts from its exact time.
    integral = 0.0
    start, step_end = t, t + dt
    while start < step_end:
        has_breakpoint = series_index < boundary.breakpoints.size
        stop = min(boundary.breakpoints[series_index], step_end) if has_breakpoint else step_end
        value = boundary.values[series_index]
        if boundary_type == BoundaryType.PRESCRIBED_FLUX:
            integral += (stop - start) * value * dt / dx
        elif boundary_type == BoundaryType.DANCKWERTS:
            convective = interpolate_table(exterior, value) + interpolate_table(interior, value)
            integral += (stop - start) * convective
        else:  # DIRICHLET
            integral += (stop - start) * interpolate_table(exterior, value)
        start = stop
        series_index += 1
    if boundary_type == BoundaryType.DIRICHLET:
        return integral / dt + interpolate_table(interior, u), compute_table_slope(interior, u)
    return integral / dt, 0.0


@compile_inline
def _get_limiter_ghost_value(boundary: KernelSeries, series_index: int, u: float) -> float:
    """Return the exterior value that the flux limiter sees next to a boundary cell of value `u`."""
    if boundary.boundary_type in (BoundaryType.DIRICHLET, BoundaryType.DANCKWERTS):
        return boundary.values[series_index]
    return u


# The explicit step, on `LANES` cells at a time


class ExplicitWorkspace(NamedTuple):
    """Single-precision scratch arrays. All but the records are padded like the cells."""

    flux_records: Floats  # `plus` and `minus`, in the layout of `interpolate_vector_pair`
    excess_records: Floats  # `excess_rightward` and `excess_leftward`, in the same layout
    plus: Floats  # the splitting's tables, evaluated in each cell
    minus: Floats
    excess_rightward: Floats
    excess_leftward: Floats
    transfers: Floats  # across the right face of each cell
    source_increments: Floats  # dt s


@compile_inline
def prepare_explicit_steps(
    workspace: ExplicitWorkspace, splitting: FluxSplitting, source: Floats, dt: float
) -> None:
    """Copy `splitting` and `source` into `workspace`, for steps of length `dt`."""
    _fill_records(workspace.flux_records, splitting.plus, splitting.minus)
    _fill_records(workspace.excess_records, splitting.excess_rightward, splitting.excess_leftward)
    for j in range(source.size):
        workspace.source_increments[FIRST_CELL + j] = dt * source[j]


@compile_inline
def take_explicit_step(
    inputs: KernelInputs,
    member: Member,
    splitting: FluxSplitting,
    workspace: ExplicitWorkspace,
    u: Floats,
    series_indices: tuple[int, int],
    t: float,
    dt: float,
    dx: float,
    use_limiter: bool,
) -> float:
    """Take a forward Euler step on the padded cells `u`, and return the left boundary's transfer.

    `series_indices` are the indices of the left and right boundary values at time `t`.
    """
    first, last = FIRST_CELL, FIRST_CELL + member.source.size - 1
    left_index, right_index = series_indices
    plus, minus = splitting.boundary_plus, splitting.boundary_minus
    inflow, _ = compute_boundary_transfer(
        inputs.left, left_index, plus, minus, u[first], t, dt, dx, 0.0
    )
    outflow, _ = compute_boundary_transfer(
        inputs.right, right_index, minus, plus, u[last], t, dt, dx, member.outflow_threshold
    )
    _interpolate_records(u, last + 1, workspace.flux_records, workspace.plus, workspace.minus)
    if use_limiter:
        rightward, leftward = workspace.excess_rightward, workspace.excess_leftward
        _interpolate_records(u, last + 1, workspace.excess_records, rightward, leftward)
        left_ghost = _get_limiter_ghost_value(inputs.left, left_index, u[first])
        right_ghost = _get_limiter_ghost_value(inputs.right, right_index, u[last])
        rightward[first - 1] = interpolate_table(splitting.excess_rightward, left_ghost)
        leftward[last + 1] = interpolate_table(splitting.excess_leftward, right_ghost)
    _fill_transfers(workspace, last + 1, use_limiter)
    workspace.transfers[last] = outflow
    _update_cells(u, last + 1, workspace, inflow)
    return inflow


@compile_inline
def _fill_records(records: Floats, first: Floats, second: Floats) -> None:
    for p in range(len(records)):
        records[p, 0], records[p, 1] = first[p], first[p + 1] - first[p]
        records[p, 2], records[p, 3] = second[p], second[p + 1] - second[p]


@compile_inline
def _interpolate_records(
    u: Floats, stop: int, records: Floats, first_out: Floats, second_out: Floats
) -> None:
    """Evaluate the two tables of `records` in every cell."""
    lower_bound = broadcast_scalar(0.0)
    upper_bound = broadcast_scalar(len(records) - 0.5)
    for j in range(FIRST_CELL, stop, LANES):
        values = load_vector(u, j)
        clamped = select_min(select_max(values, lower_bound), upper_bound)
        first, second = interpolate_vector_pair(records, clamped, values)
        store_vector(first_out, j, first)
        store_vector(second_out, j, second)


@compile_inline
def _fill_transfers(workspace: ExplicitWorkspace, stop: int, use_limiter: bool) -> None:
    """Compute the transfers. The limiter removes numerical diffusion, with no new extremum."""
    rightward, leftward = workspace.excess_rightward, workspace.excess_leftward
    for j in range(FIRST_CELL, stop, LANES):
        transfer = load_vector(workspace.plus, j) + load_vector(workspace.minus, j + 1)
        if use_limiter:
            left_cell = load_vector(rightward, j)
            upwind = left_cell - load_vector(rightward, j - 1)
            transfer = transfer + _limit_slope(load_vector(rightward, j + 1) - left_cell, upwind)
            right_cell = load_vector(leftward, j + 1)
            upwind = load_vector(leftward, j + 2) - right_cell
            transfer = transfer + _limit_slope(right_cell - load_vector(leftward, j), upwind)
        store_vector(workspace.transfers, j, transfer)


@compile_inline
def _limit_slope(a: Any, b: Any) -> Any:
    """Return minmod((a + b) / 2, 2 a, 2 b): van Leer's (1977) monotonised central limiter."""
    zero, two = broadcast_scalar(0.0), broadcast_scalar(2.0)
    mean = (a + b) * broadcast_scalar(0.5)
    lower_bound = two * select_min(select_max(a, b), zero)
    upper_bound = two * select_max(select_min(a, b), zero)
    return select_min(select_max(mean, lower_bound), upper_bound)


@compile_inline
def _update_cells(u: Floats, stop: int, workspace: ExplicitWorkspace, inflow: float) -> None:
    previous_transfers = broadcast_scalar(inflow)
    for j in range(FIRST_CELL, stop, LANES):
        transfers = load_vector(workspace.transfers, j)
        net_outflow = transfers - get_left_neighbours(previous_transfers, transfers)
        subtract_vector(u, j, net_outflow - load_vector(workspace.source_increments, j))
        previous_transfers = transfers


# The implicit step


class ImplicitWorkspace(NamedTuple):
    """Scratch arrays with one element per cell."""

    old_u: Floats  # the cells before the step
    superdiagonal: Floats  # of the Jacobian, after forward elimination
    right_hand_side: Floats


@compile_inline
def take_implicit_step(
    inputs: KernelInputs,
    member: Member,
    splitting: FluxSplitting,
    workspace: ImplicitWorkspace,
    u: Floats,
    series_indices: tuple[int, int],
    t: float,
    dt: float,
) -> bool:
    """Take a backward Euler step on the unpadded cells `u`, and return whether it converged.

    Newton's method solves the step. Its Jacobian is tridiagonal, and the Thomas algorithm
    eliminates each row as it is formed. The old cells are kept in `workspace.old_u`.
    """
    last = u.size - 1
    dx = inputs.length / u.size
    max_update = _MAX_NEWTON_UPDATE * (inputs.u_max - inputs.u_min)
    left_index, right_index = series_indices
    plus, minus = splitting.plus, splitting.minus
    boundary_plus, boundary_minus = splitting.boundary_plus, splitting.boundary_minus
    threshold = member.outflow_threshold
    for j in range(u.size):
        workspace.old_u[j] = u[j]
    for _ in range(_MAX_NEWTON_ITERATIONS):
        # `inflow` and `outflow` are the transfers on a cell's left and right faces. `*_d_left` and
        # `*_d_right` are their derivatives with respect to u on each side of that face.
        inflow, inflow_d_right = compute_boundary_transfer(
            inputs.left, left_index, boundary_plus, boundary_minus, u[0], t, dt, dx, threshold
        )
        inflow_d_left = superdiagonal = right_hand_side = 0.0
        for j in range(u.size):
            if j < last:
                outflow = interpolate_table(plus, u[j]) + interpolate_table(minus, u[j + 1])
                outflow_d_left = compute_table_slope(plus, u[j])
                outflow_d_right = compute_table_slope(minus, u[j + 1])
            else:
                outflow, outflow_d_left = compute_boundary_transfer(
                    inputs.right,
                    right_index,
                    boundary_minus,
                    boundary_plus,
                    u[j],
                    t,
                    dt,
                    dx,
                    threshold,
                )
                outflow_d_right = 0.0
            residual = u[j] - workspace.old_u[j] + outflow - inflow - dt * member.source[j]
            inverse_pivot = 1 / (
                1 + outflow_d_left - inflow_d_right + inflow_d_left * superdiagonal
            )
            superdiagonal = outflow_d_right * inverse_pivot
            right_hand_side = (residual + inflow_d_left * right_hand_side) * inverse_pivot
            workspace.superdiagonal[j] = superdiagonal
            workspace.right_hand_side[j] = right_hand_side
            inflow, inflow_d_left, inflow_d_right = outflow, outflow_d_left, outflow_d_right

        update = update_norm = 0.0
        for j in range(last, -1, -1):
            update = workspace.right_hand_side[j] - workspace.superdiagonal[j] * update
            u[j] -= min(max(update, -max_update), max_update)
            update_norm += abs(update)
        if update_norm < _NEWTON_TOLERANCE * u.size:
            return True
    return False
