"""Conversion of date, clock-time and duration strings to seconds.

pandas parses every date, and local ISO 8601 timestamps as a whole. Other clock times and UTC
offsets are split here, because pandas rejects 24:00 and mm:ss, reads the duration 0:00:01,5 as
15 s, and reverses the sign of UTC+02.
"""

import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from fluxid_cli.arrays import Floats
from fluxid_cli.data.io.tables.cell_parsing import DURATION, TIMESTAMP

SECONDS_PER_MINUTE = 60
SECONDS_PER_HOUR = 60 * SECONDS_PER_MINUTE
SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR

DateOrder = Literal["day_first", "month_first", "year_first"]

_LOCAL_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?")
_EPOCH = np.datetime64(0, "us")
_CLOCK_FIELD_LIMIT = 61  # exclusive, for minutes and seconds; it admits a leap second


def parse_timestamps(cells: Sequence[str] | np.ndarray, order: DateOrder) -> tuple[Floats, Floats]:
    """Apply `parse_timestamp` to all `cells`, and return its two results as arrays.

    Local ISO 8601 timestamps are parsed in one pandas call, which is about 12 times faster.
    """
    iso_cells = [cell if _LOCAL_ISO_TIMESTAMP.fullmatch(cell) else None for cell in cells]
    timestamps = pd.to_datetime(iso_cells, format="ISO8601", errors="coerce")
    local_seconds = (timestamps.to_numpy("datetime64[us]") - _EPOCH) / np.timedelta64(1, "s")
    utc_offsets = np.full(len(cells), np.nan)
    for index in np.flatnonzero(np.isnan(local_seconds)).tolist():
        local_seconds[index], utc_offsets[index] = parse_timestamp(cells[index], order)
    return local_seconds, utc_offsets


def parse_timestamp(text: str, order: DateOrder) -> tuple[float, float]:
    """Parse a date with an optional clock time and UTC offset.

    Returns:
        The local time in seconds since 1970, or NaN if `text` is invalid; and the UTC offset in
        seconds, or NaN if `text` states none.
    """
    match = TIMESTAMP.fullmatch(text)
    if not match:
        return np.nan, np.nan
    time_of_day = _parse_clock_time(match["clock"]) if match["clock"] else 0
    if time_of_day > SECONDS_PER_DAY:
        time_of_day = np.nan
    utc_offset = _parse_utc_offset(match["zone"]) if match["zone"] else np.nan
    return _parse_date(match["date"], order) + time_of_day, utc_offset


def parse_duration(text: str, minutes_first: bool = False) -> float:
    """Return a clock time with an optional day count in seconds, or NaN if `text` is invalid.

    If `minutes_first`, two fields without a day count are mm:ss rather than hh:mm.
    """
    match = DURATION.fullmatch(text)
    if not match:
        return np.nan
    if match["days"]:
        return SECONDS_PER_DAY * int(match["days"]) + _parse_clock_time(match["clock"])
    return _parse_clock_time(match["clock"], minutes_first)


@lru_cache(4096)
def _parse_date(text: str, order: DateOrder) -> float:
    """Return the midnight at the start of a date in seconds since 1970, or NaN."""
    starts_with_year = text[:4].isdigit()
    with warnings.catch_warnings(action="ignore"):
        date = pd.to_datetime(
            text,
            errors="coerce",
            dayfirst=order == "day_first" and not starts_with_year,
            yearfirst=order == "year_first",
        )
    return np.nan if pd.isna(date) else date.timestamp()


def _parse_clock_time(text: str, minutes_first: bool = False) -> float:
    """Return a time such as 10:30:15,5, 1:30 PM or 103015 in seconds, or NaN if out of range."""
    field_pattern = r"\d+(?:\.\d+)?" if ":" in text else r"\d\d"
    fields = [float(field) for field in re.findall(field_pattern, text.replace(",", "."))]
    if max(fields[1:], default=0) >= _CLOCK_FIELD_LIMIT:
        return np.nan
    if meridiem := re.search(r"[ap]", text.lower()):
        fields[0] %= 12
        if meridiem[0] == "p":
            fields[0] += 12
    if minutes_first and len(fields) == 2:
        fields.insert(0, 0.0)
    hours, minutes, seconds = [*fields, 0, 0][:3]
    return SECONDS_PER_HOUR * hours + SECONDS_PER_MINUTE * minutes + seconds


def _parse_utc_offset(text: str) -> float:
    """Return an offset such as Z, +0200 or GMT-05:00 in seconds east of Greenwich."""
    digits = re.sub(r"\D", "", text)
    magnitude = _parse_clock_time(digits) if digits else 0
    return -magnitude if "-" in text else magnitude
