"""The bytes of an input file, and the rows of text cells that they contain."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from fluxid_cli.errors import InputError

# Documented input limits, which bound the memory that parsing takes.
MAX_BYTES = 100_000_000
MAX_CELLS = 10_000_000

# The 1-based row number in the file, and the cells without surrounding whitespace.
Row = tuple[int, list[str]]


class InputFile(NamedTuple):
    """A file's content, read once so that the fitted data and the result's copy are identical."""

    path: Path
    content: bytes

    @classmethod
    def read(cls, path: Path, max_bytes: int = MAX_BYTES) -> "InputFile":
        """Read `path`, and raise `InputError` if it is unreadable or exceeds `max_bytes`."""
        try:
            with path.open("rb") as file:
                size = path.stat().st_size or max_bytes  # a pipe reports a size of 0
                content = file.read(min(size, max_bytes) + 1)
        except OSError as error:
            raise InputError(f"{path}: cannot read: {error.strerror}") from None
        if len(content) > max_bytes:
            raise InputError(f"{path}: expected at most {max_bytes // 10**6} MB")
        return cls(path, content)


class Sheet(NamedTuple):
    """A text file or a worksheet, as rows of text cells.

    Rows are split lazily, so that an oversized file can be rejected from its first rows.

    Attributes:
        iter_rows: Returns a new iterator over the non-empty rows.
        row_count: Number of non-empty rows; an upper bound for a worksheet.
        column_count: Number of columns; for a text file, estimated from its last lines.
        separator: Field separator of a text file, where " " means any run of whitespace.
            Empty for a worksheet.
    """

    path: Path
    iter_rows: Callable[[], Iterator[Row]]
    row_count: int
    column_count: int
    separator: str = ""


def check_cell_count(location: Path | str, cell_count: int, hint: str = "") -> None:
    """Raise `InputError`, with `hint` appended, if `cell_count` exceeds `MAX_CELLS`."""
    if cell_count > MAX_CELLS:
        raise InputError(f"{location}: expected at most {MAX_CELLS:,} cells{hint}")
