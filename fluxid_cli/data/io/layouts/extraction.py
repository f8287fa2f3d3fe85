"""Conversion of a layout's columns to arrays of times, positions, values and noise levels."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.config.settings import FileKeys, TableFormat
from fluxid_cli.data.io import units
from fluxid_cli.data.io.layouts.base import Axis, HeaderAxis, Layout, get_axis_columns
from fluxid_cli.data.io.series import MeasurementSeries, get_value_role
from fluxid_cli.data.io.tables.headers import Heading
from fluxid_cli.data.io.tables.table import Column, Table
from fluxid_cli.data.io.time_parsing import TimeFormat, has_clock_times, parse_time_column
from fluxid_cli.data.observation_types import has_x_column
from fluxid_cli.errors import InputError

_RELATIVE_ERROR_NAME = re.compile(
    r"cv|rsd|rel(?:ative)?[\W_]*(?:err|unc|s[dt]|sigma|noise)", re.IGNORECASE
)
# Decimals of a second. A float64 count of seconds since 1970 resolves about 2e-7 s.
_TIME_DECIMALS = 6


def extract_series(
    table: Table, layout: Layout, keys: FileKeys, run_indices: Integers
) -> MeasurementSeries:
    """Return the layout's readings, row by row, with NaN for missing cells.

    Args:
        table: The table that `layout` describes.
        layout: The columns of the times, positions, values and noise levels.
        keys: Gives the missing-value sentinels and the format of dates.
        run_indices: Each reading's run, shape (readings,).
    """
    role = get_value_role(layout.measures)
    values, value_unit = _stack_columns(layout.values, keys.missing, role == "c")
    if role == "x":  # a front: each run is one time series of positions
        x, x_unit = values, value_unit
        sensor_indices = run_indices
    else:
        x, x_unit = _parse_axis(layout.x, layout.shape)
        sensors = pd.DataFrame({"x": np.nan_to_num(x), "run": run_indices})
        sensor_indices = sensors.groupby(["x", "run"], sort=False).ngroup().to_numpy()

    description = layout.description
    if has_clock_times(get_axis_columns(layout.t)[0]):
        t, time_format, remark = _parse_clock_axis(layout, sensor_indices, keys.table)
        headings = {"t": Heading("t", "s")}
        description += f"; {remark}"
    else:
        t, t_unit = _parse_axis(layout.t, layout.shape)
        time_format = None
        headings = {"t": Heading(_get_axis_name(layout.t), t_unit)}
    if layout.measures != "value":
        description = description.replace(" c is ", f" {layout.measures} is ")

    if has_x_column(layout.measures):
        headings["x"] = Heading(_get_axis_name(layout.x), x_unit)
    value_name = layout.values[0].heading.name if len(layout.values) == 1 else role
    headings[role] = Heading(value_name, value_unit)
    if layout.initial_value:
        _, c_unit = layout.initial_value.parse_numbers(is_conserved_quantity=True)
        headings["c"] = Heading("c", c_unit)

    if layout.sigma:
        sigma = _parse_sigma(layout.sigma, values, value_unit, role == "c")
    else:
        sigma = np.zeros(values.size)
    return MeasurementSeries(
        path=table.path,
        t=t,
        x=x,
        c=values,
        sigma=sigma,
        rows=table.columns[0].rows.repeat(len(layout.values)),
        headings=headings,
        layout_description=description,
        clock=time_format,
        measures=layout.measures,
    )


def extract_initial_value(layout: Layout, in_run: Mask) -> float | None:
    """Return the initial c of the front curve in the rows `in_run`, if the table gives it."""
    if layout.initial_value is None:
        return None
    column = layout.initial_value.take(in_run)
    values, _ = column.parse_numbers(is_conserved_quantity=True)
    differs = values != values[0]
    if differs.any():
        message = f"expected one starting value for each curve in {column}, got {{}}"
        raise column.make_error(differs, message)
    return values[0].item()


def _stack_columns(
    columns: list[Column],
    missing: tuple[float | str, ...] = (),
    is_conserved_quantity: bool = False,
) -> tuple[Floats, str]:
    """Return the columns' numbers row by row, converted to the first unit given, and that unit."""
    parsed = []
    for column in columns:
        # In a sensor's header such as `VWC_10cm`, the heading's unit may be that of the position.
        label_unit = column.label.unit if column.label and len(columns) > 1 else None
        parsed.append(column.parse_numbers(label_unit, missing, is_conserved_quantity))
    common_unit = next((unit for _, unit in parsed if unit), "")

    converted = []
    for column, (values, unit) in zip(columns, parsed, strict=True):
        try:
            factor = units.get_conversion_factor(unit, common_unit, is_conserved_quantity)
        except units.IncompatibleUnitsError:
            raise InputError(
                f"{column.path}: {column} is in {unit}, and others in {common_unit}; "
                "list the columns of one quantity in columns.c"
            ) from None
        converted.append(units.scale_values(values, factor))
    return np.column_stack(converted).ravel(), common_unit


def _parse_axis(axis: Axis, shape: tuple[int, int]) -> tuple[Floats, str]:
    """Return each reading's coordinate along `axis`, and its unit."""
    row_count, column_count = shape
    if isinstance(axis, HeaderAxis):
        values, unit = axis.header.parse_numbers()
        return np.tile(values, row_count), unit
    values, unit = _stack_columns(axis)
    return values.repeat(column_count // len(axis)), unit


def _get_axis_name(axis: Axis) -> str:
    columns = get_axis_columns(axis)
    return columns[0].heading.name if len(set(columns)) == 1 else ""


def _parse_clock_axis(
    layout: Layout, sensor_indices: Integers, table_format: TableFormat
) -> tuple[Floats, TimeFormat, str]:
    """Return each reading's time in seconds, the time format, and a remark for the parse log."""

    def broadcast_to_readings(arrays: list[np.ndarray]) -> np.ndarray:
        grid = arrays[0][None] if isinstance(layout.t, HeaderAxis) else np.column_stack(arrays)
        return np.broadcast_to(grid, layout.shape).ravel()

    columns = get_axis_columns(layout.t)
    cells = broadcast_to_readings([column.text for column in columns])
    rows = broadcast_to_readings([column.rows for column in columns])
    time_column = replace(columns[0], cells=cells, rows=rows)
    seconds, time_format = parse_time_column(time_column, sensor_indices, table_format)
    if time_format.kind == "durations":
        first_field = "minutes" if time_format.minutes_first else "hours"
        remark = f"t is in seconds, from durations with {first_field} first"
    else:
        remark = f"t is in seconds since {cells[np.nanargmin(seconds)]}"
    return (seconds - time_format.origin).round(_TIME_DECIMALS), time_format, remark


def _parse_sigma(
    column: Column, values: Floats, value_unit: str, is_conserved_quantity: bool
) -> Floats:
    """Return each reading's standard deviation in `value_unit`.

    A column is relative to the readings if its name says so, or if it is in percent and the
    readings are not.
    """
    sigma, sigma_unit = column.parse_numbers(is_conserved_quantity=is_conserved_quantity)
    is_invalid = ~(sigma > 0) & ~np.isnan(values)
    if is_invalid.any():
        raise column.make_error(
            is_invalid,
            f"expected a noise level above 0 in {column}; to ignore it, set columns.sigma=none",
        )

    is_named_relative = _RELATIVE_ERROR_NAME.match(column.name)
    if is_named_relative and not sigma_unit and (sigma >= 1).any():
        raise column.make_error(
            sigma >= 1,
            f"expected a fraction below 1, got {{}}; for percent, add [%] to the header {column}",
        )
    is_percent_of_value = sigma_unit in ("%", "percent", "pct") and not units.is_percent(value_unit)
    if is_named_relative or is_percent_of_value:
        sigma = sigma * abs(values) / (100 if units.is_percent(sigma_unit) else 1)
        # A reading of zero is not exact, so it gets the smallest positive standard deviation.
        return np.where(sigma > 0, sigma, sigma[sigma > 0].min(initial=np.inf))

    try:
        factor = units.get_conversion_factor(sigma_unit, value_unit, is_conserved_quantity)
    except units.IncompatibleUnitsError:
        raise InputError(
            f"{column.path}: {column} is in {sigma_unit}, and the readings in {value_unit}; "
            "set columns.sigma=none"
        ) from None
    return units.scale_values(sigma, factor)
