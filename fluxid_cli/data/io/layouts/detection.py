"""Detection of a table's layout from its header and the config keys."""

import re
from dataclasses import replace

from fluxid_cli.config.settings import Columns, FileKeys
from fluxid_cli.data.io.layouts.base import (
    Layout,
    exclude_columns,
    filter_by_role,
    filter_unlabeled,
    select_column,
)
from fluxid_cli.data.io.layouts.flows import assign_flow_columns, find_flow_columns
from fluxid_cli.data.io.layouts.front import build_front_layout, is_front_table
from fluxid_cli.data.io.layouts.long import build_long_layout, map_sensors_to_positions
from fluxid_cli.data.io.layouts.wide import (
    build_wide_layout,
    find_sensor_columns,
    group_by_stem,
    normalize_stem,
)
from fluxid_cli.data.io.tables.table import Column, Table
from fluxid_cli.data.observation_types import has_x_column
from fluxid_cli.errors import InputError, require

_REQUIRED_ROLES = ("t", "x", "c")
_ROW_COUNTER_NAME = re.compile(
    r"|#|n|i|id|idx|index|no\.?|nr\.?|num\w*|rec\w*|row|line|scan|sample|node|unnamed: 0"
)


def detect_layout(table: Table, keys: FileKeys) -> Layout:
    """Assign roles to a table's columns. The config keys take precedence over the header.

    Raises:
        InputError: If the layout is ambiguous. The message names the key that resolves it.
    """
    assigned = _find_configured_columns(table, keys.columns)
    _check_time_column(table, assigned)
    if "run" not in assigned and keys.columns.run != "none":
        _assign_by_header(assigned, "run", table, header_role="run")
    unassigned = [
        column
        for column in exclude_columns(table.value_columns, assigned.values())
        if not _is_row_counter(column, table)
    ]

    may_be_front = not (keys.measures or keys.positions)
    if keys.measures == "front" or (may_be_front and is_front_table(assigned, unassigned)):
        return build_front_layout(table, keys.columns, assigned, unassigned)

    flow_columns = find_flow_columns(keys, assigned, unassigned)
    has_c = "c" in assigned or keys.columns.c is not None or bool(filter_by_role(unassigned, "c"))
    has_clear_flow = len(flow_columns) > 1 or "flow" in assigned
    values_are_flows = keys.measures == "flow" or (has_clear_flow and not has_c)
    if values_are_flows and "flow" in flow_columns:
        assigned.setdefault("c", flow_columns["flow"])
    if has_c or "c" in assigned:
        unassigned = exclude_columns(unassigned, flow_columns.values())

    # A type without a position, such as a mean, is read as one sensor at a placeholder position.
    positions = keys.positions if has_x_column(keys.measures or "value") else (0.0,)
    layout = _build_sensor_layout(table, keys.columns, positions, assigned, unassigned)
    return assign_flow_columns(layout, table, keys, flow_columns)


def _build_sensor_layout(
    table: Table,
    column_keys: Columns,
    positions: tuple[float, ...] | None,
    assigned: dict[str, Column],
    unassigned: list[Column],
) -> Layout:
    """Choose the long or the wide layout. Without `positions`, the table must give them."""
    roles = {*assigned, *(column.role for column in filter_unlabeled(unassigned))}
    if positions and "x" not in assigned:
        _assign_by_header(assigned, "x", table, header_role="sensor")
    sensors = find_sensor_columns(table, column_keys, unassigned)

    has_coordinate_columns = "t" in roles and ("x" in roles or "x" in assigned)
    if positions and "x" not in assigned:
        if "x" in roles and len(table.value_columns) > 2 and not isinstance(column_keys.c, tuple):
            raise InputError(
                f"positions: {table.path} has a column of positions; to replace it, set columns.x"
            )
        layout = build_wide_layout(table, assigned, unassigned, sensors, positions)
    elif sensors and not has_coordinate_columns:
        layout = build_wide_layout(table, assigned, unassigned, sensors, None)
    else:
        layout = build_long_layout(table, column_keys, assigned, unassigned, _REQUIRED_ROLES)

    if positions and isinstance(layout.x, list):
        layout = replace(layout, x=[map_sensors_to_positions(layout.x[0], positions)])
    if "run" in assigned:
        layout = replace(layout, run=assigned["run"].forward_fill())
    return layout


def _assign_by_header(
    assigned: dict[str, Column], role: str, table: Table, header_role: str
) -> None:
    """Set `assigned[role]` to the column whose header indicates `header_role`, if it is unique."""
    candidates = filter_by_role(filter_unlabeled(table.columns), header_role)
    if column := select_column(role, candidates):
        assigned[role] = column


def _find_configured_columns(table: Table, column_keys: Columns) -> dict[str, Column]:
    """Return the single columns that the `columns.*` keys select, by role."""
    sensor_groups = group_by_stem(table.value_columns)
    c_is_group = isinstance(column_keys.c, tuple) or normalize_stem(column_keys.c) in sensor_groups
    columns = {}
    for role in Columns.__struct_fields__:
        selector = getattr(column_keys, role)
        is_disabled = selector == "none" and role not in _REQUIRED_ROLES
        if selector is None or is_disabled or (role == "c" and c_is_group):
            continue
        columns[role] = table.find_column(f"columns.{role}", selector)
    are_distinct = len(set(columns.values())) == len(columns)
    require(are_distinct, "columns", "a different column for each role")
    return columns


def _check_time_column(table: Table, assigned: dict[str, Column]) -> None:
    """Raise `InputError` if there are time columns but none of them can be parsed."""
    if "t" in assigned:
        candidates = [assigned["t"]]
    else:
        candidates = [column for column in filter_by_role(table.columns, "t") if column.sample]
    if candidates and not any(column.has_values for column in candidates):
        message = "expected a number, a date or a clock time such as 2024-03-01 10:30, got {}"
        raise candidates[0].make_error(candidates[0].text != "", message)


def _is_row_counter(column: Column, table: Table) -> bool:
    if not (table.header_row and _ROW_COUNTER_NAME.fullmatch(column.name.lower())):
        return False
    if not all(cell.isdigit() for cell in column.sample):
        return False
    if column.name:
        return True
    # Integers under a blank header cell are the times, unless another column can be.
    return any(other.name for other in filter_unlabeled(table.value_columns[:2]))
