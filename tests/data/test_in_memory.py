"""Arrays and DataFrames give the same readings as the CSV copy that a result stores."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tables

from fluxid_cli import InputError
from fluxid_cli.config.settings import FileKeys
from fluxid_cli.data.io.in_memory import build_numeric_table, to_frame
from fluxid_cli.data.io.reader import read_table

TIMES = np.array([0.0, 60, 120])
POSITIONS = np.array([0.5, 1.125, 2])
FIELD = np.arange(9).reshape(3, 3) / 7
T = TIMES.repeat(3)
X = np.tile(POSITIONS, 3)
C = FIELD.ravel()
INPUTS = {
    "columns": (T, X, C),
    "matrix": (TIMES, POSITIONS, FIELD),
    "rows": np.column_stack([T, X, C]),
    "named": {"conc [g/L]": C, "site": "north", "z": X, "time": T},
    "dates": {"when": pd.Timestamp("2024-03-01") + pd.to_timedelta(T, "s"), "x": X, "c": C},
    "wide": pd.DataFrame({"t": TIMES, **dict(zip(POSITIONS, FIELD.T, strict=True))}),
    "pivot": pd.DataFrame({"t": T, "x": X, "c": C}).pivot(index="t", columns="x", values="c"),
    "indexed": pd.DataFrame({"t": T, "x": X, "c": C}).set_index(["t", "x"]),
    "unstacked": pd.DataFrame({"t": T, "x": X, "c": C})
    .set_index(["t", "x"])
    .unstack()
    .reset_index(),
    "unnamed": pd.DataFrame(np.column_stack([T, X, C])),
    "nullable": pd.DataFrame({"t": T, "x": X, "c": C}).convert_dtypes(),
    "an index with no name": pd.DataFrame(FIELD, TIMES, POSITIONS),
    "an index of durations": pd.DataFrame(FIELD, pd.to_timedelta(TIMES, "s"), POSITIONS),
    "an index of zoned dates": pd.DataFrame(
        FIELD, pd.date_range("2024-10-27 00:59", periods=3, freq="min", tz="UTC"), POSITIONS
    ).tz_convert("Europe/Oslo"),
    "an index of positions": pd.DataFrame({"t": T, "x": X, "c": C}).set_index("x"),
    "a shuffled index": pd.DataFrame({"t": T, "x": X, "c": C}, index=range(9, 0, -1)),
    "a series": pd.DataFrame({"t": T, "x": X, "c": C}).set_index(["t", "x"])["c"],
    "durations": (pd.to_timedelta(TIMES, "s").to_numpy(), POSITIONS, FIELD),
    "a row of units": {"t": ["s", *T], "x": ["m", *X], "c": ["g/L", *C]},
    "compact dates": {"t": 202403010900 + T / 60, "x": X, "c": C},
    "text": {"t": T, "x": X.astype(str), "c": C.astype(str)},
}


def read_csv_copy(readings):
    return tables.read_series(to_frame(readings).to_csv(index=False))


def read_in_memory(readings):
    table = build_numeric_table(to_frame(readings), Path("readings.csv"))
    return read_table(table, FileKeys())[0] if table else read_csv_copy(readings)


@pytest.mark.parametrize("readings", INPUTS.values(), ids=INPUTS)
def test_in_memory_input_equals_csv_copy(readings):
    for series in (read_in_memory(readings), read_csv_copy(readings)):
        np.testing.assert_array_equal([series.t, series.x, series.c], [T, X, C])
    np.testing.assert_array_equal(read_in_memory(readings).rows, read_csv_copy(readings).rows)


def test_masked_values_are_missing():
    series = read_in_memory((TIMES, POSITIONS, np.ma.masked_where(FIELD > 0.9, FIELD)))
    assert series.c.tolist() == C[:7].tolist() and "rows 9-10" in series.notes[0]


def test_nan_in_first_row_drops_only_that_reading():
    series = read_in_memory((T, X, np.append(np.nan, C[1:])))
    assert series.rows.tolist() == list(range(3, 11)) and "row 2" in series.notes[0]


@pytest.mark.parametrize("invalid", ["oops", np.inf])
def test_invalid_cell_error_names_row_and_column(invalid):
    with pytest.raises(
        InputError, match=f"readings.csv, row 4: expected a number.*'{invalid}' in 'c'"
    ):
        read_in_memory({"t": T, "x": X, "c": [0.1, 0.2, invalid, *C[3:]]})


def test_float32_is_converted_through_decimal_digits():
    assert read_in_memory((np.float32([0.1, 1.2, 1.2]), X[:3], C[:3])).t.tolist() == [0.1, 1.2, 1.2]


def test_matrix_without_times_is_rejected():
    with pytest.raises(InputError, match="expected a column of times"):
        read_in_memory(pd.DataFrame(FIELD, columns=POSITIONS))
