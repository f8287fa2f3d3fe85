"""Interpretation of a column of dates, times of day or durations as seconds."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Literal

import numpy as np
import pandas as pd

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.config.settings import TableFormat
from fluxid_cli.data.io.daylight_saving import (
    convert_to_local,
    convert_to_utc,
    load_timezone,
    order_rows_by_series,
    reject_transitions,
    resolve_local_times,
)
from fluxid_cli.data.io.tables.cell_parsing import COMPACT_CLOCK, COMPACT_DATE, DURATION, is_missing
from fluxid_cli.data.io.tables.table import Column
from fluxid_cli.data.io.time_strings import (
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    SECONDS_PER_MINUTE,
    DateOrder,
    parse_duration,
    parse_timestamp,
    parse_timestamps,
)
from fluxid_cli.data.io.units import get_unit_axis, is_minutes

_AMBIGUOUS_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{2,4})")
_COMPACT_TIMESTAMP = re.compile(rf"{COMPACT_DATE}(?:{COMPACT_CLOCK})?(?:\.0)?")
_ELAPSED_TIME_NAME = re.compile(r"elapsed|duration|since", re.IGNORECASE)
_AMBIGUOUS_CLOCK_MESSAGE = "{} could be hours or minutes; set table.clock to hh:mm or mm:ss"
# If more of the time steps are negative, the rows are in no order at all; heuristic.
_MAX_BACKWARD_FRACTION = 1 / 3

TimeKind = Literal["durations", "times of day", "local dates", "dates with a time zone"]


@dataclass(frozen=True)
class TimeFormat:
    """How a file writes its times, so that a config key can be written in the same way."""

    kind: TimeKind
    origin: float = 0.0  # the time, in seconds, at which t = 0
    minutes_first: bool = False  # whether two fields are mm:ss
    date_order: DateOrder = "month_first"
    zone: tzinfo = UTC

    def parse_time(self, text: str, allow_next_day: bool) -> float:
        """Return `text` as t in seconds, or NaN if it does not have this format.

        A time of day is on the day of the origin. If it precedes the origin and `allow_next_day`
        is set, it is on the next day.
        """
        if DURATION.fullmatch(text):
            seconds = parse_duration(text, self.minutes_first)
            if self.kind == "durations" or np.isnan(seconds):
                return seconds
            local_origin = convert_to_local(self.origin, self.zone)
            seconds += local_origin // SECONDS_PER_DAY * SECONDS_PER_DAY
            if allow_next_day and seconds < local_origin:
                seconds += SECONDS_PER_DAY
        elif "dates" in self.kind:
            seconds, utc_offset = parse_timestamp(text, self.date_order)
            if not np.isnan(utc_offset):
                return seconds - utc_offset - self.origin
        else:
            return np.nan
        return convert_to_utc(np.array([seconds]), self.zone)[0].item() - self.origin

    def is_compact_timestamp(self, number: float) -> bool:
        """Return whether a config value such as 202305042200 is a date in this format."""
        return "dates" in self.kind and bool(_COMPACT_TIMESTAMP.fullmatch(f"{number:.15g}"))


def has_clock_times(column: Column) -> bool:
    """Return whether a column holds dates or clock times rather than plain numbers.

    A number such as 202305042200 is a date, unless the header gives it a unit.
    """
    if column.is_clock or get_unit_axis(column.heading.unit) or not column.sample:
        return column.is_clock
    is_six_digits = all(re.fullmatch(r"\d{6}", cell) for cell in column.sample)
    if "date" in column.name.lower() and is_six_digits:
        raise column.make_error(column.text != "", "expected a date with a four-digit year, got {}")
    has_equal_lengths = len({len(cell) for cell in column.sample}) == 1
    return has_equal_lengths and all(_COMPACT_TIMESTAMP.fullmatch(cell) for cell in column.sample)


def parse_time_column(
    column: Column, series: Integers, table_format: TableFormat
) -> tuple[Floats, TimeFormat]:
    """Parse a column of dates, times of day or durations.

    Args:
        column: The cells.
        series: The sensor of each row, (rows,). Each sensor's row order shows where a clock wraps.
        table_format: The `table` keys of the config.

    Returns:
        The seconds of each row, NaN in missing cells, and the format. Dates count from 1970, times
        of day from the first midnight, and durations from zero.

    Raises:
        InputError: If a cell is invalid, or the column is ambiguous without a `table` key.
    """
    clock_time_count = sum(bool(DURATION.fullmatch(cell)) for cell in column.sample)
    if 2 * clock_time_count > len(column.sample):
        seconds, time_format = _parse_clock_column(column, series, table_format)
    else:
        seconds, time_format = _parse_date_column(column, series, table_format)
    if time_format.kind == "durations":
        return seconds, time_format
    return seconds, replace(time_format, origin=float(np.nanmin(seconds)))


def _validate_parsed_rows(column: Column, seconds: Floats) -> Mask:
    """Return the mask of parsed rows, after checking that all other cells are missing values."""
    is_parsed = ~np.isnan(seconds)
    is_invalid = ~is_parsed
    is_invalid[~is_parsed] = [not is_missing(cell) for cell in column.text[~is_parsed]]
    if is_invalid.any():
        message = "expected a date or a clock time in the format of the other rows, got {}"
        raise column.make_error(is_invalid, message)
    return is_parsed


def _parse_clock_column(
    column: Column, series: Integers, table_format: TableFormat
) -> tuple[Floats, TimeFormat]:
    """Parse clock times without dates, and unwrap them at midnight or at the full hour."""
    cell_index, cells = pd.factorize(column.text)
    time_format = _detect_clock_format(column, cells, table_format)
    seconds = np.array([parse_duration(cell, time_format.minutes_first) for cell in cells])
    seconds = seconds[cell_index]
    rows = _validate_parsed_rows(column, seconds)
    if time_format.kind == "times of day":
        seconds[rows] = _unwrap_midnight(column.take(rows), series[rows], seconds[rows])
    elif time_format.minutes_first:
        if seconds[rows].max() < SECONDS_PER_HOUR:
            unwrapped = _unwrap_periodic(series[rows], seconds[rows], SECONDS_PER_HOUR)
            if unwrapped is not None:
                seconds[rows] = unwrapped
        elif _has_minutes_stored_as_hours(column.take(rows), seconds[rows], table_format):
            seconds /= SECONDS_PER_MINUTE
    return seconds, time_format


def _detect_clock_format(
    column: Column, cells: np.ndarray, table_format: TableFormat
) -> TimeFormat:
    """Take `10:30` for a time of day, unless the header, `table.clock` or other cells disagree."""
    matches = [match for cell in cells if (match := DURATION.fullmatch(cell))]
    two_field_times = [
        match["clock"] for match in matches if match["clock"].count(":") == 1 and not match["days"]
    ]
    unit = column.heading.unit.lower()
    if table_format.clock:
        return TimeFormat("durations", minutes_first=table_format.clock == "mm:ss")

    has_fractions = any(re.search(r"[.,]\d", time) for time in two_field_times)
    implies_minutes = is_minutes(unit) or re.match(r"m+(?:in)?:s", unit) or has_fractions
    if implies_minutes and (two_field_times or ":" in unit):
        return TimeFormat("durations", minutes_first=True)

    is_elapsed = _ELAPSED_TIME_NAME.search(column.name) or any(
        match["days"] or parse_duration(match[0]) > SECONDS_PER_DAY for match in matches
    )
    if not is_elapsed:
        return TimeFormat("times of day")
    if two_field_times and not unit.startswith("h"):
        raise column.make_error(column.text == max(two_field_times), _AMBIGUOUS_CLOCK_MESSAGE)
    return TimeFormat("durations")


def _has_minutes_stored_as_hours(
    column: Column, seconds: Floats, table_format: TableFormat
) -> bool:
    """Detect mm:ss typed into a spreadsheet, which stores 10:30 as 10:30:00 under any header."""
    if (seconds % SECONDS_PER_MINUTE).any() or any(cell.count(":") < 2 for cell in column.sample):
        return False
    if not table_format.clock:
        raise column.make_error(seconds >= SECONDS_PER_HOUR, _AMBIGUOUS_CLOCK_MESSAGE)
    return True


def _unwrap_periodic(series: Integers, seconds: Floats, period: int) -> Floats | None:
    """Add `period` seconds at each wrap-around of the clock.

    Returns None if the clock never wraps, or if a sensor's rows are otherwise out of order.
    """
    order, continues_series = order_rows_by_series(series, seconds, period)
    times = seconds[order]
    steps = np.diff(times, prepend=0)
    is_wrap = continues_series & (steps < 0)
    if not is_wrap.any():
        return None
    if (steps[is_wrap] > -period / 2).any() or steps[continues_series].max() > period / 2:
        return None

    series_start = np.maximum.accumulate(np.where(continues_series, 0, np.arange(order.size)))
    wrap_counts = is_wrap.cumsum()
    wrap_counts -= wrap_counts[series_start]
    # Each sensor starts within half a period of the first sensor.
    wrap_counts += ((times[0] - times[series_start]) / period).round().astype(int)
    unwrapped = np.empty(order.size)
    unwrapped[order] = times + period * (wrap_counts - wrap_counts.min())
    return unwrapped


def _unwrap_midnight(column: Column, series: Integers, seconds: Floats) -> Floats:
    """Continue times of day past midnight, or raise InputError if their order is ambiguous."""
    unwrapped = _unwrap_periodic(series, seconds, SECONDS_PER_DAY)
    if unwrapped is not None:
        return unwrapped

    advice = "add the dates, or set table.clock=hh:mm if the clock does not wrap"
    distinct = np.unique(seconds)
    midnight_gap = distinct[0] + SECONDS_PER_DAY - distinct[-1]
    if distinct.size > 1 and np.diff(distinct).max() > 2 * midnight_gap > 0:
        message = f"{{}} seems to lie past midnight; {advice}"
        raise column.make_error(seconds == distinct[0], message)

    order, continues_series = order_rows_by_series(series, seconds)
    is_backward = continues_series & (np.diff(seconds[order], prepend=0) < 0)
    if 0 < is_backward.sum() <= _MAX_BACKWARD_FRACTION * continues_series.sum():
        message = f"{{}} seems to lie past noon or midnight; {advice}"
        raise column.make_error(seconds == seconds[order][is_backward][0], message)
    return seconds


def _parse_date_column(
    column: Column, series: Integers, table_format: TableFormat
) -> tuple[Floats, TimeFormat]:
    """Parse timestamps, as UTC if they or `table.timezone` give a zone, and else as local times."""
    cell_index, cells = pd.factorize(column.text)
    date_order = _detect_date_order(column, cell_index, cells, table_format.dates)
    local_seconds, utc_offsets = (
        array[cell_index] for array in parse_timestamps(cells, date_order)
    )
    is_parsed = _validate_parsed_rows(column, local_seconds)
    is_local = is_parsed & np.isnan(utc_offsets)

    zone = load_timezone(table_format.timezone)
    if zone is None and np.array_equal(is_local, is_parsed):
        reject_transitions(column.take(is_local), series[is_local], local_seconds[is_local])
        return local_seconds, TimeFormat("local dates", date_order=date_order)

    seconds = local_seconds - utc_offsets
    if is_local.any():
        if zone is None:
            message = "{} has no time zone, but other rows have one; set table.timezone"
            raise column.make_error(is_local, message)
        seconds[is_local] = resolve_local_times(
            column.take(is_local), series[is_local], local_seconds[is_local], zone
        )
    if zone is None:
        first_offset = np.fmod(utc_offsets[np.nanargmin(seconds)], SECONDS_PER_DAY)
        zone = timezone(timedelta(seconds=first_offset))
    return seconds, TimeFormat("dates with a time zone", date_order=date_order, zone=zone)


def _detect_date_order(
    column: Column, cell_index: Integers, cells: np.ndarray, configured_order: DateOrder | None
) -> DateOrder:
    """Determine the field order of dates such as 01/02/24, or raise InputError if it is ambiguous.

    `cells` are the column's distinct cells, and `cell_index` (rows,) indexes them.
    """
    matches = [_AMBIGUOUS_DATE.match(cell) for cell in cells]
    fields = np.array([list(map(int, match.groups())) if match else [0, 0, 0] for match in matches])
    exceeds_months = fields[:, :2] > 12
    order: DateOrder = configured_order or (
        "day_first" if exceeds_months[:, 0].any() else "month_first"
    )
    month_field = 0 if order == "month_first" else 1
    if exceeds_months[:, month_field].any():
        message = f"expected the {order.replace('_', ' ')}, as in other rows, got {{}}"
        raise column.make_error(exceeds_months[cell_index, month_field], message)

    is_ambiguous = fields[:, 1] > 0
    dates = np.unique(fields[is_ambiguous], axis=0)
    if configured_order or len(dates) < 2:
        return order
    if _may_be_year_first(dates) or not exceeds_months.any():
        raise column.make_error(
            is_ambiguous[cell_index],
            "{} is an ambiguous date; set table.dates to day_first, month_first or year_first",
        )
    return order


def _may_be_year_first(dates: Integers) -> bool:
    """Return whether the last field of the distinct `dates` (dates, 3) may be the day.

    It may if it is small and changes, unless the record just passes a new year.
    """
    last_fields = dates[:, 2]
    if not np.ptp(last_fields) or last_fields.max() > 31:
        return False
    leading_fields = [
        {tuple(date) for date in dates[last_fields == last_field, :2]}
        for last_field in np.unique(last_fields)
    ]
    is_new_year = np.ptp(last_fields) == 1 and not set.intersection(*leading_fields) and 12 in dates
    return not is_new_year
