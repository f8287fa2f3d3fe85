"""Reading of measurement series from a file of any supported format and layout.

The stages are:

1. `open_sheet`: bytes to rows of text cells (`tables.text_file`, `tables.workbook`).
2. `detect_table`: rows to named columns (`tables.table_detection`).
3. `detect_layout`: which columns are the times, positions and values (`layouts.detection`).
4. `extract_series`: those columns to arrays with units (`layouts.extraction`).
5. `sort_and_deduplicate`: for each run and quantity (`deduplication`).
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fluxid_cli.arrays import Integers, Mask
from fluxid_cli.config.settings import MAX_READINGS, FileKeys, TableFormat
from fluxid_cli.data.io.deduplication import sort_and_deduplicate
from fluxid_cli.data.io.input_file import InputFile, Sheet
from fluxid_cli.data.io.layouts.base import Layout
from fluxid_cli.data.io.layouts.detection import detect_layout
from fluxid_cli.data.io.layouts.extraction import extract_initial_value, extract_series
from fluxid_cli.data.io.layouts.flows import add_auxiliary_series
from fluxid_cli.data.io.layouts.front import stack_front_curves
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.io.tables.table import Column, Table, collect_notes, normalize_text
from fluxid_cli.data.io.tables.table_detection import detect_table
from fluxid_cli.data.io.tables.text_file import open_text_sheet
from fluxid_cli.data.io.tables.workbook import WORKBOOK_SUFFIXES, open_workbook_sheet
from fluxid_cli.errors import InputError, require

# Cells parsed to estimate a large file's reading count. Heuristic.
_PREVIEW_CELLS = 30_000
# Rows parsed for that estimate however wide the file is. Heuristic: a header and a few data rows.
_MIN_PREVIEW_ROWS = 12
# If the preview fails, a file with more rows than this multiple of MAX_READINGS is rejected.
# Heuristic: the excess allows for rows that are not data.
_MAX_ROW_COUNT_RATIO = 1.1


def read_file(input_file: InputFile, keys: FileKeys) -> list[MeasurementSeries]:
    """Return the series in a file; see `read_table`."""
    return read_table(load_table(input_file, keys), keys)


def open_sheet(input_file: InputFile, table_format: TableFormat) -> Sheet:
    """Open a file as a workbook or as text, according to its suffix."""
    if input_file.path.suffix.lower() in WORKBOOK_SUFFIXES:
        sheet_name = None if table_format.sheet is None else str(table_format.sheet)
        return open_workbook_sheet(input_file, sheet_name)
    return open_text_sheet(input_file)


def load_table(input_file: InputFile, keys: FileKeys) -> Table:
    """Parse a file into a table, unless its first rows show that it has too many readings."""
    sheet = open_sheet(input_file, keys.table)
    _check_reading_count(input_file.path, _estimate_reading_count(sheet, keys))
    return detect_table(sheet, keys.table)


def filter_rows(table: Table, keys: FileKeys) -> Table:
    """Keep the rows that match every column and value in `table.only`."""
    for name, expected in (keys.table.only or {}).items():
        table = table.take(_match_cells(table.find_column("table.only", name), expected))
    return table


def read_table(table: Table, keys: FileKeys) -> list[MeasurementSeries]:
    """Return the series in a table, sorted and without missing values or duplicates.

    Args:
        table: The parsed columns.
        keys: The config keys that describe the file, which override detection.

    Returns:
        For each run in the table, its main series followed by any flow and speed series.
    """
    table = stack_front_curves(filter_rows(table, keys), keys)
    layout = detect_layout(table, keys)
    _check_reading_count(table.path, layout.reading_count)
    run_indices = _get_run_indices(layout)
    main_series = extract_series(table, layout, keys, run_indices)

    if layout.run is not None and not _has_distinct_runs(main_series, run_indices):
        layout = replace(layout, run=None)
    unused_columns = layout.find_unused_columns(table)
    main_series = replace(main_series, notes=collect_notes(table, unused_columns))
    all_series = add_auxiliary_series(main_series, layout, keys)

    result = []
    for run_name, in_run in _get_run_masks(layout, run_indices).items():
        initial_value = extract_initial_value(layout, in_run)
        for series in all_series:
            if series.is_auto_detected and np.isnan(series.c[in_run]).all():
                continue
            run_series = replace(series.take(in_run), run=run_name, initial_value=initial_value)
            result.append(sort_and_deduplicate(run_series, keys.table, unused_columns))
    return result


def _estimate_reading_count(sheet: Sheet, keys: FileKeys) -> int:
    """Extrapolate a large sheet's reading count from its first rows, or return 0 if unknown.

    Splitting all the rows of such a sheet takes seconds.
    """
    if sheet.row_count * sheet.column_count <= MAX_READINGS or keys.table.only:
        return 0
    preview_rows = max(_PREVIEW_CELLS // sheet.column_count, _MIN_PREVIEW_ROWS)
    preview_rows = min(preview_rows, sheet.row_count)
    with suppress(InputError):  # parsing the whole file gives a more accurate message
        layout = detect_layout(detect_table(sheet, keys.table, preview_rows), keys)
        return layout.reading_count + len(layout.values) * (sheet.row_count - preview_rows)
    return sheet.row_count if sheet.row_count > _MAX_ROW_COUNT_RATIO * MAX_READINGS else 0


def _check_reading_count(path: Path, count: int) -> None:
    if count > MAX_READINGS:
        raise InputError(f"{path}: expected at most {MAX_READINGS:,} readings, got {count:,}")


def _match_cells(column: Column, expected: float | str) -> Mask:
    if isinstance(expected, str) or not column.has_values:
        expected_text = normalize_text(str(expected))
        is_match = np.array([normalize_text(cell) == expected_text for cell in column.text])
    else:
        is_match = column.parse_numbers()[0] == expected
    description = f"a value of {column}, such as {column.text[0]!r}"
    require(is_match.any(), "table.only", description, expected)
    return is_match


def _get_run_indices(layout: Layout) -> Integers:
    """Return each reading's run, numbered in order of first appearance."""
    if layout.run is None:
        return np.zeros(layout.reading_count, int)
    return pd.factorize(layout.run.text)[0].repeat(len(layout.values))


def _has_distinct_runs(series: MeasurementSeries, run_indices: Integers) -> bool:
    """Return whether a run column identifies experiments, rather than scans or sensors."""
    distinct_counts = pd.DataFrame({"t": series.t, "x": series.x}).groupby(run_indices).nunique()
    spans_times = distinct_counts["t"].max() > 1
    spans_positions = distinct_counts["x"].max() > 1 or np.ptp(series.x) == 0
    return bool(len(distinct_counts) > 1 and spans_times and spans_positions)


def _get_run_masks(layout: Layout, run_indices: Integers) -> dict[str, Mask]:
    """Return the mask of each run's readings by run name, which is empty for a single run."""
    if layout.run is None:
        return {"": np.ones(run_indices.size, bool)}
    name, unit = layout.run.heading
    return {
        f"{name} {value} {unit}".strip(): run_indices == index
        for index, value in enumerate(pd.unique(layout.run.text))
    }
