"""Conversion between local time and UTC, across daylight saving transitions.

All times are seconds since 1970. A local time is counted as if its clock showed UTC. In `series`,
the rows of one sensor have the same integer.
"""

from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.data.io.tables.table import Column
from fluxid_cli.data.io.time_strings import SECONDS_PER_HOUR, SECONDS_PER_MINUTE
from fluxid_cli.errors import InputError

# One zone for each widely used schedule of transitions.
_REPRESENTATIVE_ZONES = (
    "Europe/London",
    "Europe/Berlin",
    "Europe/Athens",
    "America/New_York",
    "America/Santiago",
    "Australia/Sydney",
    "Pacific/Auckland",
    "Asia/Jerusalem",
    "Africa/Cairo",
)
# If more of the time steps are not positive, the rows are unordered or replicated; heuristic.
_MAX_BACKWARD_FRACTION = 0.25


def load_timezone(name: str | None) -> tzinfo | None:
    """Return the IANA zone that `table.timezone` names, or None if the key is unset."""
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        expected = "a name such as Europe/Berlin, America/Chicago or UTC"
        raise InputError(f"table.timezone: expected {expected}, got {name!r}") from None


def convert_to_local(utc_seconds: float, zone: tzinfo) -> float:
    offset = datetime.fromtimestamp(utc_seconds, zone).utcoffset()
    return utc_seconds + (offset.total_seconds() if offset else 0)


def convert_to_utc(local_seconds: Floats, zone: tzinfo, first_occurrence: bool = True) -> Floats:
    """Convert local times to UTC, with NaN for a time that the clocks skipped.

    `first_occurrence` selects which of the two readings of a repeated hour is meant.
    """
    minute_starts = np.nan_to_num(local_seconds) // SECONDS_PER_MINUTE * SECONDS_PER_MINUTE
    distinct, index = np.unique(minute_starts, return_inverse=True)
    local = pd.to_datetime(distinct.astype(np.int64), unit="s")
    ambiguous = np.full(distinct.size, first_occurrence)
    utc = local.tz_localize(zone, ambiguous=ambiguous, nonexistent="NaT").tz_convert(None)
    return local_seconds + (utc - local).total_seconds().to_numpy()[index]


def order_rows_by_series(
    series: Integers, seconds: Floats, period: float | None = None
) -> tuple[Integers, Mask]:
    """Group the rows by sensor in file order, reversed if the file lists the newest first.

    Args:
        series: The sensor of each row, (rows,).
        seconds: The time of each row, (rows,).
        period: The seconds after which the clock wraps around, if it does.

    Returns:
        The row indices, and which of them follow a row of the same sensor.
    """
    order = np.argsort(series, kind="stable")
    steps = np.diff(seconds[order])[np.diff(series[order]) == 0]
    if period and (steps < 0).any():
        steps = (steps + period / 2) % period - period / 2
    if np.sign(steps).sum() < 0:
        order = order[::-1]
    return order, np.append(False, np.diff(series[order]) == 0)


def resolve_local_times(
    column: Column, series: Integers, local_seconds: Floats, zone: tzinfo
) -> Floats:
    """Convert a column's local times to UTC.

    In a repeated hour, the second occurrence begins where a sensor's times step back.

    Raises:
        InputError: If a time does not exist in `zone`, or a repeated hour is out of order.
    """
    utc_seconds = convert_to_utc(local_seconds, zone)
    if (is_skipped := np.isnan(utc_seconds)).any():
        raise column.make_error(is_skipped, f"{{}} does not exist in {zone}; check table.timezone")
    second_occurrence = convert_to_utc(local_seconds, zone, first_occurrence=False)
    order, _ = order_rows_by_series(series, local_seconds)
    ambiguous_rows = order[(utc_seconds != second_occurrence)[order]]

    # A group is the rows of one sensor in one repeated hour.
    steps = np.diff(local_seconds[ambiguous_rows], prepend=0)
    starts_series = np.diff(series[ambiguous_rows], prepend=-1) != 0
    starts_group = starts_series | (abs(steps) > SECONDS_PER_HOUR)
    is_backward = ~starts_group & (steps <= 0)
    backward_counts = pd.Series(is_backward).groupby(starts_group.cumsum()).cumsum().to_numpy()
    if (backward_counts > 1).any():
        raise column.make_error(
            np.isin(np.arange(local_seconds.size), ambiguous_rows[backward_counts > 1]),
            "{} is in the hour that repeats when daylight saving time ends; "
            "expected the rows of that hour in time order",
        )
    repeated_rows = ambiguous_rows[backward_counts > 0]
    utc_seconds[repeated_rows] = second_occurrence[repeated_rows]
    return utc_seconds


def reject_transitions(column: Column, series: Integers, local_seconds: Floats) -> None:
    """Raise InputError if times without a zone step back or skip an hour at a known transition."""
    order, continues_series = order_rows_by_series(series, local_seconds)
    if not continues_series.any():
        return
    times = local_seconds[order]
    steps = np.diff(times, prepend=0)
    median_step = np.median(abs(steps[continues_series]))
    is_ordered = np.mean(steps[continues_series] <= 0) <= _MAX_BACKWARD_FRACTION
    is_backward = is_ordered & (steps <= 0) & (steps >= -SECONDS_PER_HOUR)
    is_hour_longer = abs(steps - SECONDS_PER_HOUR - median_step) <= median_step / 2
    backward = np.flatnonzero(continues_series & is_backward)
    skipping = np.flatnonzero(continues_series & is_hour_longer & (median_step <= SECONDS_PER_HOUR))
    if not backward.size and not skipping.size:
        return

    for zone in map(ZoneInfo, _REPRESENTATIVE_ZONES):
        first = convert_to_utc(times[backward], zone)
        second = convert_to_utc(times[backward], zone, first_occurrence=False)
        elapsed = convert_to_utc(times[skipping], zone) - convert_to_utc(times[skipping - 1], zone)
        transitions = {
            "end": backward[abs(first - second) > 0],
            "begin": skipping[elapsed < steps[skipping] - 1],
        }
        for event, indices in transitions.items():
            if indices.size:
                raise column.make_error(
                    np.arange(local_seconds.size) == order[indices].min(),
                    f"daylight saving time seems to {event} at {{}}; set table.timezone to the "
                    "logger's zone, such as Europe/Berlin, or to UTC if its clock did not change",
                )
