"""Labels that the terminal, the figures and the pages have in common."""

from fluxid_cli.model.observations import ObservationOperator
from fluxid_cli.model.units import get_unit
from fluxid_cli.results.result import Result
from fluxid_cli.results.scenario_text import format_coordinate

ENSEMBLE_TITLES = {"paper": "equal steps"}  # by the value of `ensemble`

# For results that store no labels: simulated experiments, which are dimensionless.
_DEFAULT_AXIS_LABELS = {
    "t": "t",
    "x": "x",
    "c": "c",
    "flux": "f(c)",
    "speed": "f′(c)",
    "velocity": "speed",
    "amount": "amount passed",
    "diffusion": "D(c)",
    "source": "s(x)",
}


def get_axis_label(result: Result, quantity: str) -> str:
    """Return the label that the result stores for `quantity`, or a default with its unit."""
    labels = _DEFAULT_AXIS_LABELS | (result.messages.labels or {})
    if quantity in labels:
        return labels[quantity]
    unit = get_unit(result.metrics.units, quantity)["name"]
    return append_unit(quantity.replace("_", " "), unit)


def append_unit(label: str, unit: str) -> str:
    """Return `label [unit]`, or only `label` if `unit` is empty."""
    return f"{label} [{unit}]" if unit else label


def format_title(name: str) -> str:
    """Turn an identifier such as `storage_term` into a title."""
    return name.replace("_", " ").capitalize()


def get_unidentified_label(result: Result) -> str:
    """Return the label of the intervals of c in which the data do not identify the flux."""
    return "law only" if result.metrics.law else "prior only"


def format_series_label(result: Result, operator: ObservationOperator, coordinate: float) -> str:
    """Return the name of one measured series: its position, or else its operator's label."""
    if operator.has_position:
        return format_coordinate("x", coordinate, result.metrics.units)
    return operator.format_label(coordinate, result.metrics.units)
