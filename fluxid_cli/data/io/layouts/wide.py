"""The wide layout: a matrix with one column per sensor, or one column per time.

The index column is the one whose coordinate runs down the rows. The other coordinate comes from
the header or from the `positions` key.
"""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fluxid_cli.config.settings import Columns
from fluxid_cli.data.io.layouts.base import (
    POSITIONS_HINT,
    HeaderAxis,
    Layout,
    exclude_columns,
    filter_by_role,
    filter_unlabeled,
    select_column,
)
from fluxid_cli.data.io.tables.cell_parsing import detect_decimal_mark, may_group_thousands
from fluxid_cli.data.io.tables.headers import detect_role, get_named_roles
from fluxid_cli.data.io.tables.table import Column, Table, format_columns, normalize_text
from fluxid_cli.errors import InputError, require

# Splits a corner cell such as `t [s] / x [m]` or `x\t`, but not at a slash inside brackets.
_CORNER_SEPARATOR = re.compile(r"\\|/(?![^(\[]*[)\]])")


def normalize_stem(selector: object) -> str | None:
    """Return a `columns.c` value in the form of `Label.stem`, or None if it is not text."""
    if not isinstance(selector, str):
        return None
    return re.sub(r"[\W_]+", " ", normalize_text(selector)).strip()


def group_by_stem(columns: list[Column]) -> dict[str, list[Column]]:
    """Return the groups of two or more columns whose headers differ only in a number."""
    groups = defaultdict(list)
    for column in columns:
        if column.label:
            groups[column.label.stem].append(column)
    return {stem: group for stem, group in groups.items() if len(group) > 1}


def find_sensor_columns(
    table: Table, column_keys: Columns, unassigned: list[Column]
) -> list[Column]:
    """Return the matrix's columns of values, if `columns.c` or the header identifies them."""
    if isinstance(column_keys.c, tuple):
        return [table.find_column("columns.c", selector) for selector in column_keys.c]
    empty_sensors = [column for column in table.columns if column.label and not column.sample]
    candidates = exclude_columns(unassigned + empty_sensors, _find_paired_times(unassigned))
    groups = group_by_stem(sorted(candidates, key=lambda column: column.number))
    if column_keys.c is not None:
        return groups.get(normalize_stem(column_keys.c) or "", [])

    stems = [stem for stem in groups if {"sigma", "flag"}.isdisjoint(get_named_roles(stem))]
    c_stems = [stem for stem in stems if "c" in get_named_roles(stem)]
    has_position_column = bool(filter_by_role(filter_unlabeled(unassigned), "x"))
    if len(stems) > 1 and len(c_stems) != 1 and not has_position_column:
        raise table.make_error(f"there are several sensor types; set columns.c to one of {stems}")
    return groups[(c_stems or stems)[0]] if stems else []


def build_wide_layout(
    table: Table,
    assigned: dict[str, Column],
    unassigned: list[Column],
    sensors: list[Column],
    positions: tuple[float, ...] | None,
) -> Layout:
    """Build the layout of a matrix.

    Args:
        table: The parsed columns.
        assigned: Columns whose role is already decided.
        unassigned: The remaining columns of values.
        sensors: The result of `find_sensor_columns`. It may be empty if `positions` is given.
        positions: One position per sensor, or None to read coordinates from the header.
    """
    paired_times = [] if "t" in assigned else _find_paired_times(unassigned)
    if positions and len(sensors) > len(positions) and sensors[0] is table.value_columns[0]:
        sensors = sensors[1:]  # in `V1,V2,V3`, the first column is the time
    index_columns = list(paired_times) or [_find_index_column(table, assigned, unassigned, sensors)]
    other_columns = exclude_columns(unassigned, index_columns)

    if positions:
        sensors, sigma = _select_sensors(assigned, other_columns, sensors, positions)
        header_role = "x"
        rows = np.full(len(sensors), table.header_row or 1)
        header = Column(table.path, 0, "x", np.array(positions, float), rows)
    else:
        sigma = None
        _check_unlabeled_sensors(table, exclude_columns(other_columns, sensors), sensors)
        header_role = _detect_header_role(table, assigned, index_columns[0], sensors)
        header, index_columns[0] = _split_header(table, header_role, index_columns[0], sensors)

    if paired_times:
        index_columns = [_find_preceding_column(index_columns, sensor) for sensor in sensors]
        description = "a time column for each sensor"
    elif len(sensors) == 1:
        description = f"t is {index_columns[0]}, c is {sensors[0]}"
    elif header_role == "t":
        description = "a matrix with x down and t across"
    else:
        description = "a matrix with t down and x across"

    if header_role == "t":
        return Layout(HeaderAxis(header), index_columns, sensors, description, sigma)
    return Layout(index_columns, HeaderAxis(header), sensors, description, sigma)


def _find_paired_times(unassigned: list[Column]) -> list[Column]:
    """Return the time columns of a table such as `t1,c1,t2,c2`, or [] for any other table."""
    indices = [index for index, column in enumerate(unassigned) if _is_time_column(column)]
    times = [unassigned[index] for index in indices]
    stems = {re.sub(r"[\W\d_]+", "", (time.heading.name or time.name).lower()) for time in times}
    are_interleaved = all(right - left > 1 for left, right in pairwise(indices))
    if len(times) > 1 and len(stems) == 1 and are_interleaved and indices[0] == 0:
        return times
    return []


def _is_time_column(column: Column) -> bool:
    label = column.label
    is_sensor = label and label.axis == "x" and not get_named_roles(label.stem)
    return column.role == "t" and not is_sensor


def _find_preceding_column(time_columns: list[Column], sensor: Column) -> Column:
    """Return the nearest time column to the left of `sensor`, or else the first."""
    preceding = [column for column in time_columns if column.number < sensor.number]
    return max(preceding, key=lambda column: column.number, default=time_columns[0])


def _find_index_column(
    table: Table, assigned: dict[str, Column], unassigned: list[Column], sensors: list[Column]
) -> Column:
    if configured := assigned.get("t") or assigned.get("x"):
        return configured
    others = exclude_columns(unassigned, sensors)
    time_columns = filter_by_role(others, "t")
    if time_column := select_column("t", time_columns):
        return time_column
    if sensors:
        leading = [column for column in others if column.number < sensors[0].number]
    else:
        leading = others[:1]
    if position_column := select_column("x", filter_by_role(leading, "x")):
        return position_column
    if len(leading) == 1 and not time_columns:
        return leading[0]
    keys = "columns.t" if leading else "columns.t, and columns.x or positions,"
    raise table.make_error(
        f"the header is ambiguous; set {keys} to one of {format_columns(others or unassigned)}"
    )


def _select_sensors(
    assigned: dict[str, Column],
    other_columns: list[Column],
    sensors: list[Column],
    positions: tuple[float, ...],
) -> tuple[list[Column], Column | None]:
    """Return a column for each of `positions`, and the sigma column of a single sensor."""
    candidates = [column for column in other_columns if column.role != "flag"]
    sigma = None
    if len(positions) == 1:
        sigma = assigned.get("sigma") or select_column("sigma", filter_by_role(candidates, "sigma"))
        candidates = exclude_columns(candidates, [sigma])
        if c_column := select_column("c", filter_by_role(candidates, "c")):
            candidates = [c_column]
    sensors = [assigned["c"]] if "c" in assigned else sensors or candidates
    expected = f"{len(sensors)}, for {format_columns(sensors)} (or list fewer in columns.c)"
    require(len(sensors) == len(positions), "positions", expected, positions)
    return sensors, sigma


def _check_unlabeled_sensors(table: Table, others: list[Column], sensors: list[Column]) -> None:
    """Reject a column without a position among headers that are bare positions.

    Such a column is more likely a typing error than another quantity.
    """
    if not sensors[0].label or sensors[0].label.stem:
        return
    for column in others:
        resembles_sensor = not column.name or column.name[0].isdigit()
        is_after_first = column.number > sensors[0].number
        is_before_last = column.number < sensors[-1].number
        if is_after_first and (resembles_sensor or is_before_last):
            message = f"expected a position above column {column.number}, got {column.name!r}"
            raise InputError(f"{table.path}, row {table.header_row}: {message}")


def _detect_header_role(
    table: Table, assigned: dict[str, Column], index_column: Column, sensors: list[Column]
) -> str:
    """Return "t" if the header gives times, or "x" if it gives positions."""
    label_axes = _get_label_axes(table, assigned, index_column, sensors)
    if "x" in assigned:
        return "t"
    if "t" in assigned:
        return "x"
    if label_axes:
        return str(label_axes.pop())
    if title_role := detect_role(table.title):
        return title_role
    corner_roles = list(_parse_corner(index_column.name))
    # Bare words around a slash, as in `location/time`, mean that times run down.
    has_backslash_or_units = re.search(r"[\\(\[]", index_column.name)
    if corner_roles == ["x"] or (corner_roles == ["x", "t"] and has_backslash_or_units):
        number = index_column.number
        raise table.make_error(
            f"{index_column} could name the first column or the header; set columns.x={number} if "
            f"positions run down, or columns.t={number} if times do"
        )
    return "x"


def _get_label_axes(
    table: Table, assigned: dict[str, Column], index_column: Column, sensors: list[Column]
) -> set[str | None]:
    """Return the axis that the sensors' headers name, as a set that is empty for bare numbers.

    Raises:
        InputError: If the headers' numbers may be something other than coordinates of one axis.
    """
    labels = [sensor.label for sensor in sensors if sensor.label]
    texts = [label.text for label in labels]
    axes = {label.axis for label in labels} - {"either"}
    index_roles = get_named_roles(index_column.name)
    no_positions = f"{format_columns(sensors)} give no clear positions; {POSITIONS_HINT}"

    # `x_1,x_2,x_3` may only number the sensors, unlike `x=1,x=2,x=3` and `1,2,3`.
    is_consecutive = any(
        texts == [str(number) for number in range(first, first + len(texts))] for first in (0, 1)
    )
    may_be_numbering = axes and is_consecutive and "=" not in sensors[0].name
    if None in axes or len(labels) < len(sensors) or may_be_numbering:
        if "x" in assigned or index_roles == ["x"]:
            raise table.make_error(
                f"expected times in the header, such as t=10 or 10 s; got {format_columns(sensors)}"
            )
        raise table.make_error(no_positions)

    has_ambiguous_points = index_column.decimal == "," and any(
        may_group_thousands(text, ".") for text in texts
    )
    has_times_on_both_axes = axes == {"t"} and index_roles == ["t"] and "x" not in assigned
    if has_ambiguous_points or has_times_on_both_axes:
        raise table.make_error(no_positions)
    if len(axes) > 1:
        raise table.make_error(
            f"expected only times or only positions in the header; got {format_columns(sensors)}"
        )
    return axes


def _parse_corner(corner: str) -> dict[str | None, str]:
    """Return the parts of a matrix's corner cell, such as `t [s] / x [m]`, by role."""
    return {detect_role(part): part for part in _CORNER_SEPARATOR.split(corner)}


def _split_header(
    table: Table, header_role: str, index_column: Column, sensors: list[Column]
) -> tuple[Column, Column]:
    """Return the header's coordinates and `index_column`, each named by its part of the corner."""
    corner = _parse_corner(index_column.name)
    texts = [sensor.label.text for sensor in sensors if sensor.label]
    header = Column(
        path=table.path,
        number=0,
        name=table.title or corner.get(header_role, header_role).strip(),
        cells=np.array(texts, object),
        rows=np.full(len(texts), table.header_row),
        decimal=detect_decimal_mark(texts) or index_column.decimal,
    )
    index_role = "x" if header_role == "t" else "t"
    index_name = corner.get(index_role, "") if header_role in corner else index_column.name
    return header, replace(index_column, name=index_name.strip())
