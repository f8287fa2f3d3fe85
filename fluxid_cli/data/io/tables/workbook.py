"""Reading of one sheet of an Excel or OpenDocument workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from fluxid_cli.data.io.input_file import MAX_BYTES, InputFile, Row, Sheet, check_cell_count
from fluxid_cli.data.io.tables.cell_parsing import is_value, may_group_thousands
from fluxid_cli.errors import InputError, require

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

# A documented input limit.
_MAX_UNPACKED_BYTES = 2 * MAX_BYTES
# Values that a sheet needs in order to count as a table. Heuristic.
_MIN_TABLE_VALUES = 8
# Rows that are searched for those values. Heuristic.
_MAX_SEARCHED_ROWS = 300
# Day 0 of Excel's dates. A time beyond 24 h is read as a date shortly after it.
_EXCEL_EPOCH = datetime(1899, 12, 31)

# The opening tag of an Excel cell that has content. %b is the pattern of its reference.
_NON_EMPTY_CELL = rb'<c r="%b"[^>]*(?<!/)>'
_FORMULA_WITHOUT_RESULT = re.compile(rb"(?:</f>|<f [^>]*/>)(?:<v ?/>|<v></v>)?</c>")
# The opening tag of an OpenDocument table, row or cell.
_OPEN_DOCUMENT_TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell| )([^>]*)>")
_CORRUPT_FILE_ERRORS = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    KeyError,
    ElementTree.ParseError,
)


def open_workbook_sheet(input_file: InputFile, sheet_name: str | None) -> Sheet:
    """Open the sheet `sheet_name`, or by default the only visible sheet that contains a table."""
    path = input_file.path
    try:
        _check_archive(input_file, sheet_name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(input_file.content))
        names = workbook.sheet_names
        if sheet_name is None:
            sheet_name = _select_default_sheet(path, workbook)
        require(sheet_name in names, "table.sheet", f"one of {names}", sheet_name)
        return _open_sheet(path, workbook, sheet_name)
    except _CORRUPT_FILE_ERRORS:
        raise InputError(f"{path}: truncated, locked, or not a workbook") from None


def _select_default_sheet(path: Path, workbook: CalamineWorkbook) -> str:
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(visible) == 1:
        return visible[0]
    with_table = [name for name in visible if _contains_table(_open_sheet(path, workbook, name))]
    if len(with_table) > 1:
        message = f"several sheets hold numbers; set table.sheet to one of {with_table}"
        raise InputError(f"{path}: {message}")
    return (with_table or visible or workbook.sheet_names)[0]


def _open_sheet(path: Path, workbook: CalamineWorkbook, name: str) -> Sheet:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    row_offset, column_offset = sheet.start or (0, 0)

    def iter_rows() -> Iterator[Row]:
        if not sheet.start:
            return
        # Calamine's rows start at the sheet's first row, but its cells at the first used column.
        rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
        for number, cells in enumerate(rows, 1):
            texts = [_format_cell(cell) for cell in cells]
            if any(texts):
                yield number, [""] * column_offset + texts

    check_cell_count(path, (row_offset + sheet.height) * (column_offset + sheet.width))
    return Sheet(path, iter_rows, sheet.height, sheet.width)


def _format_cell(cell: object) -> str:
    """Convert a typed cell to text that the text parsers read back unambiguously."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        has_three_decimals = text[-4:-3] == "."
        if has_three_decimals and may_group_thousands(text, "."):
            return text + "0"  # 1.2340 cannot be mistaken for 1234
        return text
    if isinstance(cell, datetime) and cell.year <= _EXCEL_EPOCH.year + 1:
        cell = cell - _EXCEL_EPOCH
    if isinstance(cell, timedelta):
        return f"{cell.days} days {cell - timedelta(days=cell.days)}"
    return cell.value if isinstance(cell, CellError) else str(cell).strip()


def _contains_table(sheet: Sheet) -> bool:
    cells = (cell for _, row in islice(sheet.iter_rows(), _MAX_SEARCHED_ROWS) for cell in row)
    values = list(islice(filter(is_value, cells), _MIN_TABLE_VALUES))
    return len(values) == _MIN_TABLE_VALUES


def _check_archive(input_file: InputFile, sheet_name: str | None) -> None:
    """Check a zipped workbook's size and formulas in its XML, before Calamine opens it.

    Calamine allocates the whole bounding rectangle of a sheet's cells, however few they are.
    """
    path = input_file.path
    if not zipfile.is_zipfile(io.BytesIO(input_file.content)):
        return
    with zipfile.ZipFile(io.BytesIO(input_file.content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise InputError(f"{path}: too large once unpacked; save it as CSV")
        if "content.xml" in archive.namelist():
            check_cell_count(path, _count_open_document_cells(archive.read("content.xml")))
            return
        for name, member in _find_excel_sheets(archive, sheet_name).items():
            location = f"{path}, sheet {name!r}"
            xml = archive.read(member)
            _check_excel_extent(location, xml)
            _check_excel_formulas(location, xml)


def _find_excel_sheets(archive: zipfile.ZipFile, sheet_name: str | None) -> dict[str, str]:
    """Return the archive member of `sheet_name`, or by default of each visible sheet, by name."""
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    member_by_id = {
        relationship.get("Id"): "xl/" + relationship.get("Target", "").removeprefix("/xl/")
        for relationship in relationships
    }
    members = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        if sheet_name is None:
            is_selected = sheet.get("state", "visible") == "visible"
        else:
            is_selected = sheet.get("name") == sheet_name
        for attribute, value in sheet.items():
            if is_selected and attribute.endswith("}id"):  # r:id, in any namespace
                members[sheet.attrib["name"]] = member_by_id[value]
    return members


def _check_excel_extent(location: str, xml: bytes) -> None:
    last_cell_offset = max(xml.rfind(b"<c ", 0, xml.rfind(b"</c>")), 0)
    last_cell = re.compile(_NON_EMPTY_CELL % rb"[A-Z]+(\d+)").match(xml, last_cell_offset)
    if not last_cell:
        return
    row_count = int(last_cell[1])
    # Only columns beyond Z are searched for; a narrower sheet counts as one column here.
    column_names = set(re.findall(_NON_EMPTY_CELL % rb"([A-Z]{2,3})\d+", xml)) or {b"A"}
    last_column = max((name.decode() for name in column_names), key=_parse_column_letters)
    hint = f"; clear the stray cells, which extend to {last_column}{row_count}"
    check_cell_count(location, row_count * _parse_column_letters(last_column), hint)


def _parse_column_letters(letters: str) -> int:
    """Return the 1-based number of a spreadsheet column: A is 1 and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _check_excel_formulas(location: str, xml: bytes) -> None:
    """Reject a formula without a cached result, which would be read as a blank."""
    if b"<f" not in xml:
        return
    for match in _FORMULA_WITHOUT_RESULT.finditer(xml):
        cell = xml[xml.rfind(b"<c ", 0, match.start()) : match.start()].decode(errors="replace")
        is_empty_string = 't="str"' in cell
        reference = re.search(r'r="(\w+)"', cell)
        if reference and not is_empty_string:
            raise InputError(
                f"{location}: the formula in {reference[1]} has no stored result; "
                "open and save it in a spreadsheet program"
            )


def _count_open_document_cells(xml: bytes) -> int:
    """Sum the bounding rectangles of all sheets, since Calamine opens them together."""
    total = 0
    row = column = 0  # of the current element's last repeat
    row_count = column_count = 0  # of the current sheet's non-empty cells
    for match in _OPEN_DOCUMENT_TAG.finditer(xml):
        tag_suffix, attributes = match.groups()
        repeats = re.search(rb'repeated="(\d{1,18})"', attributes)
        repeat_count = int(repeats[1]) if repeats else 1
        if tag_suffix == b"-row":
            row += repeat_count
            column = 0
        elif tag_suffix == b"-cell":
            column += repeat_count
            if b"value-type" in attributes:
                row_count = row
                column_count = max(column_count, column)
        else:  # a new sheet
            total += row_count * column_count
            row = row_count = column_count = 0
    return total + row_count * column_count
