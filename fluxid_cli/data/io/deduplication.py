"""Sorting of readings, and removal of missing values and duplicates."""

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.config.settings import TableFormat
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.io.tables.table import Column
from fluxid_cli.data.io.time_strings import SECONDS_PER_DAY
from fluxid_cli.errors import InputError
from fluxid_cli.formatting import format_count

# In the file's units. A larger value is a missing-value sentinel, such as NetCDF's 1e37. Heuristic.
_MAX_MAGNITUDE = 1e29
# Conventional sentinels. They mark a missing time only if no other time is negative.
_TIME_SENTINELS = (-999, -9999)


def sort_and_deduplicate(
    series: MeasurementSeries, table_format: TableFormat, unused_columns: list[Column]
) -> MeasurementSeries:
    """Sort by time and position, and drop missing values and exact duplicates with a note.

    Args:
        series: Readings in the order of the file.
        table_format: With `repeats="keep"`, different values at one (t, x) are all kept.
        unused_columns: Searched for a run identifier to suggest if readings conflict.

    Raises:
        InputError: If every value is missing, a time or position is invalid, or two readings
            at one (t, x) differ.
    """
    is_padding = np.isnan(series.t) & np.isnan(series.c)  # past the end of a short column
    series = series.take(~is_padding)
    is_missing = np.isnan(series.c) | (abs(series.c) > _MAX_MAGNITUDE)
    series = series.drop(is_missing, format_count(is_missing.sum(), "blank or missing reading"))
    if not series.c.size:
        raise InputError(f"{series.path}: every reading is blank")
    _check_coordinates(series)

    series = series.take(np.lexsort((series.rows, series.c, series.x, series.t)))
    is_duplicate = _equals_previous(series.t, series.x, series.c)
    series = series.drop(is_duplicate, format_count(is_duplicate.sum(), "exact duplicate"))

    if series.measures == "front":  # x is the measured value
        is_conflict = _equals_previous(series.t)
    else:
        is_conflict = _equals_previous(series.t, series.x)
    if is_conflict.any() and table_format.repeats != "keep":
        raise _make_conflict_error(series, is_conflict, unused_columns)
    return series


def _check_coordinates(series: MeasurementSeries) -> None:
    is_missing = np.isnan(series.t + series.x)
    is_sentinel = np.isin(series.t, _TIME_SENTINELS)
    if (series.t[~is_sentinel] >= 0).all():
        is_missing |= is_sentinel
    if is_missing.any():
        raise series.make_error(is_missing, "a reading has no time or no position")
    is_too_large = np.maximum(abs(series.t), abs(series.x)) > _MAX_MAGNITUDE
    if is_too_large.any():
        raise series.make_error(is_too_large, f"expected numbers below {_MAX_MAGNITUDE:g}")


def _equals_previous(*arrays: Floats) -> Mask:
    """Return where every array repeats its previous element."""
    return np.append(False, np.all([np.diff(array) == 0 for array in arrays], axis=0))


def _make_conflict_error(
    series: MeasurementSeries, is_conflict: Mask, unused_columns: list[Column]
) -> InputError:
    """Describe the conflict that comes first in the file, and how to resolve it."""
    indices = np.flatnonzero(is_conflict)
    index = indices[np.maximum(series.rows[indices], series.rows[indices - 1]).argmin()]
    first_row, second_row = sorted(series.rows[index - 1 : index + 1])
    is_front = series.measures == "front"

    coordinates = _format_coordinate(series, "t", series.t[index])
    if not is_front:
        coordinates += ", " + _format_coordinate(series, "x", series.x[index])

    hints = []
    if series.clock and "dates" in series.clock.kind and not (series.t % SECONDS_PER_DAY).any():
        hints.append("the dates have no time of day: add it as hh:mm, in their column or the next")
    for column in unused_columns:
        cells = column.text[np.isin(column.rows, (first_row, second_row))]
        if len(set(cells)) > 1 and column.is_categorical:
            if not is_front:
                hints.append(f"if {column} identifies experiments, set columns.run={column.number}")
            hints.append(f"to select a subset, set 'table.only={{{column.name}:{cells[0]}}}'")
            break
    hints.append("if both are readings of one experiment, set table.repeats=keep")

    origin = f"row {first_row}" if first_row != second_row else "another column"
    return InputError(
        f"{series.path}, row {second_row}: a second value at {coordinates}, "
        f"which differs from that of {origin}; {'; '.join(hints)}"
    )


def _format_coordinate(series: MeasurementSeries, axis: str, value: float) -> str:
    unit = series.headings[axis].unit if axis in series.headings else ""
    return f"{axis} = {value:.10g} {unit}".removesuffix(" -").rstrip()
