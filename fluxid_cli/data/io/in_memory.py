"""Conversion of arrays and DataFrames from the Python interface to tables."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fluxid_cli.data.io.tables.column_merging import merge_split_columns
from fluxid_cli.data.io.tables.headers import detect_role, parse_label
from fluxid_cli.data.io.tables.table import Column, Table
from fluxid_cli.errors import InputError

_DEFAULT_COLUMN_NAMES = ("t", "x", "c", "sigma")
_HEADER_ROW = 1  # row numbers match those of the CSV copy that the result stores
_NUMERIC_KINDS = "iuf"  # NumPy's dtype kinds: integer, unsigned integer and float


def to_frame(readings: Any) -> pd.DataFrame:
    """Convert readings to a DataFrame that has flat string column names and no data in its index.

    Args:
        readings: A DataFrame, a Series, a mapping of columns, a sequence `(t, x, c[, sigma])`,
            or rows of those. `c` may be a matrix of shape (times, positions).
    """
    try:
        columns = {name: _fill_masked(values) for name, values in _get_columns(readings).items()}
        if np.ndim(columns.get("c", [])) == 2:
            columns = _flatten_matrix(columns)
        return pd.DataFrame(columns)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        raise InputError(
            "readings: expected t, x and c of one length, or c as a matrix (times, positions)"
        ) from None


def build_numeric_table(frame: pd.DataFrame, path: Path) -> Table | None:
    """Build a table from an all-numeric frame, without a round trip through text.

    Args:
        frame: The output of `to_frame`.
        path: The file name that messages show.

    Returns:
        None if `frame` has text or dates, or fewer than two columns of values. The caller then
        parses its CSV copy like any other file.
    """
    if not len(frame) or not all(dtype.kind in _NUMERIC_KINDS for dtype in frame.dtypes):
        return None
    rows = _HEADER_ROW + 1 + np.arange(len(frame))
    columns = [
        Column(path, number, name, _convert_to_float64(frame[name]), rows)
        for number, name in enumerate(frame.columns, 1)
    ]
    is_non_empty = frame.notna().any(axis=1).to_numpy()
    table = merge_split_columns(Table(path, columns, _HEADER_ROW).take(is_non_empty))
    return table if len(table.value_columns) > 1 else None


def _convert_to_float64(column: pd.Series) -> np.ndarray:
    # float32 goes through its decimal digits, as in the CSV copy, so that 1.2 is not 1.20000005.
    if column.dtype == np.float32:
        return column.to_numpy().astype(str).astype(float)
    return column.to_numpy(float, na_value=np.nan)


def _get_columns(readings: Any) -> dict[str, Any]:
    if isinstance(readings, pd.Series):
        readings = readings.to_frame(readings.name or "c")
    if isinstance(readings, pd.DataFrame):
        readings = _move_index_to_columns(readings)
    if hasattr(readings, "keys"):
        columns = {_flatten_name(key): readings[key] for key in readings}
        if len(columns) < len(readings.keys()):
            raise InputError("readings: expected a different name for each column")
        return columns
    is_by_column = isinstance(readings, tuple | list) and len(readings) <= len(
        _DEFAULT_COLUMN_NAMES
    )
    arrays = readings if is_by_column else np.transpose(readings)
    return dict(zip(_DEFAULT_COLUMN_NAMES[: len(arrays)], arrays, strict=True))


def _flatten_name(key: Any) -> str:
    """Return a column key as text; for a MultiIndex key, its last non-empty level."""
    levels = key if isinstance(key, tuple) else (key,)
    names = [str(level).strip() for level in levels]
    return next(filter(None, reversed(names)), "")


def _move_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Make an index of times or positions a column, and ignore one that only counts rows."""
    index = frame.index
    if any(index.names) and set(index.names).isdisjoint(frame.columns):
        return frame.reset_index()

    names = [_flatten_name(key) for key in frame.columns]
    has_integer_index = index.dtype.kind == "i"
    is_unnamed = names == [str(number) for number in range(len(names))]
    if is_unnamed and has_integer_index and len(names) <= len(_DEFAULT_COLUMN_NAMES):
        return frame.set_axis(_DEFAULT_COLUMN_NAMES[: len(names)], axis=1)

    has_time_column = any(detect_role(name) == "t" for name in names if not parse_label(name))
    is_matrix = all(map(parse_label, names))
    is_row_counter = index.equals(pd.RangeIndex(len(frame))) or (
        has_integer_index and not is_matrix
    )
    if not (has_time_column or is_row_counter):
        return frame.rename_axis("t").reset_index()
    if is_matrix and all(name[0] in "-0123456789" for name in names):
        raise InputError("readings: expected a column of times, or an index with a name such as t")
    return frame


def _fill_masked(values: Any) -> Any:
    """Replace the masked elements of a numeric masked array with NaN."""
    if np.ma.isMaskedArray(values) and values.dtype.kind in _NUMERIC_KINDS:
        return np.where(values.mask, np.nan, values.data)
    return values


def _flatten_matrix(columns: dict[str, Any]) -> dict[str, np.ndarray]:
    """Broadcast the columns against c, of shape (times, positions), to one row per reading."""
    if np.ndim(columns["t"]) == 1:
        columns = columns | {"t": np.asarray(columns["t"])[:, None]}
    grids = np.broadcast_arrays(*columns.values())
    return {name: grid.ravel() for name, grid in zip(columns, grids, strict=True)}
