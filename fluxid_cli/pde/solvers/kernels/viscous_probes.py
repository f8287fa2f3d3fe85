"""The probes of the viscous scheme.

Time steps do not end on the probes' times: a probe interpolates linearly between the states before
and after a step. Every result is therefore a continuous function of the flux, and can be
differentiated by finite differences.
"""

import math

from fluxid_cli.arrays import Floats
from fluxid_cli.jit import compile_inline
from fluxid_cli.pde.probes import ProbeType
from fluxid_cli.pde.solvers.kernel_inputs import KernelInputs, find_series_index
from fluxid_cli.pde.solvers.kernels.flux_table import find_segment, interpolate_table
from fluxid_cli.pde.solvers.kernels.grid import compute_window_mean, locate_grid_front
from fluxid_cli.pde.solvers.kernels.viscous_scheme import ELAPSED_TIME, LEFT_TRANSFER, Member

# Relative; a margin for rounding. A probe at the time of a change of rate sees the earlier rate.
_TIME_TOLERANCE = 1e-12
_MIN_DIVISOR = 1e-300  # prevents 0 / 0


@compile_inline
def begin_probes(
    inputs: KernelInputs,
    member: Member,
    cells: Floats,
    probe: int,
    t: float,
    dt: float,
    step_end: float,
) -> int:
    """Before a step from `t`, write the old state's weighted part of the probes up to `step_end`.

    It starts at index `probe`, and returns the index of the first probe after `step_end`.
    """
    while probe < inputs.probe_times.size and inputs.probe_times[probe] <= step_end:
        weight = 1 - (inputs.probe_times[probe] - t) / dt
        value = _evaluate_probe(inputs, member, cells, probe)
        member.out[inputs.output_columns[probe]] = weight * value
        probe += 1
    return probe


@compile_inline
def finish_probes(
    inputs: KernelInputs, member: Member, cells: Floats, start: int, stop: int, t: float, dt: float
) -> None:
    """After a step from `t`, add the new state's weighted part to the probes `start:stop`."""
    for probe in range(start, stop):
        weight = (inputs.probe_times[probe] - t) / dt
        value = _evaluate_probe(inputs, member, cells, probe)
        member.out[inputs.output_columns[probe]] += weight * value


@compile_inline
def _evaluate_probe(inputs: KernelInputs, member: Member, cells: Floats, probe: int) -> float:
    """Return the result of `probe` for the state `cells`, in the scenario's units."""
    if inputs.probe_types[probe] != ProbeType.VALUE:
        return _evaluate_derived_probe(inputs, member, cells, probe)
    inverse_dx = cells.size / inputs.length
    position = inputs.probe_coordinates[probe] * inverse_dx
    width = member.sensor_width * inverse_dx
    if width > 1:
        u = compute_window_mean(cells, position, width)
    else:
        u = interpolate_table(cells, min(max(position - 0.5, 0.0), cells.size - 1.0))
    return inputs.first_node + inputs.node_spacing * u


@compile_inline
def _evaluate_derived_probe(
    inputs: KernelInputs, member: Member, cells: Floats, probe: int
) -> float:
    inverse_dx = cells.size / inputs.length
    probe_type, coordinate = inputs.probe_types[probe], inputs.probe_coordinates[probe]
    if probe_type == ProbeType.TABLE_INTEGRAL:
        total = 0.0
        for j in range(cells.size):
            u = min(max(cells[j], inputs.u_min), inputs.u_max)
            total += interpolate_table(member.integrand_table, u)
        return total / inverse_dx
    if probe_type == ProbeType.OUTLET_FACE:
        t = inputs.probe_times[probe] * (1 - _TIME_TOLERANCE)
        rate = inputs.rate.values[find_series_index(inputs.rate, 0, t)]
        u = _compute_outlet_face_value(member, cells[-1], rate / (2 * inverse_dx))
        return inputs.first_node + inputs.node_spacing * u
    if probe_type == ProbeType.MEAN:
        u = compute_window_mean(cells, cells.size / 2, cells.size)
        return inputs.first_node + inputs.node_spacing * u
    if probe_type != ProbeType.CUMULATIVE_FLUX:
        return inputs.origin + locate_grid_front(cells, probe_type, coordinate) / inverse_dx

    # CUMULATIVE_FLUX, by mass balance: inflow plus source, minus accumulation left of the probe.
    position = min(coordinate * inverse_dx, cells.size)
    transfer = member.totals[LEFT_TRANSFER]
    for j in range(math.ceil(position)):
        from_source = member.totals[ELAPSED_TIME] * member.source[j]
        retained = cells[j] - member.initial_cells[j] - from_source
        transfer -= retained * min(position - j, 1.0)
    return transfer * inputs.node_spacing / inverse_dx


@compile_inline
def _compute_outlet_face_value(member: Member, u: float, rate_times_half_dx: float) -> float:
    """Return u on the face of a THRESHOLD_OUTFLOW boundary, given `u` in the last cell.

    Below the threshold nothing leaves, so diffusion balances convection over the last half cell.
    The face value v solves ∫ D du = q f(u) dx / 2, from u to v, and is at most the threshold.
    """
    remaining = rate_times_half_dx * interpolate_table(member.flux_table, u)
    while u < member.outflow_threshold:
        p = find_segment(member.flux_table, u)
        diffusion = (member.diffusion[p] + member.diffusion[p + 1]) / 2
        segment_integral = diffusion * (p + 1 - u)
        if segment_integral >= remaining:
            return min(u + remaining / max(diffusion, _MIN_DIVISOR), member.outflow_threshold)
        remaining -= segment_integral
        u = p + 1.0
    return member.outflow_threshold
