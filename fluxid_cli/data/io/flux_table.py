"""Reading of a tabulated flux f(c), for use as the true flux of a simulation."""

from pathlib import Path

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.config.settings import TableFormat
from fluxid_cli.data.io.input_file import InputFile
from fluxid_cli.data.io.reader import open_sheet
from fluxid_cli.data.io.tables.table_detection import detect_table

# Fraction of c_range that the table may leave uncovered at each end, for rounding. Heuristic.
_COVERAGE_TOLERANCE = 1e-6


def read_flux_table(path: Path, c_range: tuple[float, float]) -> tuple[Floats, Floats]:
    """Read c and f(c) from the first two numeric columns of a file.

    Args:
        path: A text file or a workbook.
        c_range: The interval of c that the table must cover, in the file's unit.

    Returns:
        Strictly increasing values of c, and the flux at each, both of shape (rows,).
    """
    table_format = TableFormat()
    table = detect_table(open_sheet(InputFile.read(path), table_format), table_format)
    c_column, flux_column = table.value_columns[:2]
    c, _ = c_column.parse_numbers()
    flux, _ = flux_column.parse_numbers()
    order = np.argsort(c, kind="stable")
    c, flux = c[order], flux[order]

    is_invalid = np.isnan(c + flux) | (np.diff(c, prepend=-np.inf) == 0)
    if is_invalid.any():
        raise c_column.take(order).make_error(is_invalid, "expected a new value of c, and its flux")
    tolerance = _COVERAGE_TOLERANCE * (c_range[1] - c_range[0])
    if c[0] > c_range[0] + tolerance or c[-1] < c_range[1] - tolerance:
        raise table.make_error(
            f"c spans [{c[0]:g}, {c[-1]:g}]; expected it to cover c_range, {list(c_range)}"
        )
    return c, flux
