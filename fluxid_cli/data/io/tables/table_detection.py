"""Detection of the table in a sheet. Below the header, no row is skipped without a note."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from fluxid_cli.arrays import Integers
from fluxid_cli.config.settings import TableFormat
from fluxid_cli.data.io.input_file import Row, Sheet, check_cell_count
from fluxid_cli.data.io.tables.cell_parsing import detect_decimal_mark, may_group_thousands
from fluxid_cli.data.io.tables.column_merging import merge_split_columns
from fluxid_cli.data.io.tables.header_rows import Header, detect_header
from fluxid_cli.data.io.tables.headers import parse_label
from fluxid_cli.data.io.tables.row_classification import (
    BlockMarker,
    check_single_header,
    classify_rows,
    find_first_data_row,
    find_value_indices,
    parse_block_marker,
)
from fluxid_cli.data.io.tables.table import Column, Table
from fluxid_cli.errors import InputError
from fluxid_cli.formatting import format_row_ranges

# Cells sampled to detect the decimal mark, before all of them are searched. Heuristic.
_DECIMAL_SAMPLE_SIZE = 20_000


def detect_table(sheet: Sheet, table_format: TableFormat, max_rows: int | None = None) -> Table:
    """Find the header and the data in a sheet, and return them as named columns of text cells.

    Args:
        sheet: The rows of a text file or a worksheet.
        table_format: Its `decimal` overrides the detection of the decimal mark.
        max_rows: If given, only this many non-empty rows are read.
    """
    rows = list(islice(sheet.iter_rows(), max_rows))
    if not rows:
        raise InputError(f"{sheet.path}: the file is empty")
    no_table_message = f"{sheet.path}: found no table of numbers below row {rows[0][0]}"
    value_indices = find_value_indices(rows)
    if len(value_indices) < 2:
        raise InputError(no_table_message)

    first_data_row = find_first_data_row(rows, value_indices)
    preamble = [
        (number, cells)
        for number, cells in rows[:first_data_row]
        if not parse_block_marker(cells, value_indices)
    ]
    header = detect_header(preamble, value_indices, is_space_separated=sheet.separator == " ")
    if header and header.malformed_row_count:
        first_data_row = rows.index(preamble[-header.malformed_row_count])

    classified = classify_rows(rows, first_data_row, value_indices)
    if not classified.data:
        raise InputError(no_table_message)
    check_single_header(sheet.path, classified, rows[:first_data_row], value_indices)

    table = _build_table(sheet, classified.data, header)
    if classified.text:
        row_ranges = format_row_ranges(sorted(number for number, _ in classified.text))
        table = replace(table, notes=[f"text that is not data: {row_ranges}"])
    table = merge_split_columns(_add_marker_columns(table, classified.markers))
    decimal = table_format.decimal or _detect_table_decimal_mark(table, sheet.separator)
    return replace(table, columns=[replace(column, decimal=decimal) for column in table.columns])


def _build_table(sheet: Sheet, data_rows: list[Row], header: Header | None) -> Table:
    """Transpose rows to columns, and name them. Columns without a name or cells are dropped."""
    row_numbers = np.array([number for number, _ in data_rows])
    row_lengths = np.array([len(cells) for _, cells in data_rows])
    column_count = int(row_lengths.max())
    modal_length = int(np.bincount(row_lengths).argmax())
    check_cell_count(sheet.path, len(data_rows) * column_count)

    grid = np.empty((len(data_rows), column_count), object)
    grid[:] = [
        cells if len(cells) == column_count else cells + [""] * (column_count - len(cells))
        for _, cells in data_rows
    ]
    columns = [
        Column(sheet.path, number, "", cells, row_numbers) for number, cells in enumerate(grid.T, 1)
    ]
    unnamed = Table(sheet.path, columns)
    _check_short_rows(unnamed, row_lengths, modal_length, sheet.separator)

    names = header.names if header else []
    if sheet.separator:  # a worksheet's cells are aligned already
        names = _align_names(unnamed, names, modal_length, sheet.separator)
        _check_extra_fields(unnamed, len(names) or modal_length)
    names = names + [""] * (column_count - len(names))
    columns = [replace(column, name=name) for column, name in zip(columns, names, strict=False)]

    is_ragged = row_lengths.min() < column_count
    return Table(
        path=sheet.path,
        columns=[column for column in columns if column.sample or column.name],
        header_row=header.row if header else None,
        is_absent=row_lengths[:, None] <= np.arange(column_count) if is_ragged else None,
        title=header.title if header else "",
    )


def _check_short_rows(
    table: Table, row_lengths: Integers, modal_length: int, separator: str
) -> None:
    """Reject a truncated last row, and space-separated rows whose fields cannot be aligned."""
    first_column = table.columns[0]
    if row_lengths.size > 1:
        min_length = min(row_lengths[:-1].min(), table.value_columns[-1].number)
        if row_lengths[-1] < min_length:
            is_last = first_column.rows == first_column.rows[-1]
            raise first_column.make_error(
                is_last, "the row is incomplete; the file seems truncated"
            )
    if separator == " " and (row_lengths != modal_length).any():
        raise first_column.make_error(
            row_lengths != modal_length,
            f"expected {modal_length} fields; in a space-separated file, a missing value needs a "
            "marker such as NaN",
        )


def _check_extra_fields(table: Table, field_count: int) -> None:
    for column in table.value_columns:
        if column.number > field_count:
            message = f"expected {field_count} fields, got {{}} beyond them"
            raise column.make_error(column.cells != "", message)


def _align_names(table: Table, names: list[str], modal_length: int, separator: str) -> list[str]:
    """Insert the first name where it is omitted: above a matrix's times, or R's row numbers."""
    if not names:
        return names
    is_one_short = len(names) == table.value_columns[-1].number - 1
    has_row_numbers = table.columns[0].cells[:3].tolist() in (["0", "1", "2"], ["1", "2", "3"])
    if is_one_short and (has_row_numbers or all(map(parse_label, names))):
        return ["", *names]
    if separator == " " and len(names) != modal_length:
        # Names of several words cannot be split, so the user must select columns by number.
        return ["?"] * modal_length
    return names


def _add_marker_columns(table: Table, markers_by_role: dict[str, dict[int, BlockMarker]]) -> Table:
    """Add a column for each role that block markers give and that no column has."""
    existing_roles = {column.role for column in table.columns if not column.label}
    data_rows = table.columns[0].rows
    columns = list(table.columns)
    for role, markers in markers_by_role.items():
        marker_rows = np.array(list(markers))
        is_only_in_preamble = marker_rows[-1] <= data_rows[0]
        is_only_in_footer = marker_rows[0] > data_rows[-1]
        if role in existing_roles or is_only_in_preamble or is_only_in_footer:
            continue
        name = next(iter(markers.values())).name
        if marker_rows[0] > data_rows[0]:
            raise InputError(f"{table.path}, row {data_rows[0]}: expected a {name!r} line above it")
        values = np.array([marker.value for marker in markers.values()], object)
        block_indices = marker_rows.searchsorted(data_rows) - 1
        columns.append(
            Column(table.path, 0, name, values[block_indices], marker_rows[block_indices])
        )
    return replace(table, columns=columns)


def _detect_table_decimal_mark(table: Table, separator: str) -> str:
    columns = [column for column in table.value_columns if not column.is_clock]
    header_numbers = [column.label.text for column in columns if column.label]
    sample_stride = 1 + len(columns) * table.columns[0].cells.size // _DECIMAL_SAMPLE_SIZE
    for stride in sorted({sample_stride, 1}, reverse=True):
        cells = [cell for column in columns for cell in column.cells[::stride]]
        if mark := detect_decimal_mark(cells + header_numbers):
            return mark
    for column in columns:
        _check_ambiguous_marks(column, separator)
    return "."


def _check_ambiguous_marks(column: Column, separator: str) -> None:
    """Raise `InputError` at a number such as 1,200, where no other cell shows the decimal mark.

    A point is accepted as the decimal mark, unless the separator is a semicolon or the column also
    has a three-digit integer, as in 600 and 1.200.
    """
    text = "".join(column.cells)
    for mark in ",.":
        if mark not in text:
            continue
        has_hundreds = any(re.fullmatch(r"-?[1-9]\d\d", cell) for cell in column.cells)
        if mark == "." and separator != ";" and not has_hundreds:
            continue
        is_ambiguous = np.array([may_group_thousands(cell, mark) for cell in column.cells])
        if is_ambiguous.any():
            message = "{} could have a decimal or a thousands mark; set table.decimal to ',' or '.'"
            raise column.make_error(is_ambiguous, message)
