"""The units and axis labels in which a result is reported."""

from collections.abc import Mapping, Sequence

from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.io.tables.headers import Heading
from fluxid_cli.model.units import Unit, Units

_AXIS_NAMES = {
    "speed": "wave speed f′",
    "velocity": "speed",
    "flux": "flux f",
    "amount": "amount passed",
    "diffusion": "diffusion D",
    "source": "source s",
}


def build_result_units(base_units: Mapping[str, str], stated_units: Units) -> Units:
    """Return the unit of each dimension of a result.

    Args:
        base_units: The units of t, x and c, each empty if unknown.
        stated_units: The units that the files state for other dimensions. The remaining
            dimensions are composed from `base_units`.
    """
    t, x, c = ("" if base_units[role] == "-" else base_units[role] for role in "txc")
    time_divisor = f"({t})" if "/" in t or " " in t else t
    speed = f"{x}/{time_divisor}" if x and t else ""

    if x and c.endswith(f"/{x}"):  # a count per length, such as veh/km
        amount = c.removesuffix(f"/{x}")
        flux = f"{amount}/{time_divisor}" if t else ""
    else:
        c_factor = c if base_units["c"] else "c"  # an unstated unit is not dimensionless
        flux = _multiply_units(c_factor, speed)
        amount = _multiply_units(c_factor, x)

    names = {
        "t": t,
        "x": x,
        "c": c,
        "1/c": _invert_unit(c),
        "speed": speed,
        "velocity": speed,
        "flux": flux,
        "amount": amount,
        "diffusion": f"{x}²/{time_divisor}" if speed else "",
        "source": f"{c} per {t}" if c and t else "",
    }
    units = {dimension: Unit(name=name, factor=1.0) for dimension, name in names.items()}
    units |= stated_units
    return units | {"speed": units["velocity"]}


def build_axis_labels(all_series: Sequence[MeasurementSeries], units: Units) -> dict[str, str]:
    """Return each dimension's label with its unit. Those of t, x and c come from the headers."""
    names = dict(_AXIS_NAMES)
    for role in "txc":
        headers = (series.headings[role].name for series in all_series if role in series.headings)
        names[role] = next(headers, "") or role
    return {key: str(Heading(name, units[key]["name"])) for key, name in names.items()}


def _multiply_units(c_unit: str, other_unit: str) -> str:
    return f"{c_unit} · {other_unit}" if c_unit and other_unit else other_unit


def _invert_unit(unit: str) -> str:
    numerator, _, denominator = unit.partition("/")
    if denominator and "/" not in denominator:
        return f"{denominator}/{numerator}"
    return f"1/({unit})" if unit else ""
