"""Each supported file format gives the reference readings, or an error that names the cause."""

import pytest
from tables import (
    POSITIONS,
    ROWS,
    TIMES,
    assert_equals_reference,
    make_long_csv,
    make_matrix_csv,
    make_wide_csv,
    read_series,
)

from fluxid_cli import InputError
from fluxid_cli.data.io import reader
from fluxid_cli.data.io.tables.headers import parse_heading

EQUIVALENT_FILES = {
    "clean": make_long_csv(),
    "tabs": make_long_csv().replace(",", "\t"),
    "spaces, no header": make_long_csv("  {t}   {x} {c}", ""),
    "spaces and units": make_long_csv("{t} {x} {c}", "# t [s] z [m] c [-]"),
    "decimal commas": make_long_csv().replace(",", ";").replace(".", ","),
    "quoted decimal commas": make_long_csv('"{t}";"{x}";"{c}"').replace(".", ",").replace(";", ","),
    "thousands": make_long_csv('"{t:,}",{x},{c}'),
    "windows": "\ufeff" + make_long_csv().replace("\n", "\r\n"),
    "padded, trailing separators": make_long_csv(" {t} , {x} ,{c} ,,", "TIME , X , Value ,,"),
    "preamble": "Run 7\n" + "gain,2.5\n" * 100 + "\n" + make_long_csv() + "\nEnd of export\n",
    "units row": make_long_csv(header="time,position,phi\ns,m,-"),
    "empty rows": make_long_csv().replace("\n", "\n,,\n\n"),
    "other order, other columns": make_long_csv(
        "ok,{c},{x},{t}", "flag,Flow (Veh/5 Minutes),x_ft,t_s"
    ),
    "unsorted and repeated": make_long_csv(rows=ROWS[::-1] + ROWS[:2]),
    "missing values": make_long_csv() + "7,0.5,\n8,0.5,NaN\n9,0.5,n/a\n",
    "two files concatenated": make_long_csv(rows=ROWS[:6])
    + "# second day\n"
    + make_long_csv(rows=ROWS[6:]),
    "iso times": make_long_csv("{timestamp:%Y-%m-%dT%H:%M:%S}Z,{x},{c}"),
    "day first": make_long_csv("{timestamp:%d/%m/%Y} {timestamp.hour}:{timestamp:%M},{x},{c}"),
    "dotted dates": make_long_csv("{timestamp:%d.%m.%Y %H:%M};{x};{c}", "Zeit;x;c"),
    "month first": make_long_csv("{timestamp:%m/%d/%Y %I:%M %p},{x},{c}"),
    "date and time in two columns": make_long_csv(
        "{timestamp:%Y-%m-%d},{timestamp:%H:%M},{x},{c}", "Date,Time,x,c"
    ),
    "date and time between spaces": make_long_csv("{timestamp:%Y-%m-%d %H:%M} {x} {c}", "time x c"),
    "matrix": make_matrix_csv(),
    "matrix, blank corner": make_matrix_csv(""),
    "matrix, named positions": make_matrix_csv("time [s]", ";", "x={} m"),
    "matrix, spaces": "A title\n" + make_matrix_csv("t", "  "),
    "matrix, no corner": make_matrix_csv("", " "),
    "matrix, depths in names": make_matrix_csv("time", ",", "VWC_{}m_Avg"),
    "matrix, positions in brackets": make_matrix_csv("time", ",", "c ({} m)"),
    "matrix, positions with a unit in brackets": make_matrix_csv("time", ";", "{} [m]"),
    "matrix, positions between spaces": make_matrix_csv("time (s)", " ", "{} m"),
    "matrix, a leading point": make_matrix_csv("t", ",", "x={}").replace("=0.5", "=.5"),
    "matrix, mixed units": make_matrix_csv("t", ",", "{} m").replace("1.25 m", "125 cm"),
    "matrix, row counter": make_wide_csv(",t,0.5,1.25,2", "{i},{t},{0},{1},{2}"),
    "matrix, counter and a foreign time": make_wide_csv(
        "No.,Zeit,0.5,1.25,2", "{i},{t},{0},{1},{2}"
    ),
    "matrix, other quantities": make_wide_csv("t,0.5,1.25,2,battery", "{t},{0},{1},{2},12.{i}"),
    "matrix, two kinds": make_wide_csv(
        "t,T_0.5m,conc_0.5m,T_1.25m,conc_1.25m,T_2m,conc_2m", "{t},7,{0},8,{1},9,{2}"
    ),
    "matrix, positions above names": make_wide_csv(
        "depth,0.5,1.25,2\ntime,A1,B2,C3", "{t},{0},{1},{2}"
    ),
    "matrix, positions below names": make_wide_csv(
        "time,S1,S2,S3\nz [m],0.5,1.25,2", "{t},{0},{1},{2}"
    ),
    "matrix, as pandas pivots it": make_wide_csv("x,0.5,1.25,2\nt,,,", "{t},{0},{1},{2}"),
    "matrix, a summary below": make_matrix_csv("t") + "Mean,0.4,0.5,0.6\nStd,0.1,0.1,0.1\n",
    "times across": make_matrix_csv("", transpose=True, label="{} s"),
    "times across, named": make_matrix_csv("depth", transpose=True, label="t={}"),
    "times across, under a title": ",Time (s),,,,\n" + make_matrix_csv("depth", transpose=True),
    "a corner with both units": make_matrix_csv("t [s] / x [m]"),
    "a time column for each": make_wide_csv(
        "x=0.5,,x=1.25,,x=2,\nt,c,t,c,t,c", "{t},{0},{t},{1},{t},{2}"
    ),
    "blocks by time": "".join(
        f"Time: {t}\nz c\n"
        + make_long_csv("{x} {c}", "", [row for row in ROWS if row[0] == t])
        + "end\n"
        for t in TIMES
    ),
    "blocks by time, commented": "".join(
        f"# t = {t} s\n" + make_long_csv("{x},{c}", "x,c", [row for row in ROWS if row[0] == t])
        for t in TIMES
    ),
    "blocks by position": "".join(
        f"Depth,{x}\n" + make_long_csv("{t},{c}", "t,c", [row for row in ROWS if row[1] == x])
        for x in POSITIONS
    ),
    "a logger's header": make_long_csv(
        '"{timestamp}",{i},{x},{c}',
        '"TOA5","plot 4","CR300","77"\n"TIMESTAMP","RECORD","depth","conc"\n'
        '"TS","RN","m","g/L"\n"","","Smp","Avg"',
    ),
    "units in brackets below": make_long_csv(header="Time,Xloc,Level\n(s),(m),(m3/m3)"),
    "a wrapped header": make_long_csv(header='"Time\n(s)","Depth\n(m)",c'),
    "R's row names": make_long_csv('"{i}",{t},{x},{c}', '"t","x","c"'),
    "a counter": make_long_csv("{i},{t},{x},{c}", "index,t,x,level"),
    "a temperature": make_long_csv("{t},2{i},{x},{c}", "sec,T (°C),x,c"),
    "a constant y": make_long_csv("{t},{x},3,{c}", "t,x,y,c"),
    "an error code": make_long_csv("{t},{x},{c},0", "t,x,c,error code"),
    "units in cells": make_long_csv("{t} s,{x} m,{c}")
    .replace("1.25 m", "125cm")
    .replace("3600 s", "1 h"),
    "units between spaces": make_long_csv("{t} {x} m {c}", "t x c"),
    "a column of units": make_long_csv("{t},{x},m,{c}", "t,x,unit,c")
    .replace("0.5,m", "50,cm")
    .replace("t,x,unit", "t,x [m],unit"),
    "percent cells": make_long_csv("{t},{x},{c}%"),
    "thousands and decimal commas": make_long_csv("{t:,};{x};{c}", "t;x;c").translate(
        str.maketrans(",.", ".,")
    ),
    "carriage returns": make_long_csv().replace("\n", "\r"),
    "a comment among the rows": make_long_csv().replace(
        "\n3600,0.5", "\npump restarted,,\n3600,0.5"
    ),
    "utf-16": make_long_csv(header="t,x [µm],c").replace(",", "\t").encode("utf-16"),
    "windows-1252": make_long_csv(header="t,x [µm],c").encode("cp1252"),
    "compact dates": make_long_csv("{timestamp:%Y%m%d%H%M},{x},{c}"),
    "compact dates with seconds": make_long_csv("{timestamp:%Y%m%dT%H%M%S},{x},{c}"),
    "a date at midnight, and a time": make_long_csv(
        "{timestamp:%Y-%m-%d}T00:00:00,{timestamp:%X},{x},{c}", "a,b,x,c"
    ),
    "date in parts": make_long_csv(
        "{timestamp:%Y,%m,%d,%H,%M},{x},{c}", "Year,Month,Day,Hour,Minute,x,c"
    ),
    "month names": make_long_csv('"{timestamp:%d-%b-%Y %H:%M}",{x},{c}'),
    "day of the year": make_long_csv("{timestamp:%Y,%j,%H%M},{x},{c}", "Year,DOY,Hour,x,c"),
    "day and time": "day,time,x,c\n"
    + "".join(f"{t // 86400},{t // 3600 % 24}:{t // 60 % 60:02},{x},{c}\n" for t, x, c in ROWS),
    "a date and bare digits": make_long_csv("{timestamp:%Y-%m-%d,%H%M%S},{x},{c}", "Date,Time,x,c"),
    "a zone's abbreviation": make_long_csv("{timestamp:%Y-%b-%d %H:%M} CET,{x},{c}"),
    "merged times": "t,x,c\n" + "".join(f"{t if x == 0.5 else ''},{x},{c}\n" for t, x, c in ROWS),
    "the values' unit before them": make_long_csv("{t},{x},g/L,{c}", "t,x,unit,c").replace(
        "g/L,0.36", "mg/L,360"
    ),
    "blocks in other units": "".join(
        f"Time ({unit}): {t / seconds}\n"
        + make_long_csv("{x},{c}", "x,c", [row for row in ROWS if row[0] == t])
        for t, (unit, seconds) in zip(TIMES, [("s", 1), ("min", 60), ("h", 3600)] * 2, strict=False)
    ),
    "durations past a day": make_long_csv("{duration},{x},{c}"),
}


@pytest.mark.parametrize("text", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_file_variant_equals_reference(text):
    assert_equals_reference(read_series(text))


INVALID_FILES = [
    ("", "empty"),
    ("t,x,c\n", "no table of numbers"),
    (
        make_long_csv().replace("0.26625", "high"),
        r"row 3: expected a number or a blank, got 'high' in 'c'",
    ),
    (make_long_csv().replace("0.1725", "oops"), r"row 2: expected a number"),
    (make_long_csv().replace("0.1725", "inf"), r"row 2: expected a number"),
    (make_long_csv()[:-9], r"row 16: .*truncated"),
    (make_long_csv().replace("1800,0.5,0.1905", "1800,0.5"), r"row 5: expected 3 fields"),
    (make_long_csv().replace("1800,0.5,", ",0.5,"), r"row 5: a reading has no time"),
    (make_long_csv(header="a,b,d"), r"set columns\.t, columns\.x"),
    (make_long_csv("{t},{x},{c},{c}", "t,x,red,blue"), r"set columns\.c to one of .*'blue'"),
    (make_long_csv("{t},{c}", "t,c"), "no column gives a position; set positions"),
    (make_long_csv("{x},{c}", "x,c"), "expected columns of time, position and value"),
    (make_long_csv("{t},{x},{c},0", "t,x,c,sigma"), "row 2: expected a noise level above 0"),
    ("t;x;c\n1;2;1,234\n2;2;2,345\n", r"row 2: .*table\.decimal"),
    ("t,x,c\n01/02/2024,1,1\n02/02/2024,1,2\n", r"row 2: .*table\.dates"),
    ("t,x,c\n00:10,1,2\n23:50,1,1\n", "row 2: .*midnight"),
    ("t,x,c\n10:00,1,1\n10:01,1,1\nsoon,1,2\n", "row 4: expected a date or a clock time"),
    (make_matrix_csv("x (m) / t (s)"), "could name the first column"),
    (make_matrix_csv("").replace("\n0,", "\n,"), "row 2: a reading has no time or no position"),
    (make_wide_csv("time,1,2,3", "PT{t}S,{0},{1},{2}"), "row 2: expected a number, a date"),
    (
        make_long_csv("{t},{x},{c},{i}", "t [s],x,c,travel time [s]"),
        "header is ambiguous; set columns.t",
    ),
    (make_long_csv("{t},{x},{c},{i}", "t,x,NO3,S"), "set columns.c to one of 'NO3', 'S'"),
    (make_wide_csv("time,1S,2S,3S", "{t},{0},{1},{2}"), "'3S' give no clear positions"),
    (make_wide_csv("t;1.125;2.250;3.375", "{t};0,5;0,5;0,5"), "'3.375' give no clear positions"),
    (make_long_csv("{t},{x},{c},5", "t,x,c,RSD"), "row 2: expected a fraction below 1, got '5'"),
    (make_long_csv().replace("1800,0.5", "-9999,0.5"), "row 5: a reading has no time or no"),
    (
        make_long_csv("{t},{x},{c}", "t,top,low") + "t,low,top\n1,2,3",
        "row 17: a header that differs from",
    ),
    (make_matrix_csv("depth"), r"columns\.x=1 if positions run down"),
    (
        make_long_csv().replace("1800,0.5", "1800,0.5 m"),
        "row 5: expected a number like the others, got '0.5 m'",
    ),
    (
        make_long_csv("{t},{x} m,{c}").replace("2.0 m", "2 s"),
        "row 4: expected a number in m, got '2 s'",
    ),
    (bytes(range(256)), "expected text"),
    ("t;x;c\n600;2;1\n1.200;2;2\n", r"row 3: '1.200' .*table\.decimal"),
    ("t,x,c\n600,2,1\n1.200,2,2\n", r"row 3: '1.200' could"),
    (
        make_long_csv().replace("\n0,", "\nnow,", 1),
        "row 2: expected a number or a blank, got 'now'",
    ),
    (make_long_csv().replace(".", ","), "row 2: expected 3 fields, got '0' beyond"),
    (make_long_csv().replace("0.1905", '"0.1905'), "row 5: a quotation mark"),
    (make_long_csv() + make_long_csv(header="t [min],x,c"), "row 17: a header that differs"),
    (make_long_csv("{x} {t} {c}", ""), "set columns.t=1 if it holds the times"),
    (make_long_csv("{t} {x} {c}", "Run time Depth below top Conc"), "header is ambiguous"),
    (make_matrix_csv("t", " ").replace(" 0.1905", ""), "row 3: expected 4 fields"),
    (make_matrix_csv("t").replace("1.25", "mid", 1), "row 1: expected a position above column 3"),
    (make_matrix_csv("t", label="Sat{}"), "give no clear positions; set positions"),
    (make_wide_csv("t,x_1,x_2,x_3", "{t},{0},{1},{2}"), "'x_3' give no clear positions"),
    (make_wide_csv("t,c-10cm,c-20cm,c-30cm", "{t},{0},{1},{2}"), "'c-30cm' give no clear"),
    (make_wide_csv("t,0-10cm,10-20cm,20-30cm", "{t},{0},{1},{2}"), "'20-30cm' give no clear"),
    (
        make_wide_csv("t,A_1m,B_1m,A_2m,B_2m", "{t},{0},{1},{2},1"),
        r"set columns\.c to one of \['a', 'b'\]",
    ),
    (make_long_csv("{t},{x},{c}", "t,sensor,c"), "positions.*first appearance in 'sensor'"),
    (
        make_long_csv() + "1800,2,0.9\n",
        "row 17: a second value at t = 1800, x = 2, which differs from that of row 7",
    ),
    (make_wide_csv("t,1,1,2", "{t},{0},{1},{2}"), "row 2: a second value .* another column"),
    (
        make_long_csv("{t},{x},{c},1", "t,x,c,lane") + make_long_csv("{t},{x},9,2", ""),
        r"'lane' .* columns\.run=4",
    ),
    (
        make_long_csv("{t},{x},{c},1", "t,x,c [g/L],sd [m]"),
        "'sd .m.' is in m, and the readings in g/L",
    ),
]


@pytest.mark.parametrize(
    ("text", "message"), INVALID_FILES, ids=[message for _, message in INVALID_FILES]
)
def test_invalid_file_error_names_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_series(text)


AMBIGUOUS_FILES = {
    "columns": (
        make_long_csv("{c},{x},{t}", "A (m),b,d"),
        {"columns": {"t": "D", "x": 2, "c": "a"}},
    ),
    "x first": (make_long_csv("{x} {t} {c}", ""), {"columns": {"t": 2}}),
    "positions down": (make_matrix_csv("depth", transpose=True), {"columns": {"x": 1}}),
    "times down": (make_matrix_csv("depth"), {"columns": {"t": 1}}),
    "numbered": (
        make_wide_csv("t,Sat1,Sat2,Sat3,U", "{t},{0},{1},{2},12"),
        {"positions": POSITIONS},
    ),
    "lettered": (make_wide_csv("time,A,B,C", "{t},{0},{1},{2}"), {"positions": POSITIONS}),
    "numbered in brackets": (
        make_wide_csv("t,VWC(1),VWC(2),VWC(3)", "{t},{0},{1},{2}"),
        {"positions": POSITIONS},
    ),
    "serial numbers": (
        make_wide_csv("t,W (S/N: 71),W (S/N: 5),W (S/N: 9)", "{t},{0},{1},{2}"),
        {"positions": POSITIONS},
    ),
    "no header": (make_wide_csv("", "{t} {0} {1} {2}"), {"positions": POSITIONS}),
    "listed": (
        make_wide_csv("t,top,mid,air,low", "{t},{2},{1},9,{0}"),
        {"positions": POSITIONS, "columns": {"c": ["low", "mid", 2]}},
    ),
    "one kind": (
        make_wide_csv("t,A_0.5m,B_1m,A_1.25m,B_2m,A_2m", "{t},{0},1,{1},1,{2}"),
        {"columns": {"c": "A"}},
    ),
    "paired": (
        make_wide_csv("t1,Z1,t2,Z2,t3,Z3", "{t},{0},{t},{1},{t},{2}"),
        {"positions": POSITIONS},
    ),
    "named sensors": (make_long_csv("{t},P{x}b,{c}", "t,probe,c"), {"positions": POSITIONS}),
    "no noise": (make_long_csv("{t},{x},{c},0", "t,x,c,sigma"), {"columns": {"sigma": "none"}}),
    "one lane": (
        make_long_csv("{t},{x},{c},1", "t,x,c,lane") + make_long_csv("{t},{x},9,2", ""),
        {"table": {"only": {"lane": 1}}},
    ),
    "one quantity": (
        make_long_csv("{t},{x},Salt,{c}", "t,x,what,value") + make_long_csv("{t},{x},pH,7", ""),
        {"table": {"only": {"what": "salt"}}},
    ),
    "sentinels": (make_long_csv() + "7,0.5,-5\n8,0.5,<LOD\n", {"missing": [-5, "<lod"]}),
}


@pytest.mark.parametrize(("text", "keys"), AMBIGUOUS_FILES.values(), ids=AMBIGUOUS_FILES)
def test_config_key_resolves_ambiguous_file(text, keys):
    with pytest.raises(InputError):
        read_series(text)
    assert_equals_reference(read_series(text, **keys))


def test_config_keys_set_decimal_mark_and_date_order():
    dated = read_series("t,x,c\n01/02/2024,1,1\n02/02/2024,1,2\n", table={"dates": "day_first"})
    assert dated.t.tolist() == [0, 86_400]
    assert read_series("t;x;c\n1;2;1,234\n", table={"decimal": ","}).c.tolist() == [1.234]
    grouped = read_series("t;x;c\n600;2;1\n1.200;2;2\n", table={"decimal": ","})
    assert grouped.t.tolist() == [600, 1200]


@pytest.mark.parametrize("label", ["{}", "x={}", "z = {} m", "depth_{}m", "c @ {}"])
def test_header_positions_keep_sign(label):
    header = ",".join(["t", *(label.format(x) for x in ("-2", "−0.5", "0.25"))])
    assert read_series(make_wide_csv(header, "{t},{0},{1},{2}")).x[:3].tolist() == [-2, -0.5, 0.25]


def test_single_sensor_file_keeps_sigma_column():
    series = read_series("t [PV],c [C/C0],sd\n0.5,0.1,0.01\n0.7,0.4,0.02\n", positions=[1])
    assert [array.tolist() for array in (series.t, series.x, series.c, series.sigma)] == [
        [0.5, 0.7],
        [1, 1],
        [0.1, 0.4],
        [0.01, 0.02],
    ]


def test_paired_time_columns_may_differ_in_length():
    series = read_series("t1,a1,t2,a2\n0,5,1,6\n10,7,11,8\n,,21,9\n", positions=[3, 4])
    assert [*zip(series.t, series.x, series.c, strict=True)] == [
        (0, 3, 5),
        (1, 4, 6),
        (10, 3, 7),
        (11, 4, 8),
        (21, 4, 9),
    ]
    assert not series.notes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (make_long_csv(), "has a column of positions"),
        (make_matrix_csv("t", label="S{}"), "expected 3, for 'S0.5'"),
    ],
)
def test_positions_inconsistent_with_file_are_rejected(text, message):
    with pytest.raises(InputError, match=f"positions: .*{message}"):
        read_series(text, positions=[1, 2])


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("c [g/L],error [%]", [0.1, 0.1, 0.2]),
        ("c [%],error [%]", [5, 5, 5]),
        ("c [%],relative error [%]", [0.1, 0.1, 0.2]),
        ("c [g/L],sd [mg/l]", [0.005] * 3),
        ("c [mM],sd [µM]", [0.005] * 3),
    ],
)
def test_sigma_is_converted_to_value_unit(header, expected):
    series = read_series(f"t,x,{header}\n0,1,0,5\n1,1,2,5\n2,1,4,5\n")
    assert series.sigma.tolist() == pytest.approx(expected)


def test_sensor_columns_are_converted_to_first_unit():
    series = read_series("t,1 km [g/L],70 m [mg/L]\n0,2,300\n5,4,500\n")
    assert (series.x[:2].tolist(), series.c.tolist()) == ([0.07, 1], [0.3, 2, 0.5, 4])
    assert (series.headings["x"].unit, series.headings["c"].unit) == ("km", "g/L")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_non_ascii_unit_is_decoded(encoding):
    content = make_long_csv(header="t,x [µm],c [‰]").encode(encoding)
    assert read_series(content).headings["x"].unit == "µm"


def test_runs_are_split_and_replicates_kept_on_request():
    text = make_long_csv("A,{t},{x},{c}", "Run,t,x,c") + make_long_csv("B,{t},{x},9", "")
    first, second = read_series(text, runs=True)
    assert_equals_reference(first)
    assert (second.run, second.c.tolist()) == ("Run B", [9] * 15)
    named_once = text.replace("\nA,", "\n,").replace("\n,", "\nA,", 1)
    in_blocks = "Run A\n" + make_long_csv() + "Run B\n" + make_long_csv("{t},{x},9")
    for variant in (named_once, in_blocks):
        assert [(run.run, run.c.size) for run in read_series(variant, runs=True)] == [
            ("Run A", 15),
            ("Run B", 15),
        ]
    assert read_series(text, columns={"run": "none"}, table={"repeats": "keep"}).c.size == 30


def test_run_column_that_numbers_scans_does_not_split_series():
    assert_equals_reference(read_series(make_long_csv("{t},{t},{x},{c}", "run,t,x,c")))


def test_conflict_message_shows_coordinate_units():
    with pytest.raises(InputError, match="row 17: a second value at t = 1800 s, x = 2 m, which"):
        read_series(make_long_csv(header="t [s],x [m],c") + "1800,2,0.9\n")


def test_notes_list_every_skipped_row_and_column():
    text = make_long_csv("{t},{x},{c},ok", "t,x,c,state", ROWS + ROWS[:2]) + "7,0.5,,\nThe end\n"
    assert read_series(text).notes == [
        "text that is not data: row 20",
        "columns that are not used: 'state'",
        "removed 1 blank or missing reading: row 19",
        "removed 2 exact duplicates: rows 17-18",
    ]


@pytest.mark.parametrize(
    "header", ["t,x,c", "t," + ",".join(map(str, range(50)))], ids=["long", "wide"]
)
def test_reading_limit_is_enforced_from_first_rows(monkeypatch, header):
    monkeypatch.setattr(reader, "MAX_READINGS", 5000)
    monkeypatch.setattr(reader, "_PREVIEW_CELLS", 100)
    readings_per_row = 1 if header == "t,x,c" else 50
    rows = [f"{t}" + ",1" * header.count(",") for t in range(5000 // readings_per_row)]
    assert read_series("\n".join(["A title", header, *rows])).c.size == 5000
    with pytest.raises(
        InputError, match=f"at most 5,000 readings, got {5000 + readings_per_row:,}"
    ):
        read_series("\n".join(["A title", header, *rows, 'a row that is never split,"']))


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("Flow (Veh/5 Minutes)", ("Flow", "Veh/5 Minutes")),
        ("t_s", ("t", "s")),
        ("density_veh_per_ft", ("density", "veh/ft")),
        ("S_w", ("S_w", "")),
        ("z / mm", ("z", "mm")),
        ("Time, min", ("Time", "min")),
        ("depth in cm", ("depth", "cm")),
        ("t/h", ("t", "h")),
        ("Sw%", ("Sw", "%")),
        ("water in", ("water in", "")),
    ],
)
def test_parse_heading_splits_name_and_unit(text, heading):
    assert parse_heading(text) == heading


def test_cell_limit_counts_padding_to_longest_row():
    with pytest.raises(InputError, match="at most 10,000,000 cells"):
        read_series("t,x,c\n1,1,1" + "," * 20_000 + "\n" + "2,2,2\n" * 600)
