"""Workbooks give the same readings as text, and oversized ones are rejected before opening."""

import io
from datetime import timedelta

import openpyxl
import pandas as pd
import pytest
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import Table, TableCell, TableRow
from tables import ROWS, START, assert_equals_reference, read_series

from fluxid_cli import InputError


def make_workbook(rows=ROWS, edit=lambda book: None):
    book = openpyxl.Workbook()
    for row in [("t", "x", "c"), *rows]:
        book.active.append(row)
    edit(book)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def make_cell_setter(cell, value):
    return lambda book: book.active.__setitem__(cell, value)


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_only_numeric_sheet_is_selected_and_table_may_be_offset(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    frame = pd.DataFrame(ROWS, columns=["t", "x", "c"])
    frame["t"] = START + pd.to_timedelta(frame["t"], "s")
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["a column test"]}).to_excel(book, sheet_name="notes", index=False)
        frame.to_excel(book, sheet_name="long", startrow=3, startcol=1, index=False)
    series = read_series(path.read_bytes(), path.name, columns={"c": 4})
    assert_equals_reference(series)
    assert series.rows[0] == 5


def test_xls_equals_reference():
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for i, row in enumerate([("t", "x", "c"), *ROWS]):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    file = io.BytesIO()
    book.save(file)
    assert_equals_reference(read_series(file.getvalue(), "a.XLS"))


def test_second_sheet_requires_sheet_key_unless_hidden():
    def make_with_copied_sheet(state):
        def edit(book):
            copy = book.copy_worksheet(book.active)
            copy.title = "2024"
            copy.sheet_state = state
            copy["C2"] = 7

        return make_workbook(edit=edit)

    with pytest.raises(InputError, match=r"table\.sheet to one of \['Sheet', '2024'\]"):
        read_series(make_with_copied_sheet("visible"), "a.xlsx")
    assert read_series(make_with_copied_sheet("visible"), "a.xlsx", table={"sheet": 2024}).c[0] == 7
    assert_equals_reference(read_series(make_with_copied_sheet("hidden"), "a.xlsx"))


@pytest.mark.parametrize("number_format", ["[h]:mm:ss", "h:mm:ss"])
def test_durations_may_exceed_one_day(number_format):
    def set_number_format(book):
        for cell in book.active["A"]:
            cell.number_format = number_format

    rows = [(timedelta(0, t), x, c) for t, x, c in ROWS]
    assert_equals_reference(read_series(make_workbook(rows, set_number_format), "a.xlsx"))


def test_numeric_cell_is_not_read_as_grouped_thousands():
    content = make_workbook([(600, 1, 1.234), (1200, 1, 250)])
    assert read_series(content, "a.xlsx").c.tolist() == [1.234, 250]


def test_na_error_cell_is_missing_value():
    assert (
        read_series(make_workbook(edit=make_cell_setter("C3", "#N/A")), "a.xlsx")
        .notes[0]
        .endswith("row 3")
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            make_workbook(edit=make_cell_setter("C3", "#DIV/0!")),
            "row 3: expected a number .*#DIV/0!",
        ),
        (
            make_workbook(edit=make_cell_setter("C3", "=C2*2")),
            "the formula in C3 has no stored result",
        ),
        (
            make_workbook(edit=make_cell_setter("ZZ30000", "x")),
            "10,000,000 cells; clear .* ZZ30000",
        ),
        (make_workbook()[:900], "truncated"),
        (b"t,x,c", "not a workbook"),
    ],
    ids=["error", "formula", "far cell", "truncated", "text"],
)
def test_invalid_workbook_error_names_cause(content, message):
    with pytest.raises(InputError, match=message):
        read_series(content, "a.xlsx")


def test_open_document_repeats_count_towards_cell_limit():
    book = OpenDocumentSpreadsheet()
    table = Table(name="a")
    table.addElement(row := TableRow(numberrowsrepeated=4000))
    row.addElement(TableCell(numbercolumnsrepeated=3000, valuetype="float", value=1))
    book.spreadsheet.addElement(table)
    file = io.BytesIO()
    book.save(file)
    with pytest.raises(InputError, match="10,000,000 cells"):
        read_series(file.getvalue(), "a.ods")
