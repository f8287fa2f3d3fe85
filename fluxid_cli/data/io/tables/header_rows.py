"""Construction of one name per column from the rows of names, units and positions above data."""

import re
from collections import Counter
from typing import NamedTuple

from fluxid_cli.data.io.input_file import Row
from fluxid_cli.data.io.tables.cell_parsing import is_value
from fluxid_cli.data.io.tables.headers import Label, detect_role, parse_heading, parse_label
from fluxid_cli.data.io.units import get_unit_axis, looks_like_unit

# Rows above the data that are searched. Heuristic: a data logger's header has four.
_MAX_HEADER_ROWS = 8
# Rows by which a row of coordinates may precede the names. Heuristic.
_MAX_COORDINATE_ROW_OFFSET = 2


class Header(NamedTuple):
    """A table's header.

    Attributes:
        row: 1-based number of the row of names.
        names: A name per column, including any unit or coordinate from adjacent rows.
        malformed_row_count: Number of rows just above the data that are malformed data themselves.
        title: A cell above the names which says that they are times or positions.
    """

    row: int
    names: list[str]
    malformed_row_count: int
    title: str = ""


def detect_header(
    preamble: list[Row], value_indices: list[int], is_space_separated: bool
) -> Header | None:
    """Find the row of names, and merge rows of units and coordinates into it.

    Args:
        preamble: The rows above the first row of data.
        value_indices: Sorted 0-based indices of the columns of values.
        is_space_separated: If true, a row that lacks a cell cannot be aligned with the columns.

    Returns:
        None if the table has no header.
    """
    rows = {number: _clean_cells(cells) for number, cells in preamble[-_MAX_HEADER_ROWS:]}
    name_row = _select_name_row(rows, value_indices, is_space_separated)
    if name_row is None:
        return None
    names = list(rows[name_row])
    if not is_space_separated:
        names = _pad_cells(names, value_indices[-1] + 1)

    first_index = value_indices[0]
    malformed_row_count = 0
    for number, cells in rows.items():
        is_misaligned = is_space_separated and len(cells) != len(names)
        if number == name_row or not any(cells) or is_misaligned:
            continue
        cells = _pad_cells(cells, len(names))[: len(names)]
        is_below = number > name_row
        is_near = number >= name_row - _MAX_COORDINATE_ROW_OFFSET
        if is_below and _is_unit_row([cell for cell in cells if cell]):
            names = [_append_unit(name, unit) for name, unit in zip(names, cells, strict=True)]
        elif is_below and _is_index_name_row(cells, first_index):
            names[first_index] = cells[first_index]
        elif is_near and (merged := _merge_coordinate_row(names, cells, len(value_indices))):
            names = merged
        elif is_below and not malformed_row_count and any(map(is_value, cells[first_index:])):
            malformed_row_count = sum(other >= number for other in rows)

    while len(names) > len(rows[name_row]) and not names[-1]:  # remove unused padding
        names.pop()
    title = _find_title(rows.get(name_row - 1, []), first_index)
    return Header(name_row, names, malformed_row_count, title)


def _clean_cells(cells: list[str]) -> list[str]:
    """Normalise whitespace and remove comment prefixes. A horizontal rule gives no cells."""
    if all(re.fullmatch(r"[-=_:+*# ]*", cell) for cell in cells):
        return []
    return [re.sub(r"^[#%]\s+|^#(?=.)", "", " ".join(cell.split())) for cell in cells]


def _pad_cells(cells: list[str], length: int) -> list[str]:
    return cells + [""] * (length - len(cells))


def _select_name_row(
    rows: dict[int, list[str]], value_indices: list[int], is_space_separated: bool
) -> int | None:
    """Return the number of the row that most resembles column names."""
    column_count = value_indices[-1] + 1
    if is_space_separated:
        span = slice(None)
        complete_lengths = range(column_count - 1, column_count + 1)
    else:
        span = slice(value_indices[0], column_count)
        complete_lengths = range(len(value_indices) - 1, column_count + 1)
    non_empty = {number: list(filter(None, cells[span])) for number, cells in rows.items()}

    def rank_row(number: int) -> tuple[bool, bool, int, bool, int]:
        cells = non_empty[number]
        is_complete = len(cells) in complete_lengths
        is_text = not any(map(is_value, cells))
        # Prefer the last row of text, but the first row of numbers: a later one is more likely
        # malformed data.
        tie_breaker = number if is_text else -number
        return not _is_unit_row(cells), is_complete, _count_roles(cells), is_text, tie_breaker

    candidates = [number for number, cells in non_empty.items() if len(cells) > 1]
    if not candidates:
        return None
    best = max(candidates, key=rank_row)
    is_title = len(non_empty[best]) < len(value_indices) / 2 and best != max(rows)
    return None if is_title else best


def _count_roles(cells: list[str]) -> int:
    """Count the roles t, x and c that `cells` name. A majority of coordinates counts as x."""
    roles = {detect_role(cell) for cell in cells if not parse_label(cell)}
    if 2 * len(_parse_coordinates(cells)) > len(cells):
        roles.add("x")
    return len(roles & {"t", "x", "c"})


def _parse_coordinates(cells: list[str]) -> dict[int, Label]:
    """Return the labels that may give a time or a position, by column index."""
    labels = enumerate(map(parse_label, cells))
    return {index: label for index, label in labels if label and label.axis}


def _is_unit_row(cells: list[str]) -> bool:
    """Return whether at least half of `cells` are units: one is not enough, as `h` is a name."""
    non_units = [
        cell for cell in cells if not (re.fullmatch(r"[(\[].*[)\]]", cell) or looks_like_unit(cell))
    ]
    if not cells or 2 * len(non_units) > len(cells):
        return False
    names_coordinate = any(detect_role(cell) in ("t", "x") for cell in non_units)
    return not names_coordinate and not any(map(is_value, cells))


def _is_index_name_row(cells: list[str], index: int) -> bool:
    """Return whether the row only names the column at `index`, as under a pivot table's header."""
    return index < len(cells) and bool(detect_role(cells[index])) and sum(map(bool, cells)) == 1


def _append_unit(name: str, unit: str) -> str:
    unit = unit.strip("()[] ")
    return f"{name} [{unit}]" if unit and not parse_heading(name).unit else name


def _find_title(cells: list[str], first_index: int) -> str:
    """Return the row's only cell, if it is above the sensors and names times or positions."""
    non_empty = list(filter(None, cells[first_index:]))
    if len(non_empty) == 1 and not cells[first_index] and detect_role(non_empty[0]) in ("t", "x"):
        return non_empty[0]
    return ""


def _merge_coordinate_row(
    names: list[str], cells: list[str], value_column_count: int
) -> list[str] | None:
    """Return names such as `x=0.5 m`, if `cells` give the columns' positions or times."""
    labels = _parse_coordinates(cells)
    name_counts = Counter(names)
    role_counts = Counter(detect_role(name) for name in names if not parse_label(name))
    has_coordinates = (
        len(_parse_coordinates(names)) > 1 or role_counts["t"] == role_counts["x"] == 1
    )
    is_sparse = 2 * len(labels) + 2 < value_column_count and max(name_counts.values()) < 2
    if len(labels) < 2 or has_coordinates or is_sparse:
        return None

    # The row may start with its own title, as in `depth [m],0.5,1.25`.
    first_cell = next(filter(None, cells))
    title = "" if parse_label(first_cell) else first_cell
    title_axis = detect_role(title) if detect_role(title) in ("t", "x") else None
    title_unit = parse_heading(title).unit
    if not title_axis and all(label.axis == "either" for label in labels.values()):
        # Under quantities in different units, bare numbers are a row of data that lacks its time.
        has_mixed_units = len({parse_heading(names[index]).unit for index in labels}) > 1
        if title or has_mixed_units:
            return None

    merged_names = []
    label = None
    for index, name in enumerate(names):
        is_repeated = name_counts[name] > 1
        # A merged cell has its text in the first of its columns only.
        label = labels.get(index, label if is_repeated else None)
        is_paired_time = role_counts["t"] > 1 and detect_role(name) == "t"
        if not label or is_paired_time:
            merged_names.append(name)
            continue
        quantity, value_unit = parse_heading(name)
        prefix = re.sub(r"\d", "", quantity) if is_repeated else ""
        coordinate = _format_coordinate(label, title_axis or "x", title_unit)
        merged_names.append(_append_unit(f"{prefix} {coordinate}".strip(), value_unit))
    return merged_names


def _format_coordinate(label: Label, default_axis: str, default_unit: str) -> str:
    """Return text such as `x=0.5 m`. The defaults apply to a bare number."""
    if label.axis != "either":
        return f"{label.axis}={label.text}"
    if get_unit_axis(default_unit):
        return f"{default_axis}={label.text} {default_unit}"
    return f"{default_axis}={label.text}"
