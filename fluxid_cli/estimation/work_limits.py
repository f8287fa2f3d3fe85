"""Rejecting a job whose estimated time or memory exceeds a limit, before it starts."""

from fluxid_cli.errors import InputError
from fluxid_cli.estimation.data_reduction import MAX_FITTED_READINGS
from fluxid_cli.estimation.history import MAX_STORED_OBSERVATIONS
from fluxid_cli.inference.samplers.base import Sampler
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.grid_selection import CELL_COUNTS
from fluxid_cli.model.model import Model
from fluxid_cli.pde.solvers.viscous import ViscousSolver

MAX_CORE_SECONDS = 3600  # a hundred times the slowest fit that is benchmarked
MAX_VALUES_IN_MEMORY = 2.5e8  # 2 GB of float64
_GIGABYTES_PER_VALUE = 8e-9
_SECONDS_PER_HOUR = 3600


def check_work_limits(model: Model, sampler: Sampler) -> None:
    """Raise `InputError` if running `sampler` on `model` would exceed the time or memory limit."""
    flux_model = model.flux_model
    data_count = len(model.training_data)
    if model.needs_map_estimate:
        data_count = min(data_count, MAX_FITTED_READINGS)
    mode_count = flux_model.block.mode_count
    # The values that the history stores for one member in one iteration.
    stored_count = min(data_count, MAX_STORED_OBSERVATIONS) + flux_model.nodes.size + mode_count
    solve_count, value_count, config_keys = sampler.estimate_workload(
        data_count, mode_count, stored_count
    )

    solver = model.solver or ViscousSolver(CELL_COUNTS[1], typical_speed=flux_model.speed)
    forward_model = ForwardModel(solver, flux_model.nodes, model.training_experiments)
    check_time_limit(solve_count * forward_model.seconds_per_member, config_keys)
    if value_count > MAX_VALUES_IN_MEMORY:
        raise InputError(
            f"the job would need about {value_count * _GIGABYTES_PER_VALUE:,.1f} GB of memory, "
            f"and the limit is {MAX_VALUES_IN_MEMORY * _GIGABYTES_PER_VALUE:g} GB; "
            f"lower {config_keys} or the number of readings"
        )


def check_time_limit(core_seconds: float, config_keys: str) -> None:
    """Raise `InputError` above `MAX_CORE_SECONDS`, naming `config_keys` as what to lower."""
    if core_seconds > MAX_CORE_SECONDS:
        raise InputError(
            f"the job would take about {core_seconds / _SECONDS_PER_HOUR:,.1f} core-hours, "
            f"and the limit is {MAX_CORE_SECONDS / _SECONDS_PER_HOUR:g} core-hour; "
            f"lower {config_keys}, solver.cells or the number of readings"
        )
