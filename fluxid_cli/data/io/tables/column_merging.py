"""Merging of columns that are parts of one value: a date and a time, or a number and a unit."""

import re
from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from fluxid_cli.data.io.tables.cell_parsing import CLOCK, COMPACT_DATE, DATE, is_missing
from fluxid_cli.data.io.tables.table import Column, Table
from fluxid_cli.data.io.units import get_unit_axis

_DATE_AT_MIDNIGHT = re.compile(rf"({DATE}|{COMPACT_DATE})(?:[T ]0?0:00(?::00(?:\.0+)?)?)?")
# For each field of a timestamp: the column names that denote it, and its valid values.
_TIME_FIELDS = {
    "year": (("year", "yr", "yyyy"), range(1900, 2200)),
    "month": (("month", "mon", "mo"), range(1, 13)),
    "day": (("day", "dd", "days"), range(100_000)),  # of the month, or elapsed
    "day_of_year": (("doy", "jday", "yday", "dayofyear", "julianday"), range(1, 367)),
    "hour": (("hour", "hr", "hh", "hours"), range(25)),
    "minute": (("minute", "min", "minutes"), range(60)),
    "second": (("second", "sec", "ss", "seconds"), range(61)),
}
# A header's statement of how clock times are packed into digits, as in `Time (hhmm)` or `min.s`.
_DIGIT_FORMAT = re.compile(r"hhmmss|hhmm|mmss|m+(?:in)?\.s|h+\.m")
_PACKED_CLOCK = re.compile(r"\d+(?:\.\d\d?)?")
_UNIT_COLUMN_NAME = re.compile(r"(?P<quantity>.*?)[\W_]*(?:\b|_)(?:units?|uom)", re.IGNORECASE)


class _MergedColumn(NamedTuple):
    """The columns to merge, and the cells that replace them."""

    parts: list[Column]
    cells: list[str]


def merge_split_columns(table: Table) -> Table:
    """Merge date and time fields into one column, and each unit column into its numbers."""
    if time := _merge_time_columns(table.columns):
        name = " + ".join(part.name for part in time.parts).strip(" +")
        table = _replace_columns(table, time, name)
    for column in table.columns:
        if quantity := _merge_unit_column(column, table):
            table = _replace_columns(table, quantity, quantity.parts[0].name)
    return table


def _replace_columns(table: Table, merged: _MergedColumn, name: str) -> Table:
    first, *others = merged.parts
    new_column = replace(first, name=name, cells=np.array(merged.cells, object))
    columns = [
        new_column if column is first else column
        for column in table.columns
        if column not in others
    ]
    return replace(table, columns=columns)


def _matches_sample(column: Column, pattern: str | re.Pattern[str]) -> bool:
    return bool(column.sample) and all(re.fullmatch(pattern, cell) for cell in column.sample)


def _merge_time_columns(columns: list[Column]) -> _MergedColumn | None:
    """Return the merged times, or None if the time column needs no rewriting."""
    fields = _find_time_fields(columns)
    dates = _merge_date_columns(columns, fields)
    clock = _merge_clock_columns(columns, fields, dates)
    if dates and clock:
        cells = [
            f"{day} {time}" if time else ""
            for day, time in zip(dates.cells, clock.cells, strict=True)
        ]
        return _MergedColumn(dates.parts + clock.parts, cells)
    if dates and len(dates.parts) > 1:
        return dates
    if clock and (len(clock.parts) > 1 or _get_declared_digit_format(clock.parts[0])):
        return clock
    return None


def _find_time_fields(columns: list[Column]) -> dict[str, Column]:
    """Return the integer columns that hold a field of a timestamp, by field."""
    fields = {}
    for column in columns:
        name = re.sub(r"[\W_]", "", column.name.lower())
        for field, (names, valid_values) in _TIME_FIELDS.items():
            is_candidate = name in names and _matches_sample(column, r"\d{1,6}")
            if is_candidate and all(int(cell) in valid_values for cell in column.sample):
                fields[field] = column
    return fields


def _format_rows(template: str, *parts: Column) -> _MergedColumn:
    """Fill `template` with each row of the forward-filled `parts`; blank where a part is blank."""
    rows = zip(*(part.forward_fill().text for part in parts), strict=True)
    return _MergedColumn(list(parts), [template.format(*row) if all(row) else "" for row in rows])


def _merge_date_columns(columns: list[Column], fields: dict[str, Column]) -> _MergedColumn | None:
    """Return each row's date, or its elapsed days if the table has no year."""
    if {"year", "month", "day"} <= fields.keys():
        return _format_rows("{}-{}-{}", fields["year"], fields["month"], fields["day"])
    for column in columns:
        if _matches_sample(column, _DATE_AT_MIDNIGHT):
            return _MergedColumn([column], list(map(_strip_midnight, column.forward_fill().text)))
    day = fields.get("day_of_year") or fields.get("day")
    if "month" in fields or not day:
        return None
    if "year" not in fields:
        return _format_rows("{} days", day)
    parts, cells = _format_rows("{} {}", fields["year"], day)
    return _MergedColumn(parts, list(map(_convert_day_of_year, cells)))


def _strip_midnight(cell: str) -> str:
    match = _DATE_AT_MIDNIGHT.fullmatch(cell)
    return match[1] if match else cell


def _convert_day_of_year(cell: str) -> str:
    """Convert `2024 73` to `2024-03-13`. Other text is left for the time parser to reject."""
    match = re.fullmatch(r"([12]\d{3}) (\d{1,3})", cell)
    if not match:
        return cell
    year, day_of_year = map(int, match.groups())
    return str(date(year, 1, 1) + timedelta(days=day_of_year - 1))


def _merge_clock_columns(
    columns: list[Column], fields: dict[str, Column], dates: _MergedColumn | None
) -> _MergedColumn | None:
    """Return each row's clock time.

    Bare digits are a clock time if the header gives their format, or if they are next to the
    dates and all valid as one.
    """
    next_to_dates = []
    if dates:
        date_number = dates.parts[-1].number
        next_to_dates = [column for column in columns if abs(column.number - date_number) == 1]
    for column in next_to_dates:
        if _matches_sample(column, CLOCK):
            return _MergedColumn([column], list(column.text))

    hour, minute, second = map(fields.get, ("hour", "minute", "second"))
    if hour and minute and second:
        return _format_rows("{}:{}:{}", hour, minute, second)
    if hour and minute:
        return _format_rows("{}:{}:0", hour, minute)
    if hour:
        return _format_rows("{}:0:0", hour)
    if minute and second:
        return _format_rows("0 days 0:{}:{}", minute, second)

    for column in columns:
        digit_format = _get_declared_digit_format(column)
        if not digit_format and column in next_to_dates:
            digit_format = _infer_digit_format(column)
        pattern = _PACKED_CLOCK if "." in digit_format else r"\d+"
        if digit_format and _matches_sample(column, pattern):
            cells = [_unpack_clock_digits(cell, digit_format) for cell in column.text]
            return _MergedColumn([column], cells)
    return None


def _get_declared_digit_format(column: Column) -> str:
    match = _DIGIT_FORMAT.search(column.name.lower())
    return match[0] if match else ""


def _infer_digit_format(column: Column) -> str:
    """Return "hhmm" or "hhmmss" if a time column's digits are all valid as such, or else ""."""
    has_minutes = max(map(len, column.sample), default=0) > len("hh")
    if column.name.lower() not in ("time", "hour") or not has_minutes:
        return ""
    for digit_format, field_count in (("hhmm", 1), ("hhmmss", 2)):
        pattern = rf"(?:[01]\d|2[0-4])(?:[0-5]\d){{{field_count}}}"
        if all(re.fullmatch(pattern, cell.zfill(len(digit_format))) for cell in column.sample):
            return digit_format
    return ""


def _unpack_clock_digits(cell: str, digit_format: str) -> str:
    """Insert colons: `705` in the format "hhmm" becomes `07:05`."""
    if not _PACKED_CLOCK.fullmatch(cell):
        return cell
    integer_part, _, fraction = cell.partition(".")
    if "." in digit_format:
        digits = integer_part + fraction.ljust(2, "0")
    else:
        digits = integer_part.zfill(len(digit_format))
    leading, last_field = digits[:-2], digits[-2:]
    if digit_format == "hhmmss":
        return f"{leading[:-2]}:{leading[-2:]}:{last_field}"
    if digit_format.startswith("m"):
        hours, minutes = divmod(int(leading), 60)
        return f"0 days {hours}:{minutes}:{last_field}"
    return f"{leading}:{last_field}"


def _merge_unit_column(unit_column: Column, table: Table) -> _MergedColumn | None:
    """Append a column of units to the numbers that it describes, if it is such a column.

    Those numbers are in the column that its header names, or else in one whose role suits the
    units, or else in one without a role. The nearest candidate wins.
    """
    match = _UNIT_COLUMN_NAME.fullmatch(unit_column.name)
    if not match or not unit_column.sample or unit_column.has_values:
        return None
    prefix = match["quantity"].lower()
    role = get_unit_axis(unit_column.sample[0]) or "c"
    columns = table.value_columns
    candidates = (
        [column for column in columns if prefix and column.name.lower().startswith(prefix)]
        or [column for column in columns if column.role == role]
        or [column for column in columns if column.role is None]
    )
    if not candidates:
        return None
    # The offset of 0.5 breaks a tie in favour of the column on the left.
    numbers = min(candidates, key=lambda column: abs(column.number - unit_column.number + 0.5))
    cells = [
        number if is_missing(number) or is_missing(unit) else f"{number} {unit}"
        for number, unit in zip(numbers.text, unit_column.text, strict=True)
    ]
    return _MergedColumn([numbers, unit_column], cells)
