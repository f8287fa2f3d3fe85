"""The long layout: one row per reading."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fluxid_cli.config.settings import Columns
from fluxid_cli.data.io.layouts.base import (
    POSITIONS_HINT,
    Layout,
    exclude_columns,
    filter_by_role,
    select_column,
)
from fluxid_cli.data.io.tables.table import MAX_LISTED_COLUMNS, Column, Table, format_columns
from fluxid_cli.errors import InputError, require

# Names that may mean c, but also a speed or sulphur.
_AMBIGUOUS_C_NAMES = ("u", "s")
# A coordinate column with this fraction of blank cells is forward-filled: merged cells that span
# two or more rows leave at least half of them blank.
_MIN_MERGED_BLANK_FRACTION = 0.5


def build_long_layout(
    table: Table,
    column_keys: Columns,
    assigned: dict[str, Column],
    unassigned: list[Column],
    required_roles: tuple[str, ...],
) -> Layout:
    """Find a column for each required role, by header or else by order, and any sigma column.

    Args:
        table: The parsed columns.
        column_keys: The `columns.*` keys.
        assigned: Columns whose role is already decided.
        unassigned: The remaining columns of values.
        required_roles: ("t", "x", "c"), or ("t", "x") for a front. The last is the measured value.
    """
    by_role = dict(assigned)
    searched_roles = required_roles if column_keys.sigma == "none" else (*required_roles, "sigma")
    has_too_few_columns = len(unassigned) + len(assigned) < len(required_roles)
    for role in searched_roles:
        candidates = filter_by_role(exclude_columns(unassigned, by_role.values()), role)
        if not candidates and role != "sigma" and has_too_few_columns:
            # Accept a column of text, so that parsing it names the first invalid cell.
            candidates = filter_by_role(exclude_columns(table.columns, table.value_columns), role)
        if role == "c" and any(column.role is None for column in unassigned):
            candidates = [
                column
                for column in candidates
                if column.heading.name.lower() not in _AMBIGUOUS_C_NAMES
            ]
        if selected := select_column(role, candidates):
            by_role.setdefault(role, selected)
    by_role |= _assign_by_order(table, by_role, unassigned, required_roles)

    used = {role: by_role[role] for role in (*required_roles, "sigma") if role in by_role}
    _check_row_lengths(table, list(used.values()))
    description = ", ".join(f"{role} is {column}" for role, column in used.items())
    *coordinate_roles, value_role = required_roles
    for role in coordinate_roles:
        cells = used[role].cells
        if cells.dtype == object and np.mean(cells == "") >= _MIN_MERGED_BLANK_FRACTION:
            used[role] = used[role].forward_fill()
    return Layout([used["t"]], [used["x"]], [used[value_role]], description, used.get("sigma"))


def map_sensors_to_positions(sensor_column: Column, positions: tuple[float, ...]) -> Column:
    """Replace sensor names or numbers with `positions`, in order of first appearance."""
    names = pd.Index(filter(None, pd.unique(sensor_column.text)))
    name_list = ", ".join(map(repr, names[:MAX_LISTED_COLUMNS]))
    expected = f"{len(names)}, for {name_list} in {sensor_column}"
    require(len(names) == len(positions), "positions", expected, positions)
    cells = pd.Series(positions, index=names, dtype=float).reindex(sensor_column.text).to_numpy()
    return replace(sensor_column, name="x", cells=cells)


def _assign_by_order(
    table: Table,
    by_role: dict[str, Column],
    unassigned: list[Column],
    required_roles: tuple[str, ...],
) -> dict[str, Column]:
    """Match the missing roles with the remaining columns, in order.

    This is safe only if the table has no header, or if the measured value alone is missing.
    """
    missing_roles = [role for role in required_roles if role not in by_role]
    if not missing_roles:
        return {}
    remaining = [
        column
        for column in exclude_columns(unassigned, by_role.values())
        if column.role not in ("flag", "sigma", "sensor")
    ]
    is_front = "c" not in required_roles
    can_use_order = not table.header_row or missing_roles == [required_roles[-1]]
    if len(remaining) != len(missing_roles) or not can_use_order:
        raise _make_missing_role_error(table, missing_roles, remaining, is_front)
    matched = dict(zip(missing_roles, remaining, strict=True))
    if "t" in matched and "x" in matched and not is_front:
        _check_column_order(table, matched["t"], matched["x"])
    return matched


def _check_column_order(table: Table, time_column: Column, position_column: Column) -> None:
    if len(set(time_column.cells)) < len(set(position_column.cells)):
        raise table.make_error(
            "there is no header, and column 1 has fewer distinct values than column 2; set "
            "columns.t=1 if it holds the times, or columns.t=2 if it holds the positions"
        )


def _make_missing_role_error(
    table: Table, missing_roles: list[str], remaining: list[Column], is_front: bool
) -> InputError:
    sensor_columns = filter_by_role(table.columns, "sensor")
    lacks_positions = "x" in missing_roles and not is_front
    has_too_few_columns = len(remaining) < len(missing_roles)

    if lacks_positions and "t" not in missing_roles and (sensor_columns or has_too_few_columns):
        message = f"no column gives a position; {POSITIONS_HINT}"
        if sensor_columns:
            message += f", in order of first appearance in {sensor_columns[0]}"
    elif has_too_few_columns:
        expected = "time and position" if is_front else "time, position and value"
        message = f"expected columns of {expected}; got only {format_columns(table.value_columns)}"
        if not is_front and not filter_by_role(table.value_columns, "x"):
            message += "; for a single sensor, set positions=[...] to its position"
    else:
        keys = ", ".join(f"columns.{role}" for role in missing_roles)
        message = f"the header is ambiguous; set {keys} to one of {format_columns(remaining)}"
        if lacks_positions:
            message += f"; or if each sensor has a column, {POSITIONS_HINT}"
    return table.make_error(message)


def _check_row_lengths(table: Table, columns: list[Column]) -> None:
    """Raise `InputError` if a row ends before the last of `columns`."""
    if table.is_absent is None:
        return
    field_count = max(column.number for column in columns)
    is_short = table.is_absent[:, field_count - 1]
    if is_short.any():
        raise table.columns[0].make_error(is_short, f"expected {field_count} fields, got fewer")
