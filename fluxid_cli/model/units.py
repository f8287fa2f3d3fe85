"""The display units of a result. The model itself works in the units of t, x and c."""

from typing import TypedDict


class Unit(TypedDict):
    """A display unit. A value in model units, times `factor`, is in the unit `name`."""

    name: str
    factor: float


Units = dict[str, Unit]  # by dimension, such as `flux`
_NO_UNIT = Unit(name="", factor=1.0)


def get_unit(units: Units | None, dimension: str) -> Unit:
    """Return the display unit of `dimension`, or an unnamed unit with factor 1 if it has none."""
    return (units or {}).get(dimension, _NO_UNIT)
