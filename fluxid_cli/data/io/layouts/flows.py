"""Columns of flows and speeds, and the density that follows from the two."""

import re
from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.config.settings import FileKeys
from fluxid_cli.data.io import units
from fluxid_cli.data.io.layouts.base import Layout, filter_unlabeled
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.io.tables.headers import Heading
from fluxid_cli.data.io.tables.table import Column, Table
from fluxid_cli.errors import InputError, require

# Apart from qualifiers, a name must consist of these words: `pump speed` and
# `flow cell temperature` are neither quantity.
_QUANTITY_WORDS = {"flow": {"flow", "flux"}, "speed": {"speed"}}
_QUALIFIERS = {
    *("total", "mean", "avg", "average"),
    *("traffic", "vehicle", "walking", "space", "at", "x"),
}
_ROAD_SPEED_UNITS = ("km/h", "kph", "mph", "mi/h")
_SPEED_NAME = re.compile(r"speed|velocity", re.IGNORECASE)


def find_flow_columns(
    keys: FileKeys, assigned: dict[str, Column], unassigned: list[Column]
) -> dict[str, Column]:
    """Return the columns of "flow" and "speed" that the keys select or the header identifies.

    If `columns.speed` selects a column, no flow is detected: with c, it would repeat the speed.
    """
    columns = {quantity: assigned[quantity] for quantity in _QUANTITY_WORDS if quantity in assigned}
    if "speed" in columns:
        return columns
    for quantity in _QUANTITY_WORDS:
        candidates = [
            column
            for column in filter_unlabeled(unassigned)
            if _detect_quantity(column) == quantity and column.is_varying
        ]
        if len(candidates) == 1 and getattr(keys.columns, quantity) is None:
            columns[quantity] = candidates[0]
    return columns


def assign_flow_columns(
    layout: Layout, table: Table, keys: FileKeys, flow_columns: dict[str, Column]
) -> Layout:
    """Set the layout's observation type, and attach the other `flow_columns` as auxiliary."""
    auxiliary = {
        quantity: column for quantity, column in flow_columns.items() if column not in layout.values
    }
    if len(layout.values) > 1:  # in a wide table, a single flow column belongs to no sensor
        for quantity in auxiliary:
            is_configured = getattr(keys.columns, quantity)
            require(not is_configured, f"columns.{quantity}", "a table with a row for each reading")
        auxiliary = {}
    if keys.measures:
        return replace(layout, measures=keys.measures, auxiliary=auxiliary)

    first = layout.values[0]
    quantity_by_column = {column: quantity for quantity, column in flow_columns.items()}
    value_quantity = quantity_by_column.get(first) or _detect_quantity(first)
    if value_quantity == "flow":
        return replace(layout, measures="flow", auxiliary=auxiliary)
    is_speed = _SPEED_NAME.search(first.name) or units.is_speed(first.heading.unit)
    if value_quantity == "speed" or is_speed:
        raise table.make_error(
            f"{first} is a speed, which is not conserved; expected a column of densities or flows "
            "as well (or, if it is c itself, set measures=value)"
        )
    return replace(layout, measures="value", auxiliary=auxiliary)


def add_auxiliary_series(
    main_series: MeasurementSeries, layout: Layout, keys: FileKeys
) -> list[MeasurementSeries]:
    """Return `main_series` followed by a series for each auxiliary column.

    Flows and speeds without a density give [density, flow], with density = flow / speed.
    """
    by_quantity = {main_series.measures: main_series}
    for quantity, column in layout.auxiliary.items():
        values, unit = column.parse_numbers(missing=keys.missing)
        heading = Heading(column.heading.name, unit)
        by_quantity[quantity] = replace(
            main_series,
            c=values,
            sigma=0 * main_series.sigma,
            headings=_get_axis_headings(main_series) | {quantity: heading},
            layout_description=f"{quantity} is {column}",
            notes=[],
            measures=quantity,
            is_auto_detected=getattr(keys.columns, quantity) is None,
        )
    if "flow" in by_quantity and "speed" in by_quantity:
        speed = by_quantity["speed"]
        flow = by_quantity["flow"]
        flow = replace(flow, headings=flow.headings | {"speed": speed.headings["speed"]})
        if main_series.measures == "flow":
            return [_build_density_series(flow, speed), flow]
        by_quantity["flow"] = flow
    return list(by_quantity.values())


def _detect_quantity(column: Column) -> str | None:
    """Return "flow" or "speed" if the column's unit or name identifies it."""
    name, unit = column.heading
    words = set(re.findall(r"[^\W\d_]+", column.label.stem if column.label else name.lower()))
    is_road_speed = unit.lower() in _ROAD_SPEED_UNITS
    if is_road_speed or units.is_count_rate(unit):
        if "limit" in words:
            return None
        return "speed" if is_road_speed else "flow"
    words -= _QUALIFIERS
    for quantity, quantity_words in _QUANTITY_WORDS.items():
        if words and words <= quantity_words:
            return quantity
    return None


def _get_axis_headings(series: MeasurementSeries) -> dict[str, Heading]:
    return {role: heading for role, heading in series.headings.items() if role in ("t", "x")}


def _build_density_series(flow: MeasurementSeries, speed: MeasurementSeries) -> MeasurementSeries:
    flow_heading = flow.headings["flow"]
    speed_heading = speed.headings["speed"]
    quotient = f"'{flow_heading}' / '{speed_heading}'"
    try:
        density, unit = _compute_density(flow.c, speed.c, flow_heading.unit, speed_heading.unit)
    except units.IncompatibleUnitsError:
        message = f"{quotient} is not a density; set columns.speed=none"
        raise InputError(f"{flow.path}: {message}") from None
    return replace(
        speed,
        c=density,
        headings=_get_axis_headings(flow) | {"c": Heading("density", unit)},
        layout_description=f"c is {quotient}",
        measures="value",
        is_auto_detected=False,
    )


def _compute_density(
    flow: Floats, speed: Floats, flow_unit: str, speed_unit: str
) -> tuple[Floats, str]:
    """Return flow / speed, NaN where speed <= 0, and its unit: veh/5 min and mph give veh/mi."""
    density = flow / np.where(speed > 0, speed, np.nan)
    if not (flow_unit and speed_unit):
        return density, ""
    length_unit, _, time_unit = units.expand_abbreviations(speed_unit).partition("/")
    count_unit, *divisors = units.expand_abbreviations(flow_unit).split("/")

    def replace_time_divisor(unit: str) -> str:
        return "/".join(filter(None, [count_unit, unit, *divisors[1:]]))

    factor = units.get_conversion_factor(flow_unit, replace_time_divisor(time_unit))
    return density * factor, replace_time_divisor(length_unit)
