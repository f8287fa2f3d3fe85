"""Decoding and splitting of delimited or space-separated text."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import from_bytes

from fluxid_cli.data.io.input_file import InputFile, Row, Sheet, check_cell_count
from fluxid_cli.data.io.tables.cell_parsing import CLOCK, DATE, is_value
from fluxid_cli.data.io.units import TIME_OR_LENGTH_PATTERN
from fluxid_cli.errors import InputError

# Lines at the end of the file, past any preamble, from which the separator is detected. Heuristic.
_SAMPLE_LINE_COUNT = 60
# Characters of each such line that are examined. Heuristic.
_MAX_SAMPLE_LINE_LENGTH = 2000
# Factors on each separator's score. Commas and spaces also occur inside cells, so they must score
# clearly higher than the others, whose scores columns of text can lower. Heuristic.
_SEPARATOR_WEIGHTS = {"\t": 1, ";": 1, "|": 1, ",": 0.8, " ": 0.7}

# One field of a space-separated line.
_SPACE_SEPARATED_FIELD = re.compile(
    r'"[^"]*"'  # quoted text
    rf"|(?:{DATE} |\d+ days?,? )?{CLOCK}(?!\S)"  # a clock time, with its date
    r"|[(\[][^)\]]*[)\]]"  # a unit in brackets
    r"|(?:#\s*)?(?:\w+ ?= ?)?[^\s(\[]+"  # a name or a number, followed by
    rf"(?:(?<=\d) (?:{TIME_OR_LENGTH_PATTERN}|%)(?!\S))?"  # any bare unit
    r"(?:\s*[(\[][^)\]]*[)\]])?"  # and any unit in brackets
    r"|\S+"
)
_NUMERIC_LINE = re.compile(r"[-+\d.,eE\s]*")


def open_text_sheet(input_file: InputFile) -> Sheet:
    """Decode a text file and detect its separator."""
    path = input_file.path
    text = _decode_text(input_file)
    check_cell_count(path, max(text.count("\n"), text.count("\r")))
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    non_empty_lines = [line for line in lines if line.strip(" \t,;|")]
    row_count = len(non_empty_lines)
    if not row_count:
        raise InputError(f"{path}: the file is empty")

    last_lines = non_empty_lines[-_SAMPLE_LINE_COUNT:]
    separator = _detect_separator([line[:_MAX_SAMPLE_LINE_LENGTH] for line in last_lines])
    if separator == " ":
        column_count = max(len(line.split()) for line in last_lines)
        check_cell_count(path, column_count * row_count)
    else:
        column_count = 1 + max(line.count(separator) for line in last_lines)
        check_cell_count(path, text.count(separator) + row_count)

    def iter_rows() -> Iterator[Row]:
        records: Iterator[list[str]]
        if separator == " ":
            records = map(_split_on_spaces, lines)
        else:
            records = _iter_csv_records(path, lines, separator)
        return ((number, cells) for number, cells in enumerate(records, 1) if any(cells))

    return Sheet(path, iter_rows, row_count, column_count, separator)


def _decode_text(input_file: InputFile) -> str:
    # A one-byte sample disables the plausibility test, so the first valid encoding is chosen.
    encodings = ["utf_8", "utf_16", "cp1252"]
    best = from_bytes(input_file.content, steps=1, chunk_size=1, cp_isolation=encodings).best()
    if best is None or "\0" in (text := str(best)):
        raise InputError(
            f"{input_file.path}: expected text (UTF-8, UTF-16, Windows-1252) or a workbook"
        )
    return text


def _detect_separator(lines: list[str]) -> str:
    scores = {
        separator: weight * sum(_score_line(line, separator) for line in lines)
        for separator, weight in _SEPARATOR_WEIGHTS.items()
    }
    return max(scores, key=scores.__getitem__)


def _score_line(line: str, separator: str) -> float:
    """Return the fraction of non-empty cells that are values, or 0 if fewer than two are."""
    if separator == " ":
        cells = _split_on_spaces(line)
    else:
        cells = next(csv.reader([line], delimiter=separator))
    cells = [cell.strip() for cell in cells if cell.strip()]
    value_count = sum(map(is_value, cells))
    return value_count / len(cells) if value_count > 1 else 0


def _split_on_spaces(line: str) -> list[str]:
    """Split at whitespace, but keep a unit with its name or number, and a date with its time."""
    if _NUMERIC_LINE.fullmatch(line):
        return line.split()
    return [field.strip('"') for field in _SPACE_SEPARATED_FIELD.findall(line)]


def _iter_csv_records(path: Path, lines: list[str], separator: str) -> Iterator[list[str]]:
    """Yield each record's cells. A quoted cell may span lines, but not rows of data."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    first_line = 1  # of the current record
    try:
        for cells in reader:
            if reader.line_num > first_line and _contains_data_row(cells, separator):
                raise csv.Error
            first_line = reader.line_num + 1
            yield [cell.strip() for cell in cells]
    except csv.Error:
        raise InputError(f"{path}, row {first_line}: a quotation mark is unmatched") from None


def _contains_data_row(cells: list[str], separator: str) -> bool:
    """Return whether a continuation line of a multi-line cell has two or more values."""
    lines = (line for cell in cells for line in cell.split("\n")[1:])
    return any(sum(is_value(part.strip()) for part in line.split(separator)) > 1 for line in lines)
