"""The front layout: positions of a front over time, such as batch settling curves."""

import re
from dataclasses import replace

import numpy as np

from fluxid_cli.config.settings import Columns, FileKeys
from fluxid_cli.data.io.layouts.base import Layout, exclude_columns, filter_by_role, select_column
from fluxid_cli.data.io.layouts.long import build_long_layout
from fluxid_cli.data.io.tables.cell_parsing import NUMBER
from fluxid_cli.data.io.tables.headers import Heading, parse_heading
from fluxid_cli.data.io.tables.table import Column, Table, collect_notes, format_columns

_INITIAL_VALUE_NAME = re.compile(
    r"(?:c|x|phi|φ|rho|conc\w*)[ _]?(?:0|₀|init\w*)|(?:initial|start\w*)[ _].*|mlss"
)
# A curve's header that contains its initial c, as in `2.5 g/L`, `h (2.5 g/L) [m]` or `c0=2.5`.
_CURVE_HEADER = re.compile(
    rf"(?P<stem>\D*?(?:[0₀] ?=)?) ?[(\[]?(?P<value>{NUMBER}) ?(?P<unit>[mk]?g/\w+|%)?[)\]]?"
    r" ?(?:[(\[](?P<height_unit>\w+)[)\]])?",
    re.IGNORECASE,
)


def stack_front_curves(table: Table, keys: FileKeys) -> Table:
    """Reshape a table that has a column of heights per initial c to the columns (c0, t, height).

    Any other table is returned unchanged.
    """
    if len(table.value_columns) < 3 or keys.positions:
        return table
    time_column, *curves = table.value_columns
    headers = [match for curve in curves if (match := _CURVE_HEADER.fullmatch(curve.name))]
    if len(headers) < len(curves) or time_column.role != "t":
        return table
    names_initial_values = all(
        header["unit"] or _INITIAL_VALUE_NAME.match(header["stem"].lower()) for header in headers
    )
    is_front = keys.measures == "front" if keys.measures else names_initial_values
    if not is_front:
        return table
    if len({header["height_unit"] for header in headers}) > 1:
        raise table.make_error(f"expected one unit of height in {format_columns(curves)}")

    rows = np.tile(time_column.rows, len(curves))
    initial_values = [
        f"{header['value'].replace(',', '.')} {header['unit'] or ''}".strip() for header in headers
    ]
    initial_value_cells = np.array(initial_values, object).repeat(time_column.rows.size)
    height_unit = headers[0]["height_unit"] or parse_heading(table.title).unit
    height_cells = np.concatenate([curve.text for curve in curves])
    columns = [
        Column(table.path, 0, "c0", initial_value_cells, rows),
        replace(time_column, cells=np.tile(time_column.cells, len(curves)), rows=rows),
        replace(curves[0], name=str(Heading("height", height_unit)), cells=height_cells, rows=rows),
    ]
    unused = [column for column in table.columns if column.sample and not column.has_values]
    return Table(table.path, columns, table.header_row, collect_notes(table, unused))


def is_front_table(assigned: dict[str, Column], unassigned: list[Column]) -> bool:
    """Return whether a table has times and positions, and no other values than an initial c."""
    roles: list[str | None] = [role for role in assigned if role not in ("sigma", "run")]
    for column in exclude_columns(unassigned, _find_initial_value_columns(unassigned)):
        if column.role not in ("sigma", "flag", "run"):
            roles.append(None if column.label else column.role)
    return roles in (["t", "x"], ["x", "t"])


def build_front_layout(
    table: Table, column_keys: Columns, assigned: dict[str, Column], unassigned: list[Column]
) -> Layout:
    """Build a layout whose values are its positions.

    A column of c gives each curve's initial value. Without a run column, it also separates the
    curves.
    """
    candidates = _find_initial_value_columns(unassigned) or filter_by_role(unassigned, "c")
    initial_value = assigned.get("c") or select_column("c", candidates)
    run = assigned.get("run") or initial_value
    unassigned = exclude_columns(unassigned, [initial_value])
    return replace(
        build_long_layout(table, column_keys, assigned, unassigned, ("t", "x")),
        measures="front",
        initial_value=initial_value.forward_fill() if initial_value else None,
        run=run.forward_fill() if run else None,
    )


def _find_initial_value_columns(columns: list[Column]) -> list[Column]:
    # A profile of c at t = 0 may be called `c0` too, but its values do not repeat.
    return [
        column
        for column in columns
        if _INITIAL_VALUE_NAME.fullmatch(column.heading.name.lower()) and column.is_categorical
    ]
