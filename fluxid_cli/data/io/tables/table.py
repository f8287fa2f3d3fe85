"""Tables of named columns, from a file or from memory."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.data.io import units
from fluxid_cli.data.io.tables.cell_parsing import (
    is_clock_text,
    is_missing,
    is_value,
    parse_quantity,
)
from fluxid_cli.data.io.tables.headers import (
    Heading,
    Label,
    detect_role,
    parse_heading,
    parse_label,
)
from fluxid_cli.errors import InputError

# Cells, evenly spaced along a column, from which its type is inferred. Heuristic.
_SAMPLE_SIZE = 50
# Names that one message lists. Heuristic, for legibility.
MAX_LISTED_COLUMNS = 12
# Characters of a name or a cell that a message quotes. Heuristic, for legibility.
_MAX_QUOTED_LENGTH = 40

# For each decimal mark, a character that cannot occur in newline-separated bare numbers.
_NON_NUMERIC_CHARACTER = {".": re.compile(r"[^-+\deE.\n]"), ",": re.compile(r"[^-+\deE,\n]")}


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    """One column of a table. Columns compare and hash by identity.

    Attributes:
        path: The file, for messages.
        number: 1-based column number in the file, or 0 if the column is derived from other cells.
        name: The header, including any unit.
        cells: Strings (dtype object), or floats with NaN where missing; shape (rows,).
        rows: 1-based row number of each cell in the file, shape (rows,).
        decimal: The decimal mark of the strings.
    """

    path: Path
    number: int
    name: str
    cells: np.ndarray
    rows: Integers
    decimal: str = "."

    def __str__(self) -> str:
        if len(self.name) > _MAX_QUOTED_LENGTH:
            return f"column {self.number} ({self.name[:_MAX_QUOTED_LENGTH]!r})"
        return repr(self.name) if self.name else f"column {self.number}"

    @cached_property
    def heading(self) -> Heading:
        """The name and the unit in the header."""
        return parse_heading(self.name)

    @cached_property
    def role(self) -> str | None:
        """The role, such as "t" or "sigma", that the cells or the header indicate."""
        return "t" if self.is_clock else detect_role(self.name)

    @cached_property
    def label(self) -> Label | None:
        """The number or clock time in the header, if it has one."""
        return parse_label(self.name)

    @cached_property
    def text(self) -> np.ndarray:
        """The cells as strings."""
        return self.cells if self.cells.dtype == object else _format_numbers(self.cells)

    @cached_property
    def sample(self) -> list[str]:
        """Evenly spaced cells as strings, without missing values."""
        if self.cells.dtype != object:
            return _format_numbers(_subsample(self.cells[~np.isnan(self.cells)])).tolist()
        cells = _subsample(self.cells)
        if all(map(is_missing, cells)):  # the column may be sparse rather than empty
            cells = pd.unique(self.cells)[:_SAMPLE_SIZE]
        return [cell for cell in cells if not is_missing(cell)]

    @cached_property
    def has_values(self) -> bool:
        """Whether over a third of the sample is numbers or times; other cells are then errors."""
        return 3 * sum(map(is_value, self.sample)) > len(self.sample)

    @cached_property
    def is_clock(self) -> bool:
        """Whether over half of the sample is dates, clock times or durations."""
        return 2 * sum(map(is_clock_text, self.sample)) > len(self.sample)

    @property
    def is_varying(self) -> bool:
        """Whether the sample has more than one distinct value."""
        return len(set(self.sample)) > 1

    @property
    def is_categorical(self) -> bool:
        """Whether each distinct value occurs at least twice on average."""
        return 2 * len(set(self.text)) <= self.text.size

    def take(self, selection: Mask | Integers) -> "Column":
        """Return the cells that a mask or an index array selects."""
        return replace(self, cells=self.cells[selection], rows=self.rows[selection])

    def forward_fill(self) -> "Column":
        """Fill blank cells from above, for merged cells and values written only on change."""
        non_blank_indices = np.where(self.text != "", np.arange(self.rows.size), 0)
        return replace(self, cells=self.cells[np.maximum.accumulate(non_blank_indices)])

    def make_error(self, is_invalid: Mask, message: str) -> InputError:
        """Return an error at the first invalid cell, whose text replaces `{}` in `message`."""
        index = int(is_invalid.argmax())
        message = message.replace("{}", repr(self.text[index][:_MAX_QUOTED_LENGTH]), 1)
        return InputError(f"{self.path}, row {self.rows[index]}: {message}")

    def parse_numbers(
        self,
        unit: str | None = None,
        missing: Collection[float | str] = (),
        is_conserved_quantity: bool = False,
    ) -> tuple[Floats, str]:
        """Parse the cells as numbers in one unit.

        Args:
            unit: The unit to convert to. By default the header's, or else the first in a cell.
            missing: Sentinel numbers and strings that mean a missing value.
            is_conserved_quantity: Whether the cells are values of c, for which `mM` is a
                concentration rather than a length.

        Returns:
            The numbers, shape (rows,), with NaN where missing; and their unit, which may be empty.
        """
        if unit is None:
            unit = self.heading.unit
        values = self._parse_bare_numbers()
        cell_units = None
        if values is None:
            values, cell_units = self._parse_quantities({str(code).lower() for code in missing})
        if np.isinf(values).any():
            message = f"expected a number or a blank, got {{}} in {self}"
            if is_conserved_quantity:
                message += "; if it means no reading, list it in missing"
            raise self.make_error(np.isinf(values), message)
        sentinels = [code for code in missing if not isinstance(code, str)]
        values = np.where(np.isin(values, sentinels), np.nan, values)
        if cell_units is None or (cell_units == "").all():
            return values, unit
        return self._convert_cell_units(values, cell_units, unit, is_conserved_quantity)

    def _parse_bare_numbers(self) -> Floats | None:
        """Take the fast path, or return None unless every cell is a bare number or blank."""
        if self.cells.dtype != object:
            return self.cells
        text = "\n".join(self.cells)
        if _NON_NUMERIC_CHARACTER[self.decimal].search(text):
            return None
        cells = text.replace(",", ".").split("\n")
        try:
            # The reshape fails if a cell contains a newline.
            return np.array([float(cell or "nan") for cell in cells]).reshape(self.cells.size)
        except ValueError:
            return None

    def _parse_quantities(self, sentinels: set[str]) -> tuple[Floats, np.ndarray]:
        """Return each cell's number and unit. The number is NaN if missing and inf if invalid."""
        indices, distinct_cells = pd.factorize(self.cells)
        quantities = []
        for cell in distinct_cells:
            if is_missing(cell) or cell.lower() in sentinels:
                quantities.append((np.nan, ""))
            else:
                quantities.append(parse_quantity(cell, self.decimal) or (np.inf, ""))
        values, cell_units = zip(*quantities, strict=True)
        return np.array(values)[indices], np.array(cell_units, object)[indices]

    def _convert_cell_units(
        self, values: Floats, cell_units: np.ndarray, unit: str, is_conserved_quantity: bool
    ) -> tuple[Floats, str]:
        """Convert `values` in place to `unit`, or if that is empty, to the first cell unit."""
        has_unit = cell_units != ""
        lacks_unit = ~has_unit & (abs(values) > 0)  # zero and NaN need no unit
        if lacks_unit.any() and not unit:
            minority = lacks_unit if lacks_unit.sum() < has_unit.sum() else has_unit
            message = f"expected a number like the others, got {{}} in {self}"
            raise self.make_error(minority, message)
        unit = unit or cell_units[has_unit.argmax()]
        for cell_unit in pd.unique(cell_units[has_unit]):
            mask = cell_units == cell_unit
            try:
                factor = units.get_conversion_factor(cell_unit, unit, is_conserved_quantity)
            except units.IncompatibleUnitsError:
                message = f"expected a number in {unit}, got {{}} in {self}"
                raise self.make_error(mask, message) from None
            values[mask] = units.scale_values(values[mask], factor)
        return values, unit


@dataclass(frozen=True, repr=False)
class Table:
    """Columns of equal length.

    Attributes:
        header_row: 1-based number of the row of names, or None without a header.
        notes: Which rows were skipped, for the parse log.
        is_absent: Fields beyond the end of their row, shape (rows, columns in the file); None if
            all rows have the same length.
        title: A cell above a matrix's header, which names the times or positions in it.
    """

    path: Path
    columns: list[Column]
    header_row: int | None = None
    notes: list[str] = field(default_factory=list)
    is_absent: Mask | None = None
    title: str = ""

    @property
    def value_columns(self) -> list[Column]:
        """The columns of numbers, dates or times."""
        return [column for column in self.columns if column.has_values]

    def make_error(self, message: str) -> InputError:
        """Return an error that names the file."""
        return InputError(f"{self.path}: {message}")

    def take(self, mask: Mask) -> "Table":
        """Return the rows that `mask` selects."""
        columns = [column.take(mask) for column in self.columns]
        is_absent = None if self.is_absent is None else self.is_absent[mask]
        return replace(self, columns=columns, is_absent=is_absent)

    def find_column(self, key: str, selector: str | int) -> Column:
        """Return the one column that `selector` identifies.

        Args:
            key: The config key that gave `selector`, for messages.
            selector: A 1-based column number, or a header with or without its unit, in any case.
        """
        if isinstance(selector, int):
            matches = [column for column in self.columns if column.number == selector]
        else:
            name = normalize_text(selector)
            matches = [column for column in self.columns if normalize_text(column.name) == name]
            if not matches:
                matches = [
                    column for column in self.columns if normalize_text(column.heading.name) == name
                ]
        if len(matches) > 1:
            numbers = " or ".join(str(column.number) for column in matches[:MAX_LISTED_COLUMNS])
            raise InputError(f"{key}: several columns are called {selector!r}; use {numbers}")
        if not matches:
            names = format_columns(self.columns)
            raise InputError(f"{key}: expected one of {names}, got {selector!r}")
        return matches[0]


def normalize_text(text: str) -> str:
    """Fold case and collapse whitespace, for comparing names."""
    return " ".join(text.casefold().split())


def format_columns(columns: Sequence[Column]) -> str:
    """List the first `MAX_LISTED_COLUMNS` columns for a message."""
    names = [str(column) for column in columns[:MAX_LISTED_COLUMNS]]
    if len(columns) > MAX_LISTED_COLUMNS:
        names.append("...")
    return ", ".join(names)


def collect_notes(table: Table, unused_columns: Sequence[Column]) -> list[str]:
    """Return the table's notes, followed by one that lists any unused columns."""
    notes = list(table.notes)
    if unused_columns:
        notes.append(f"columns that are not used: {format_columns(unused_columns)}")
    return notes


def _subsample(cells: np.ndarray) -> np.ndarray:
    return cells[:: 1 + cells.size // _SAMPLE_SIZE]


def _format_numbers(numbers: Floats) -> np.ndarray:
    """Format numbers so that they parse back exactly, with NaN as a blank."""
    texts = [repr(number).removesuffix(".0").replace("nan", "") for number in numbers.tolist()]
    return np.array(texts, object)
