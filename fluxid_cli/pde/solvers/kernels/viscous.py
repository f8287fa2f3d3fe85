"""Time integration of c_t + q(t) f(c)_x = (D(c) c_x)_x + s(x), with the choice of time steps.

`viscous_scheme` defines one step, and `viscous_probes` evaluates the probes.
"""

import math

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.jit import compile_inline, compile_kernel
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.solvers.kernel_inputs import (
    KernelInputs,
    MemberInputs,
    find_series_index,
    load_member_inputs,
)
from fluxid_cli.pde.solvers.kernels.flux_table import fill_flux_table
from fluxid_cli.pde.solvers.kernels.grid import FIRST_CELL, allocate_aligned, fill_initial_cells
from fluxid_cli.pde.solvers.kernels.simd import LANES
from fluxid_cli.pde.solvers.kernels.simd_table_lookup import RECORD_SIZE
from fluxid_cli.pde.solvers.kernels.viscous_probes import begin_probes, finish_probes
from fluxid_cli.pde.solvers.kernels.viscous_scheme import (
    ELAPSED_TIME,
    LEFT_TRANSFER,
    ExplicitWorkspace,
    FluxSplitting,
    ImplicitWorkspace,
    Member,
    compute_boundary_transfer,
    fill_splitting,
    prepare_explicit_steps,
    take_explicit_step,
    take_implicit_step,
)

# An explicit step, as a fraction of the longest monotone step; a safety margin.
COURANT_NUMBER = 0.95
# Per solve; heuristic. It resolves a source or a boundary series even where no wave moves.
_MIN_EXPLICIT_STEPS = 32
# The run time of an implicit step, in explicit steps; a rough estimate.
_IMPLICIT_STEP_COST = 30
# The target of an adaptive step for Σ_j |Δc_j|, in ranges of c; heuristic.
_TARGET_STEP_CHANGE = 0.1
# In multiples of that target; heuristic. A step with a larger change is rejected.
_MAX_CHANGE_RATIO = 4
# The factor from an accepted step's length to the next, at most; heuristic.
_MAX_STEP_INCREASE = 2
# The divisor of a rejected step's length; heuristic.
_STEP_REDUCTION = 4
# The growth of graded steps, in initial step lengths per domain volume of throughput; heuristic.
STEP_GROWTH_RATE = 4
# As a fraction of the duration; heuristic. A member that needs a shorter step fails.
_MIN_STEP_FRACTION = 1e-12
# Relative; a margin for rounding, so that the last step reaches the last probe.
_STEP_COUNT_MARGIN = 1e-12
_MIN_DIVISOR = 1e-300  # prevents division by zero


@compile_kernel
def solve_viscous(
    inputs: KernelInputs,
    member_inputs: MemberInputs,
    fluxes: Floats,
    diffusion: Floats,
    sources: Floats,
    integrand_tables: Floats,
    outflow_thresholds: Floats,
    sensor_widths: Floats,
    use_limiter: bool,
    implicit_steps: int,
    max_steps: float,
    out: Floats,
) -> None:
    """Solve a batch of members with the viscous scheme and evaluate their probes.

    Args:
        fluxes: f at the nodes, shape (members, nodes).
        diffusion: D at the nodes, shape (members, nodes).
        sources: s / node_spacing in each cell, shape (members, cells). It sets the grid's size.
        integrand_tables: A function of c whose integral over x a TABLE_INTEGRAL probe reads,
            shape (members, nodes).
        outflow_thresholds: u at a THRESHOLD_OUTFLOW boundary, shape (members,).
        sensor_widths: The length over which a VALUE probe averages, shape (members,).
        use_limiter: Whether explicit steps use the flux limiter.
        implicit_steps: If 0, each member takes explicit or adaptive implicit steps, whichever
            are cheaper. Otherwise all take implicit steps of length duration / implicit_steps, or
            of `_compute_graded_step` if the right boundary is THRESHOLD_OUTFLOW.
        max_steps: The limit on one member's work, in explicit steps.
        out: Output, shape (members, probes). A member's row is NaN if its f or D is not finite,
            it exceeds `max_steps`, or its implicit steps do not converge.
    """
    node_count, cell_count = fluxes.shape[1], sources.shape[1]
    padded_size = (cell_count // LANES + 3) * LANES
    u = allocate_aligned(padded_size, np.float64)
    cells = u[FIRST_CELL : FIRST_CELL + cell_count]
    initial_cells = np.empty(cell_count)
    flux_table = np.empty(node_count)
    totals = np.empty(2)
    tables = np.empty((6, node_count))
    splitting = FluxSplitting(tables[0], tables[1], tables[2], tables[3], tables[4], tables[5])
    records = np.empty((2, node_count - 1, RECORD_SIZE), np.float32)
    rows = allocate_aligned(6 * padded_size, np.float32).reshape(6, padded_size)
    explicit_workspace = ExplicitWorkspace(
        records[0], records[1], rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    )
    newton_rows = np.empty((3, cell_count))
    implicit_workspace = ImplicitWorkspace(newton_rows[0], newton_rows[1], newton_rows[2])

    for k in range(len(fluxes)):
        load_member_inputs(inputs, member_inputs, k)
        if k == 0 or member_inputs.initial_values.size:
            fill_initial_cells(inputs, initial_cells)
        fill_flux_table(flux_table, fluxes[k], inputs.node_spacing, inputs.u_min)
        totals[LEFT_TRANSFER] = totals[ELAPSED_TIME] = 0.0
        for j in range(cell_count):
            cells[j] = initial_cells[j]
        member = Member(
            flux_table=flux_table,
            diffusion=diffusion[k],
            source=sources[k],
            integrand_table=integrand_tables[k],
            outflow_threshold=outflow_thresholds[k],
            sensor_width=sensor_widths[k],
            initial_cells=initial_cells,
            totals=totals,
            out=out[k],
        )

        # Both costs are in explicit steps.
        explicit_cost = _count_explicit_steps(inputs, member, include_diffusion=True)
        convective_steps = _count_explicit_steps(inputs, member, include_diffusion=False)
        implicit_cost = _IMPLICIT_STEP_COST * (convective_steps + cell_count / _TARGET_STEP_CHANGE)
        succeeded = math.isfinite(explicit_cost)
        if succeeded and (implicit_steps or explicit_cost > min(implicit_cost, max_steps)):
            step_limit = max_steps / _IMPLICIT_STEP_COST
            succeeded = _integrate_implicitly(
                inputs, member, splitting, implicit_workspace, cells, implicit_steps, step_limit
            )
        elif succeeded:
            _integrate_explicitly(inputs, member, splitting, explicit_workspace, u, use_limiter)
        if not succeeded:
            for column in range(out.shape[1]):
                out[k, column] = np.nan


@compile_inline
def _get_period_end(inputs: KernelInputs, period: int) -> float:
    """Return the end of a period of constant rate, clipped to the simulated time."""
    breakpoints = inputs.rate.breakpoints
    duration = inputs.probe_times[-1]
    return min(max(breakpoints[period], 0.0), duration) if period < breakpoints.size else duration


@compile_inline
def _compute_step_frequency(
    inputs: KernelInputs, member: Member, rate: float, include_diffusion: bool
) -> float:
    """Return 1 / dt for explicit steps, or infinity if a coefficient is not finite.

    Every cell is monotone if 3 D dt / dx² + (q f' dt / dx)² <= 1 on all segments. The step is
    `COURANT_NUMBER` times the largest dt that satisfies this quadratic inequality.
    """
    table, diffusion = member.flux_table, member.diffusion
    inverse_dx = member.source.size / inputs.length
    max_frequency = 0.0
    for p in range(table.size - 1):
        diffusive = 0.0  # 3 D / (2 dx²), with the segment's mean D
        if include_diffusion:
            diffusive = 0.75 * (diffusion[p] + diffusion[p + 1]) * inverse_dx**2
        convective = rate * (table[p + 1] - table[p]) * inverse_dx
        frequency = diffusive + math.sqrt(diffusive**2 + convective**2)
        if not math.isfinite(frequency):
            return math.inf
        max_frequency = max(max_frequency, frequency)
    return max_frequency / COURANT_NUMBER


@compile_inline
def _count_explicit_steps(inputs: KernelInputs, member: Member, include_diffusion: bool) -> float:
    step_count = start = 0.0
    for period in range(inputs.rate.values.size):
        stop = _get_period_end(inputs, period)
        rate = inputs.rate.values[period]
        frequency = _compute_step_frequency(inputs, member, rate, include_diffusion)
        step_count += (stop - start) * frequency
        start = stop
    return step_count


@compile_inline
def _integrate_explicitly(
    inputs: KernelInputs,
    member: Member,
    splitting: FluxSplitting,
    workspace: ExplicitWorkspace,
    u: Floats,
    use_limiter: bool,
) -> None:
    """Advance the padded cells `u` to the last probe, in equal steps within each rate period."""
    cell_count = member.source.size
    cells = u[FIRST_CELL : FIRST_CELL + cell_count]
    dx = inputs.length / cell_count
    duration = inputs.probe_times[-1]
    left_index = right_index = 0
    probe = begin_probes(inputs, member, cells, 0, 0.0, 1.0, 0.0)  # those at t = 0
    start = 0.0
    for period in range(inputs.rate.values.size):
        stop = _get_period_end(inputs, period)
        if stop <= start:
            continue
        rate = inputs.rate.values[period]
        frequency = _compute_step_frequency(inputs, member, rate, True)
        dt = 1 / max(frequency, _MIN_EXPLICIT_STEPS / duration)
        step_count = math.ceil((stop - start) / dt * (1 + _STEP_COUNT_MARGIN))
        # Steps end on a change of rate. The last period overshoots, so its dt is continuous in f.
        if stop != duration:
            dt = (stop - start) / step_count
        fill_splitting(splitting, member, rate, dt, dx, is_explicit=True)
        prepare_explicit_steps(workspace, splitting, member.source, dt)
        has_excess = splitting.excess_rightward[-1] + splitting.excess_leftward[-1] > 0
        needs_limiter = use_limiter and has_excess
        for step in range(step_count):
            t, step_end = start + step * dt, start + (step + 1) * dt
            next_probe = begin_probes(inputs, member, cells, probe, t, dt, step_end)
            left_index = find_series_index(inputs.left, left_index, t)
            right_index = find_series_index(inputs.right, right_index, t)
            indices = (left_index, right_index)
            inflow = take_explicit_step(
                inputs, member, splitting, workspace, u, indices, t, dt, dx, needs_limiter
            )
            member.totals[LEFT_TRANSFER] += inflow
            member.totals[ELAPSED_TIME] = step_end
            finish_probes(inputs, member, cells, probe, next_probe, t, dt)
            probe = next_probe
        start = stop


@compile_inline
def _integrate_implicitly(
    inputs: KernelInputs,
    member: Member,
    splitting: FluxSplitting,
    workspace: ImplicitWorkspace,
    cells: Floats,
    implicit_steps: int,
    max_steps: float,
) -> bool:
    """Advance `cells` to the last probe in implicit steps, and return whether that succeeded.

    If `implicit_steps` is 0, the step length adapts to `_TARGET_STEP_CHANGE`. In either case, a
    step that does not converge is retried with a shorter length.
    """
    dx = inputs.length / cells.size
    duration = inputs.probe_times[-1]
    u_span = inputs.u_max - inputs.u_min
    target_change = math.inf if implicit_steps else _TARGET_STEP_CHANGE * u_span
    is_graded = implicit_steps != 0 and inputs.right.boundary_type == BoundaryType.THRESHOLD_OUTFLOW
    proposed_dt = max_dt = duration / (implicit_steps or cells.size)
    plus, minus = splitting.boundary_plus, splitting.boundary_minus
    splitting_key = (0.0, 0.0)  # the rate and dt for which `splitting` is filled
    period = left_index = right_index = step_count = 0
    probe = begin_probes(inputs, member, cells, 0, 0.0, 1.0, 0.0)  # those at t = 0
    t = 0.0
    while t < duration:
        step_count += 1
        period = find_series_index(inputs.rate, period, t)
        left_index = find_series_index(inputs.left, left_index, t)
        right_index = find_series_index(inputs.right, right_index, t)
        rate = inputs.rate.values[period]
        period_end = _get_period_end(inputs, period)
        if is_graded:
            period_start = max(inputs.rate.breakpoints[period - 1], 0.0) if period else 0.0
            elapsed = t - period_start
            max_dt = _compute_graded_step(inputs.length, rate, duration, elapsed, implicit_steps)
        proposed_dt = min(proposed_dt, max_dt)
        if t + proposed_dt < period_end:
            dt, step_end = proposed_dt, t + proposed_dt
        else:
            dt, step_end = period_end - t, period_end
        if splitting_key != (rate, dt):
            fill_splitting(splitting, member, rate, dt, dx, is_explicit=False)
            splitting_key = (rate, dt)

        next_probe = begin_probes(inputs, member, cells, probe, t, dt, step_end)
        converged = take_implicit_step(
            inputs, member, splitting, workspace, cells, (left_index, right_index), t, dt
        )
        change = 0.0
        for j in range(cells.size):
            change += abs(cells[j] - workspace.old_u[j])

        if converged and change < _MAX_CHANGE_RATIO * target_change:
            inflow, _ = compute_boundary_transfer(
                inputs.left, left_index, plus, minus, cells[0], t, dt, dx, 0.0
            )
            member.totals[LEFT_TRANSFER] += inflow
            member.totals[ELAPSED_TIME] = step_end
            finish_probes(inputs, member, cells, probe, next_probe, t, dt)
            probe = next_probe
            t = step_end
            dt_for_target = dt * target_change / max(change, _MIN_DIVISOR)
            proposed_dt = min(_MAX_STEP_INCREASE * proposed_dt, dt_for_target)
        else:  # for example, just after a jump of a boundary value
            for j in range(cells.size):
                cells[j] = workspace.old_u[j]
            proposed_dt = dt / _STEP_REDUCTION
        if step_count > max_steps or proposed_dt < _MIN_STEP_FRACTION * duration:
            return False
    return True


@compile_inline
def _compute_graded_step(
    length: float, rate: float, duration: float, elapsed: float, steps_per_volume: int
) -> float:
    """Return the step length at the time `elapsed` after the last change of rate.

    The solution changes fast after a change of rate, and then ever more slowly. The first step is
    the time to displace one domain volume (at most `duration`), divided by `steps_per_volume`.
    Steps then grow in proportion to `elapsed`, rounded down to a power of two, because each new
    length needs a new flux splitting.
    """
    first_dt = length / max(rate, length / duration) / steps_per_volume
    growth = 1 + STEP_GROWTH_RATE * elapsed / (first_dt * steps_per_volume)
    return first_dt * 2.0 ** math.floor(math.log2(growth))
