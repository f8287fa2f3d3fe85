"""The units of a flood's result: those of its first history file and of its core's length."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fluxid_cli.applications.coreflood.data.core_properties import CoreSample
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.io.tables.headers import Heading
from fluxid_cli.data.io.units import get_conversion_factor, is_convertible, is_percent, scale_values
from fluxid_cli.data.result_units import build_axis_labels, build_result_units
from fluxid_cli.errors import InputError
from fluxid_cli.model.units import Unit, Units

# By `measures`. The other series, fractions and saturations, are dimensionless.
_DIMENSIONS = {
    "pressure_drop": "pressure",
    "rate": "rate",
    "injected": "volume",
    "produced": "volume",
}
# By axis: its name, and the dimension of its unit.
_AXES = {
    "c": ("saturation of the injected fluid", "c"),
    "flux": ("fractional flow f", "flux"),
    "speed": ("f′", "speed"),
    "volume": ("volume produced", "volume"),
    "pressure": ("pressure drop", "pressure"),
    "capillary": ("capillary pressure", "pressure"),
}


def build_flood_units(all_series: Sequence[MeasurementSeries], core: CoreSample) -> Units:
    """Return the units of the result. The model divides volumes by the pores' cross-section."""

    def find_first_unit(*roles: str) -> str:
        stated = (s.headings[role].unit for role in roles for s in all_series if s.measures == role)
        return next(stated, "")

    time_unit = all_series[0].headings["t"].unit
    volume_unit = find_first_unit("produced", "injected")
    if volume_unit.upper() in ("", "PV"):
        volume_unit = "cm3"
    pore_volume_per_length = (
        core.pore_area
        * get_conversion_factor(core.length_unit, "m")
        * get_conversion_factor("m3", volume_unit)
    )
    return build_result_units({"t": time_unit, "x": core.length_unit, "c": ""}, {}) | {
        "flux": Unit(name="", factor=1.0),
        "speed": Unit(name="", factor=1.0),
        "volume": Unit(name=volume_unit, factor=pore_volume_per_length),
        "rate": Unit(name=f"{volume_unit}/{time_unit}", factor=pore_volume_per_length),
        "pressure": Unit(name=find_first_unit("pressure_drop") or "bar", factor=1.0),
    }


def build_flood_labels(first_series: MeasurementSeries, units: Units) -> dict[str, str]:
    labels = build_axis_labels([first_series], units)
    for axis, (name, dimension) in _AXES.items():
        labels[axis] = str(Heading(name, units[dimension]["name"]))
    return labels


def convert_flood_series(
    series: MeasurementSeries, units: Units, core_length: float
) -> MeasurementSeries:
    """Convert a series to the result's `units`; `core_length` is in their unit of x."""
    value_heading = series.headings[series.role]
    time_heading = series.headings["t"]
    position_unit = series.headings.get("x", Heading("", "")).unit
    if position_unit and not is_convertible(position_unit, "m"):
        raise InputError(
            f"{series.path}: expected positions in a unit of length, got [{position_unit}]"
        )

    value_unit = re.sub(r"(?i)^pv", units["volume"]["name"], value_heading.unit)
    is_in_pore_volumes = value_unit != value_heading.unit
    value_factor = units["volume"]["factor"] * core_length if is_in_pore_volumes else 1.0
    dimension = _DIMENSIONS.get(series.measures)
    target_unit = units[dimension]["name"] if dimension else "-"
    if dimension or is_percent(value_unit):
        value_factor *= get_conversion_factor(value_unit, target_unit)

    converted_headings = {
        series.role: value_heading._replace(unit=target_unit),
        "t": time_heading._replace(unit=units["t"]["name"]),
    }
    return replace(
        series,
        t=scale_values(series.t, get_conversion_factor(time_heading.unit, units["t"]["name"])),
        x=scale_values(series.x, get_conversion_factor(position_unit, units["x"]["name"])),
        c=series.c * value_factor,
        sigma=series.sigma * value_factor,
        unit_factor=value_factor,
        headings=series.headings | converted_headings,
    )
