"""The building blocks of a page. `templates/blocks.html` renders each one by its class name."""

import math
from typing import Any, NamedTuple

from fluxid_cli.report.panel_images import PanelImages


class Text(NamedTuple):
    """A paragraph."""

    text: str


class Code(NamedTuple):
    """Preformatted text."""

    text: str


class KeyValueTable(NamedTuple):
    """A table of (label, text) rows, without a header."""

    rows: list[tuple[str, str]]


class Cell(NamedTuple):
    """One cell of a `Table`."""

    text: str
    value: float | None = None  # the sort key
    link: str = ""

    @classmethod
    def from_value(cls, value: Any) -> "Cell":
        """Return a cell that shows `value`, and sorts numerically if it is a number."""
        if isinstance(value, bool) or not isinstance(value, int | float):
            return cls("" if value is None else str(value))
        return cls("" if math.isnan(value) else f"{value:.12g}", value)


class Table(NamedTuple):
    """A table with a header row."""

    header: list[str]
    rows: list[list[Cell]]
    is_sortable: bool = False

    @classmethod
    def from_text(cls, header: list[str], rows: list[list[str]]) -> "Table":
        return cls(header, [list(map(Cell, row)) for row in rows])

    @classmethod
    def from_columns(cls, columns: dict[str, list[str]]) -> "Table":
        """Build a table from columns of equal length, by their heading."""
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return cls.from_text(list(columns), rows)


class FluxLookup(NamedTuple):
    """A form that interpolates the flux at any c that the reader enters."""

    c_label: str
    flux_label: str
    data: dict[str, Any]  # for the script in `templates/page.html`


class VerdictBox(NamedTuple):
    """The verdict, coloured by its level of trust, with further warnings and notes."""

    trust: str
    verdict: str
    details: list[str]


Block = Text | Code | KeyValueTable | Table | FluxLookup | VerdictBox | PanelImages


class Section(NamedTuple):
    """A titled part of a page. A section without blocks is omitted."""

    title: str
    blocks: list[Block]
    anchor: str = ""
