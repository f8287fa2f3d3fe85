"""Between model units, which are those of t, x and c, and the units that a result reports."""

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.model.observations import get_operator
from fluxid_cli.model.units import Units, get_unit
from fluxid_cli.results.result import GroupVariables, Result
from fluxid_cli.variables import OBSERVATION, OBSERVATION_COORDINATE, OBSERVATION_ERROR, Variable


def add_converted(result: Result, groups: GroupVariables) -> Result:
    """Add arrays that are in model units, each converted according to its dimension.

    An array over `datum` needs the data's types. They are in `observed_data`, of `groups` or of
    `result`; a group with its own `datum` coordinate holds a selection of those data.
    """
    converted = {}
    for group_name, variables in groups.items():
        codes = np.empty(0, int)
        if "kind" in variables:
            codes = variables["kind"].values
        elif "observed_data" in result:
            rows = variables["datum"].values if "datum" in variables else slice(None)
            codes = result["observed_data"]["kind"][rows]
        converted[group_name] = {
            name: convert_to_reported(variable, result.metrics.units, codes)
            for name, variable in variables.items()
        }
    return result.add_variables(converted)


def convert_to_reported(variable: Variable, units: Units | None, codes: Integers) -> Variable:
    """Convert from model units. `codes` are the observation types along a last axis `datum`."""
    values = variable.values
    if variable.dimension == OBSERVATION and units:
        values = values.copy()
        for code in np.unique(codes):
            operator, selection = get_operator(code), (..., codes == code)
            factor = get_unit(units, operator.dimension)["factor"]
            values[selection] = factor * operator.invert_transform(values[selection])
    elif variable.dimension == OBSERVATION_ERROR:
        values = values * compute_error_factors(units, codes)
    elif (factor := get_unit(units, variable.dimension)["factor"]) != 1:
        values = values * factor
    return variable._replace(values=values)


def convert_observations_to_model(values: Floats, units: Units | None, codes: Integers) -> Floats:
    """Invert `convert_to_reported` for observations (data,)."""
    converted = np.empty(values.shape)
    for code in np.unique(codes):
        operator, rows = get_operator(code), codes == code
        factor = get_unit(units, operator.dimension)["factor"]
        converted[rows] = operator.transform_values(values[rows] / factor)
    return converted


def compute_error_factors(units: Units | None, codes: Integers) -> Floats:
    """Return each datum's factor from model units. An error on a transformed scale stays there."""
    factors = np.ones(codes.size)
    for code in np.unique(codes):
        if (operator := get_operator(code)).is_untransformed:
            factors[codes == code] = get_unit(units, operator.dimension)["factor"]
    return factors


def get_unit_label(result: Result, variable: Variable) -> str:
    """Return the unit of a stored array, or one for each type of data where they differ."""
    units = result.metrics.units
    if variable.dimension not in (OBSERVATION, OBSERVATION_COORDINATE):
        return get_unit(units, variable.dimension)["name"]
    labels = {}
    for operator in map(get_operator, np.unique(result["observed_data"]["kind"])):
        dimension = operator.dimension
        if variable.dimension == OBSERVATION_COORDINATE:
            dimension = "x" if operator.has_position else "c"
        labels[operator.measures] = get_unit(units, dimension)["name"]
    if len(distinct := set(labels.values())) == 1:
        return distinct.pop()
    return "; ".join(f"{measures}: {label}" for measures, label in labels.items() if label)
