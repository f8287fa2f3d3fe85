"""Reading a flood's history: volumes, rates, fractions and pressure drops over time."""

import re

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.config.settings import HISTORY_COLUMNS, FileKeys
from fluxid_cli.data.io import units
from fluxid_cli.data.io.deduplication import sort_and_deduplicate
from fluxid_cli.data.io.layouts.base import select_column
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.io.tables.headers import Heading
from fluxid_cli.data.io.tables.table import Column, Table, collect_notes, format_columns
from fluxid_cli.data.io.time_parsing import TimeFormat, has_clock_times, parse_time_column

# By role: a unit that the column's must convert to, and the name of its dimension.
_EXPECTED_UNITS = {
    "injected": ("cm3", "a volume"),
    "produced": ("cm3", "a volume"),
    "rate": ("cm3/h", "a volume per time"),
    "pressure_drop": ("bar", "a pressure"),
}
# By role, in order of precedence: words of a header that identify it.
_HEADER_PATTERNS = {
    "rate": r"rate|q",
    "fraction": r"frac\w*|fw|fo|fg",
    "pressure_drop": r"dp|δp|deltap?|press\w*|drop",
    "injected": r"inj\w*|in$|pumped|pvi|wi",
    "produced": r"prod\w*|out$|recover\w*|np|effluent",
}
# Of the duration. It orders two rows of one time, and is far below any sampling interval.
_REPEATED_TIME_OFFSET = 1e-9


def find_history_columns(table: Table, keys: FileKeys) -> dict[str, Column]:
    """Return the columns by role: as `keys` states them, or else by header, or else by unit."""
    choices = {role: getattr(keys.columns, role) for role in ("t", *HISTORY_COLUMNS)}
    columns = {
        role: table.find_column(f"columns.{role}", choice)
        for role, choice in choices.items()
        if choice not in (None, "none")
    }
    for role in (role for role, choice in choices.items() if choice is None):
        unassigned = [column for column in table.value_columns if column not in columns.values()]
        if role == "t":
            candidates = [column for column in unassigned if column.role == "t"]
        else:
            candidates = [column for column in unassigned if _infer_role(column) == role]
        if not candidates and role == keys.measures and len(unassigned) == 1:
            candidates = unassigned
        if selected := select_column(role, candidates):
            columns[role] = selected
        elif candidates:
            raise table.make_error(f"set columns.{role} to one of {format_columns(candidates)}")
    return columns


def read_history(table: Table, keys: FileKeys) -> list[MeasurementSeries]:
    """Return a series for each history column, in the units of the file."""
    columns = find_history_columns(table, keys)
    time_column = columns.pop("t", None)
    if not time_column or not columns:
        missing_key = "columns.t" if columns else "columns.produced or .pressure_drop"
        raise table.make_error(
            f"the header does not identify the columns; set {missing_key} to one of "
            f"{format_columns(table.value_columns)}"
        )
    t, time_unit, clock = _parse_times(table, time_column, keys)
    used_columns = time_column, *columns.values()
    unused_columns = [c for c in table.columns if c.sample and c not in used_columns]

    history: list[MeasurementSeries] = []
    for role, column in columns.items():
        values, unit = column.parse_numbers(missing=keys.missing)
        _check_unit(table, role, column, unit)
        description = f"{role} is {column}"
        series = MeasurementSeries(
            path=table.path,
            t=t,
            x=np.zeros(t.size),
            c=values,
            sigma=np.zeros(t.size),
            rows=time_column.rows,
            headings={
                "t": Heading(time_column.heading.name, time_unit),
                role: Heading(column.heading.name, unit),
            },
            layout_description=description if history else f"t is {time_column}, {description}",
            notes=[] if history else collect_notes(table, unused_columns),
            clock=clock,
            measures=role,
        )
        history.append(sort_and_deduplicate(series, keys.table, unused_columns))
    return history


def _infer_role(column: Column) -> str | None:
    name, unit = column.heading
    words = " ".join(re.findall(r"[^\W\d_]+", name.lower()))
    for role, pattern in _HEADER_PATTERNS.items():
        if re.search(rf"\b(?:{pattern})\b", words):
            return role
    for role in ("rate", "pressure_drop", "produced"):
        if units.is_convertible(unit, _EXPECTED_UNITS[role][0]):
            return role
    return None


def _parse_times(
    table: Table, column: Column, keys: FileKeys
) -> tuple[Floats, str, TimeFormat | None]:
    """Return the times, their unit, and their format if they are dates or clock times."""
    clock = None
    if has_clock_times(column):
        seconds, clock = parse_time_column(column, np.zeros(column.rows.size, int), keys.table)
        t = seconds - clock.origin
        unit = "s"
    else:
        t, unit = column.parse_numbers()
    if units.get_unit_axis(unit) != "t":
        raise table.make_error(f"{column}: expected a unit of time in its header, such as [h]")
    # A logger writes a change of rate as two rows with the same time.
    is_repeated = np.append(False, np.diff(t) == 0)
    offset = _REPEATED_TIME_OFFSET * (np.nanmax(t) - np.nanmin(t))
    return np.where(is_repeated, t + offset, t), unit, clock


def _check_unit(table: Table, role: str, column: Column, unit: str) -> None:
    if role not in _EXPECTED_UNITS:
        return
    example, dimension = _EXPECTED_UNITS[role]
    if not units.is_convertible(re.sub(r"(?i)^pv", "cm3", unit), example):
        actual = f", got [{unit}]" if unit else " in its header"
        raise table.make_error(
            f"{column}: expected the unit of {dimension}, such as [{example}]{actual}"
        )
