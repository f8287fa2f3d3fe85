"""Classification of a sheet's rows as data, block markers, repeated headers or other text.

Throughout, `value_indices` are the sorted 0-based indices of the columns of values.
"""

import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from fluxid_cli.data.io.input_file import Row
from fluxid_cli.data.io.tables.cell_parsing import is_missing, is_value
from fluxid_cli.data.io.tables.headers import detect_role, parse_heading, parse_label
from fluxid_cli.data.io.tables.table import normalize_text
from fluxid_cli.data.io.units import get_unit_axis, looks_like_unit
from fluxid_cli.errors import InputError

# Numeric rows at the end of a sheet, past any preamble, that decide which columns hold values.
# Heuristic.
_SAMPLE_ROW_COUNT = 30
# Values that make a row certainly data, if the table has that many columns: t, x and c.
_MIN_VALUES_PER_ROW = 3

_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$)|//|%")  # a spreadsheet's #DIV/0! is not a comment
_SUMMARY_STATISTIC = re.compile(
    r"(?:mean|average|avg|median|sum|total|min|max|std|st\.? ?dev|sd|count)\w*\W*", re.IGNORECASE
)
_COORDINATE_MARKER = re.compile(  # as in `Time: 300` or `# z [m] = 0.5`
    r"\W*(?P<name>[^\W\d][^\d:=]{0,30}?(?:[(\[][^\d=]{1,12}[)\]])?)"
    r"\s*[:= ]\s*(?P<value>[-+−.]?\d.{0,40})"
)
_RUN_MARKER = re.compile(
    r"\W*(?P<name>run|experiment|test|trial)[\s:=#]+(?P<value>[\w.-]{1,20})\W*", re.IGNORECASE
)
_BARE_NUMBER = re.compile(r"[-+]?\d+(?:\.\d*)?")


class BlockMarker(NamedTuple):
    """A line such as `Time: 300` or `Run A`, whose value applies to the rows below it."""

    role: str
    name: str
    value: str


class ClassifiedRows(NamedTuple):
    """A sheet's rows by class. Repeats of the header are in none.

    Attributes:
        data: The rows of data.
        markers: Block markers by role, and then by row number.
        text: Comments, summary statistics and other rows among or below the data.
    """

    data: list[Row]
    markers: dict[str, dict[int, BlockMarker]]
    text: list[Row]


def find_value_indices(rows: list[Row]) -> list[int]:
    """Return the columns in which most non-missing cells of the last numeric rows are values."""
    numeric_rows = (cells for _, cells in reversed(rows) if _is_numeric_row(cells))
    votes = Counter[int]()
    for cells in islice(numeric_rows, _SAMPLE_ROW_COUNT):
        for index, cell in enumerate(cells):
            if not is_missing(cell):
                votes[index] += 1 if is_value(cell) else -1
    return sorted(index for index, vote in votes.items() if vote > 0)


def find_first_data_row(rows: list[Row], value_indices: list[int]) -> int:
    """Return the index in `rows` at which the data start."""

    def starts_like_data(index: int) -> bool:
        cells = rows[index][1]
        values = _select_cells(cells, value_indices)
        names_time = any(detect_role(cell) == "t" for cell in cells[: value_indices[0]])
        return len(values) > 1 and is_value(values[0]) and not names_time

    def is_well_formed(index: int) -> bool:
        cells = _select_cells(rows[index][1], value_indices)
        present = [cell for cell in cells if not is_missing(cell)]
        has_enough = len(present) >= min(_MIN_VALUES_PER_ROW, len(value_indices))
        return starts_like_data(index) and has_enough and all(map(is_value, present))

    first = next(filter(is_well_formed, range(len(rows))), None)
    if first is None:
        first = next(filter(starts_like_data, range(len(rows))), 0)
    # Malformed rows just above count as data, so that they cause an error instead of being lost.
    while first and starts_like_data(first - 1) and not _COMMENT.match(rows[first - 1][1][0]):
        first -= 1

    # A numeric first row that is one cell short is a matrix's header without its corner cell.
    first_length, *next_lengths = (len(cells) for _, cells in rows[:3])
    if first == 0 and first_length > 2 and next_lengths == [first_length + 1] * 2:
        return 1
    return first


def parse_block_marker(cells: list[str], value_indices: list[int]) -> BlockMarker | None:
    """Return the run, time or position that a row announces, if it is a block marker."""
    text = " ".join(filter(None, cells))
    if match := _RUN_MARKER.fullmatch(text):
        return BlockMarker("run", match["name"], match["value"])
    match = _COORDINATE_MARKER.fullmatch(text)
    if not match:
        return None
    name = match["name"]
    value = match["value"].strip("\"'() ")
    if not is_value(value):
        return None
    role = detect_role(name)
    if role not in ("t", "x") or sum(map(is_value, _select_cells(cells, value_indices))) > 1:
        return None
    unit = parse_heading(name).unit
    if get_unit_axis(unit) and _BARE_NUMBER.fullmatch(value):
        value = f"{value} {unit}"
    return BlockMarker(role, name, value)


def classify_rows(rows: list[Row], first_data_row: int, value_indices: list[int]) -> ClassifiedRows:
    """Classify `rows`. Above the index `first_data_row`, only block markers are collected."""
    data: list[Row] = []
    text: list[Row] = []
    markers: dict[str, dict[int, BlockMarker]] = {}
    header_lines = {normalize_text(" ".join(cells)) for _, cells in rows[:first_data_row]}
    for index, (number, cells) in enumerate(rows):
        is_in_body = index >= first_data_row
        is_plain_data = (
            len(cells) > value_indices[-1]
            and _BARE_NUMBER.fullmatch(cells[value_indices[0]])
            and not cells[0].startswith("#")
        )
        if is_in_body and is_plain_data:  # the fast path
            data.append((number, cells))
        elif marker := parse_block_marker(cells, value_indices):
            markers.setdefault(marker.role, {})[number] = marker
        elif is_in_body and normalize_text(" ".join(cells)) not in header_lines:
            if _is_data_row(cells, value_indices):
                data.append((number, cells))
            else:
                text.append((number, cells))
    while len(data) > 1 and _is_footer(data[-1][1], value_indices):
        text.append(data.pop())
    return ClassifiedRows(data, markers, text)


def check_single_header(
    path: Path, classified: ClassifiedRows, preamble: list[Row], value_indices: list[int]
) -> None:
    """Raise `InputError` if a row among the data is a header that differs from the first."""
    known_names = {normalize_text(cell) for _, cells in preamble for cell in cells}
    last_data_row = classified.data[-1][0]
    for number, cells in classified.text:
        if number < last_data_row and _is_header(cells, value_indices, known_names):
            message = "a header that differs from the first; expected one table in a file"
            raise InputError(f"{path}, row {number}: {message}")


def _select_cells(cells: list[str], value_indices: list[int]) -> list[str]:
    return [cells[index] for index in value_indices if index < len(cells)]


def _is_numeric_row(cells: list[str]) -> bool:
    first_two_values = list(islice(filter(is_value, cells), 2))
    return len(first_two_values) == 2 and not _COMMENT.match(cells[0])


def _is_data_row(cells: list[str], value_indices: list[int]) -> bool:
    values = _select_cells(cells, value_indices)
    if not values or _COMMENT.match(cells[0]):
        return False
    if _SUMMARY_STATISTIC.fullmatch(values[0]) or _SUMMARY_STATISTIC.fullmatch(cells[0]):
        return False
    return any(map(is_value, values))


def _is_footer(cells: list[str], value_indices: list[int]) -> bool:
    """Return whether a trailing row starts with text and has at most one value."""
    values = _select_cells(cells, value_indices)
    starts_with_text = not (is_value(values[0]) or is_missing(values[0]))
    return starts_with_text and sum(map(is_value, values)) < 2


def _is_header(cells: list[str], value_indices: list[int], known_names: set[str]) -> bool:
    def resembles_name(cell: str) -> bool:
        is_known = normalize_text(cell) in known_names
        return bool(is_known or detect_role(cell) or parse_label(cell) or looks_like_unit(cell))

    names = [cell.lstrip("# ") for cell in _select_cells(cells, value_indices) if cell]
    name_count = sum(map(resembles_name, names))
    return name_count > max(1, len(value_indices) / 2) and not any(map(is_value, names))
