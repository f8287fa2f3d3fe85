"""Property test: a random table in any supported layout and file format reads back exactly."""

import csv
import io
from datetime import datetime, timedelta

import numpy as np
import openpyxl
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import read_series

START = datetime(2021, 7, 19, 23, 10)
TIME_FORMATTERS = {
    "t [s]": lambda t: t,
    "Time": lambda t: f"{t} s",
    "time (mm:ss)": lambda t: f"{t // 60:02}:{t % 60:02}",
    "Elapsed": lambda t: f"{t // 3600}:{t // 60 % 60:02}:{t % 60:02}",
    "clock": lambda t: f"{START + timedelta(seconds=t):%H:%M:%S}",
    "timestamp": lambda t: f"{START + timedelta(seconds=t):%Y-%m-%dT%H:%M:%S}",
    "TIME": lambda t: f"{START + timedelta(seconds=t):%Y%m%d%H%M%S}",
    "date": lambda t: f"{START + timedelta(seconds=t):%d/%m/%Y %H:%M:%S}",
}


def make_long_rows(time_header, times, positions, field):
    rows = [
        [t, x, c]
        for t, row in zip(times, field, strict=True)
        for x, c in zip(positions, row, strict=True)
    ]
    return [[time_header, "x [m]", "c"], *rows]


def make_rows_by_sensor(time_header, times, positions, field):
    rows = [
        [c, x, t]
        for x, column in zip(positions, zip(*field, strict=True), strict=True)
        for t, c in zip(times, column, strict=True)
    ]
    return [["Conc", "Depth", time_header], ["g/L", "m", ""], *rows]


def make_matrix_rows(time_header, times, positions, field):
    return [[time_header, *positions], *([t, *row] for t, row in zip(times, field, strict=True))]


def make_logger_rows(time_header, times, positions, field):
    rows = ([i, t, *row] for i, (t, row) in enumerate(zip(times, field, strict=True)))
    return [["RECORD", time_header, *(f"VWC_{x}m" for x in positions)], *rows]


def make_paired_rows(time_header, times, positions, field):
    rows = ([cell for c in row for cell in (t, c)] for t, row in zip(times, field, strict=True))
    return [[cell for x in positions for cell in (time_header, f"x={x} m")], *rows]


def make_block_rows(time_header, times, positions, field):
    return [
        line
        for t, row in zip(times, field, strict=True)
        for line in [[time_header, t], ["x", "c"], *zip(positions, row, strict=True)]
    ]


def make_transposed_rows(time_header, times, positions, field):
    header = [["", time_header], ["x [m]", *times]]
    return header + [
        [x, *column] for x, column in zip(positions, zip(*field, strict=True), strict=True)
    ]


def serialize_rows(rows, separator, encoding, line_end, quoting):
    if separator == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(list(row))
        file = io.BytesIO()
        book.save(file)
        return file.getvalue(), "a.xlsx"
    if separator == ";":
        rows = [[str(cell).replace(".", ",") for cell in row] for row in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(rows)
    return text.getvalue().encode(encoding), "a.csv"


@settings(max_examples=300)
@given(
    steps=st.lists(st.integers(1, 1700), min_size=2, max_size=6),
    positions=st.lists(st.integers(-900, 900), min_size=3, max_size=5, unique=True),
    seed=st.integers(0, 99),
    time_header=st.sampled_from(list(TIME_FORMATTERS)),
    make_rows=st.sampled_from(
        [
            make_long_rows,
            make_rows_by_sensor,
            make_matrix_rows,
            make_logger_rows,
            make_paired_rows,
            make_block_rows,
            make_transposed_rows,
        ]
    ),
    preamble=st.sampled_from(
        [[], [["Column test 7 at 20 °C"], []], [["gain", 2.5], ["operator", "µ"]]]
    ),
    file_format=st.tuples(
        st.sampled_from([",", ";", "\t", "|", "xlsx"]),
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        st.sampled_from(["\n", "\r\n"]),
        st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ),
)
def test_random_table_round_trips(
    steps, positions, seed, time_header, make_rows, preamble, file_format
):
    times = np.cumsum([0, *steps]).tolist()
    positions = [x / 100 for x in sorted(positions)]
    field = np.random.default_rng(seed).normal(
        0, 10.0 ** (seed % 5 - 2), (len(times), len(positions))
    )
    field = field.round(6)
    rows = make_rows(
        time_header, [*map(TIME_FORMATTERS[time_header], times)], positions, field.tolist()
    )
    series = read_series(*serialize_rows([*preamble, *rows], *file_format))
    expected = np.repeat(times, len(positions)), np.tile(positions, len(times)), field.ravel()
    np.testing.assert_array_equal([series.t, series.x, series.c], expected)
