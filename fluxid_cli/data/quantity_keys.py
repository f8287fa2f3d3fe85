"""Config keys whose value may carry a unit, such as `start=10 min`."""

import numpy as np

from fluxid_cli.data.io import units
from fluxid_cli.data.io.tables.cell_parsing import parse_quantity
from fluxid_cli.errors import InputError


def parse_quantity_key(key: str, value: float | str, unit: str, example: str = "") -> float:
    """Return the value of `key` in `unit`.

    A bare number is taken to be in `unit` already. If an `example` for the error message is
    given, a bare number is rejected instead.
    """
    if isinstance(value, str):
        number, value_unit = parse_quantity(value, ".") or (np.nan, "")
    else:
        number, value_unit = value, ""
    try:
        if np.isfinite(number) and (value_unit or not example):
            return number * units.get_conversion_factor(value_unit, unit or "-")
    except units.IncompatibleUnitsError:
        example_unit = example.partition(" ")[2] or unit
        if not example_unit:
            raise InputError(f"{key}: expected a dimensionless number, got {value}") from None
        message = f"{key}: expected a unit convertible to {example_unit}, got {value_unit}"
        raise InputError(message) from None
    example = example or f"1 {unit}"
    raise InputError(f"{key}: expected a number with its unit, as in {example}, got {value}")
