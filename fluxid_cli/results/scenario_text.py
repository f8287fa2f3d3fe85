"""Text descriptions of coordinates, and of a scenario's initial and boundary conditions."""

import numpy as np

from fluxid_cli.formatting import format_distinct_numbers, format_number, format_quantity
from fluxid_cli.model.units import Units, get_unit
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import UNIT_RATE, Scenario

LabeledRows = list[tuple[str, str]]  # (label, text)

# A function with more steps is a measured series, and only its range is given. Heuristic.
_MAX_LISTED_STEPS = 12
_BOUNDARY_DESCRIPTIONS = {
    BoundaryType.OUTFLOW: "open",
    BoundaryType.ZERO_FLUX: "wall (zero flux)",
    BoundaryType.THRESHOLD_OUTFLOW: "outlet",
    BoundaryType.DIRICHLET: "prescribed c =",
    BoundaryType.DANCKWERTS: "feed c =",
    BoundaryType.PRESCRIBED_FLUX: "prescribed flow",
}


def format_coordinate(axis: str, value: float | str, units: Units | None, digits: int = 12) -> str:
    """Return `axis = value unit`, such as `x = 0.5 m`.

    Args:
        axis: "t", "x" or "c".
        value: A number in the unit of `axis`, or text that is already formatted, such as `0 to 1`.
        units: The result's units, or None if it is dimensionless.
        digits: The significant digits of a numeric `value`.
    """
    text = value if isinstance(value, str) else format_number(value, digits)
    return f"{axis} = {text} {get_unit(units, axis)['name']}".strip()


def describe_scenario(scenario: Scenario, end_time: float, units: Units | None) -> LabeledRows:
    """Describe the initial state, and the boundary conditions and total rate up to `end_time`."""
    rows = _describe_initial_state(scenario, units)
    time_span = (scenario.start_time, end_time)
    positions = format_distinct_numbers(*scenario.domain, digits=5)
    for boundary, position in zip((scenario.left, scenario.right), positions, strict=True):
        label = f"Boundary at {format_coordinate('x', position, units)}"
        rows.append((label, _describe_boundary(boundary, time_span, units)))
    if scenario.rate is not UNIT_RATE:
        rows.append(("Total rate", _describe_schedule(scenario.rate, time_span, "rate", units)))
    return rows


def _describe_initial_state(scenario: Scenario, units: Units | None) -> LabeledRows:
    values, lengths = scenario.initial.get_segments(*scenario.domain)
    edges = scenario.domain[0] + np.append(0, lengths.cumsum())
    edge_texts = format_distinct_numbers(*edges, digits=5)
    if values.size > _MAX_LISTED_STEPS:
        low, high = format_distinct_numbers(values.min(), values.max(), digits=3)
        x_range = format_coordinate("x", f"{edge_texts[0]} to {edge_texts[-1]}", units)
        c_range = format_coordinate("c", f"{low} to {high}", units)
        return [("Initial state", f"profile from {x_range}, with {c_range}")]
    rows = []
    for index, value in enumerate(values):
        label = f"Layer {index + 1}" if values.size > 1 else "Initial state"
        x_range = format_coordinate("x", f"{edge_texts[index]} to {edge_texts[index + 1]}", units)
        rows.append((label, f"{format_coordinate('c', value, units, digits=5)} from {x_range}"))
    return rows


def _describe_boundary(
    boundary: BoundaryCondition, time_span: tuple[float, float], units: Units | None
) -> str:
    description = _BOUNDARY_DESCRIPTIONS[boundary.type]
    if not boundary.series.values.size:
        return description
    quantity = "c"
    if boundary.type == BoundaryType.PRESCRIBED_FLUX:
        quantity = "rate" if "rate" in (units or {}) else "flux"
    return f"{description} {_describe_schedule(boundary.series, time_span, quantity, units)}"


def _describe_schedule(
    series: PiecewiseConstant, time_span: tuple[float, float], quantity: str, units: Units | None
) -> str:
    """List the values of `series` within `time_span`, and the times at which they change."""
    unit = get_unit(units, quantity)
    values, durations = series.get_segments(*time_span)
    change_indices = np.flatnonzero(~np.isclose(values[1:], values[:-1], rtol=1e-9, atol=0))
    change_times = time_span[0] + durations.cumsum()[change_indices]
    values = unit["factor"] * values[[0, *change_indices + 1]]
    if values.size > _MAX_LISTED_STEPS:
        low, high = format_distinct_numbers(values.min(), values.max(), digits=3)
        return f"{low} to {high} {unit['name']}".strip() + ", following the source's time series"
    steps = [format_quantity(values[0], unit["name"], 4)]
    for value, time in zip(values[1:], change_times, strict=True):
        start = format_coordinate("t", time, units, digits=10)
        steps.append(f"{format_quantity(value, unit['name'], 4)} from {start}")
    return ", then ".join(steps)
