"""Dates, times of day and durations are converted to elapsed seconds."""

import numpy as np
import pandas as pd
import pytest
from tables import read_series

from fluxid_cli import InputError
from fluxid_cli.data.io.time_strings import parse_duration, parse_timestamp, parse_timestamps

AUTUMN = ["2023-10-29 01:30", *["2023-10-29 02:00", "2023-10-29 02:30"] * 2, "2023-10-29 03:00"]
SPRING = ["2023-03-12 01:00", "2023-03-12 01:30", "2023-03-12 03:00", "2023-03-12 03:30"]


def read_minutes(timestamps, header="time", by_sensor=False, **table):
    """Read a file with each timestamp at two sensors, and return their times in minutes."""
    rows = [(x, index, timestamp) for index, timestamp in enumerate(timestamps) for x in (1, 2)]
    if by_sensor:
        rows.sort()
    lines = [f"{timestamp},{x},{index}" for x, index, timestamp in rows]
    series = read_series("\n".join([f"{header},x,c", *lines]), table=table)
    sensors = [series.take(series.x == x) for x in (1, 2)]
    first, second = (sensor.t[sensor.c.argsort()] / 60 for sensor in sensors)
    assert first.tolist() == second.tolist()
    return first.tolist()


CASES = {
    "mm:ss": (["00:30", "10:00", "75:15"], {"header": "time (mm:ss)"}, [0.5, 10, 75.25]),
    "min:sec": (["00:30", "10:00"], {"header": "Time min:sec"}, [0.5, 10]),
    "minutes": (["00:30", "10:00"], {"header": "t [min]"}, [0.5, 10]),
    "tenths": (["00:30.0", "01:01.5"], {}, [0.5, 1.025]),
    "minutes past the hour": (["59:00.0", "59:30.0", "00:30.0"], {}, [59, 59.5, 60.5]),
    "stated minutes": (["00:30", "45:00"], {"clock": "mm:ss"}, [0.5, 45]),
    "stated hours": (["00:30", "45:00"], {"clock": "hh:mm"}, [30, 2700]),
    "hours by default": (["10:30", "11:00"], {}, [0, 30]),
    "elapsed": (["0:05:00", "0:10:00"], {"header": "Elapsed time"}, [5, 10]),
    "days": (["0 days 01:00:00", "1 days 03:00:00"], {}, [60, 1620]),
    "overnight": (["18:00", "23:00", "04:00", "09:00"], {}, [0, 300, 600, 900]),
    "overnight, newest first": (["01:00", "00:00", "23:00"], {}, [120, 60, 0]),
    "two nights": (["20:00", "06:00", "16:00", "02:00"], {}, [0, 600, 1200, 1800]),
    "a long day": (["06:00", "13:00", "20:00"], {}, [0, 420, 840]),
    "24:00": (["23:30", "24:00", "00:30"], {}, [0, 30, 60]),
    "24:00 on a date": (
        ["2023-05-04 23:30", "2023-05-04 24:00", "2023-05-05 00:30"],
        {},
        [0, 30, 60],
    ),
    "midnight as a bare date": (
        ["2023-05-04 23:30", "2023-05-05", "2023-05-05 00:30"],
        {},
        [0, 30, 60],
    ),
    "noon and midnight": (["11:30 PM", "12:30 AM", "11:30 AM", "12:30 PM"], {}, [0, 60, 720, 780]),
    "hhmm": (["945", "1000"], {"header": "time (hhmm)"}, [0, 15]),
    "min.sec": (["0.3", "61.15"], {"header": "Time (min.sec)"}, [0.5, 61.25]),
    "year first": (["24-03-01", "24-03-02"], {"dates": "year_first"}, [0, 1440]),
    "a new year": (["31/12/23", "01/01/24"], {}, [0, 1440]),
    "minutes that a spreadsheet took for hours": (
        ["00:30:00", "10:15:00"],
        {"clock": "mm:ss"},
        [0.5, 10.25],
    ),
    "compact days": (["20230228", "20230301"], {}, [0, 1440]),
    "compact hours": (["2023022823", "2023030101"], {}, [0, 120]),
    "Unix times": (["1700000040", "1700000100"], {}, [28333334, 28333335]),
    "offsets": (["2023-10-29T02:30+02:00", "2023-10-29T02:00+01:00"], {}, [0, 30]),
    "western offsets": (["2023-11-05T01:30-04:00", "2023-11-05T01:00-05:00"], {}, [0, 30]),
    "autumn": (AUTUMN, {"timezone": "Europe/Berlin"}, [0, 30, 60, 90, 120, 150]),
    "autumn, newest first": (
        AUTUMN[::-1],
        {"timezone": "Europe/Berlin"},
        [150, 120, 90, 60, 30, 0],
    ),
    "spring": (SPRING, {"timezone": "America/Denver"}, [0, 30, 60, 90]),
    "a real gap in spring": (SPRING, {"timezone": "UTC"}, [0, 30, 120, 150]),
    "a gap on another night": ([t.replace("-12 ", "-14 ") for t in SPRING], {}, [0, 30, 120, 150]),
}


@pytest.mark.parametrize("by_sensor", [False, True])
@pytest.mark.parametrize(("timestamps", "keys", "expected"), CASES.values(), ids=CASES)
def test_time_column_is_converted_to_elapsed_time(timestamps, keys, expected, by_sensor):
    assert read_minutes(timestamps, by_sensor=by_sensor, **keys) == expected


@pytest.mark.parametrize(
    ("timestamps", "keys", "message"),
    [
        (AUTUMN, {}, "row 8: daylight saving time seems to end .*table.timezone"),
        (SPRING, {}, "row 6: daylight saving time seems to begin .*table.timezone"),
        (
            ["2023-03-26 02:30", "2023-03-26 04:00"],
            {"timezone": "Europe/Rome"},
            "row 2: .*not exist",
        ),
        (SPRING, {"timezone": "Mars/Olympus"}, "table.timezone: expected a name"),
        (["24-03-01", "24-03-02"], {}, "row 2: .*year_first"),
        (["240331", "240401"], {"header": "date"}, "row 2: expected a date with a four-digit year"),
        (["00:30:00", "10:15:00"], {"header": "t (mm:ss)"}, "row 4: .*hours or minutes"),
        (["09:00", "13:00", "17:00", "08:30", "12:30"], {}, "row 8: '08:30' seems to lie past"),
        (["22:00", "01:00", "23:00", "00:00", "02:00"], {}, "seems to lie past midnight"),
        (["00:30", "45:00"], {}, "row 4: '45:00' could be hours or minutes; set table.clock"),
        (["12:40", "12:50", "01:00", "01:10"], {}, "row 6: '01:00' seems to lie past"),
        (["00:00", "01:00", "22:00", "23:00"], {}, "row 2: '00:00' seems to lie past midnight"),
        (["2023-05-04 10:00Z", "2023-05-04 11:00"], {}, "row 4: .*has no time zone"),
        (["2023-05-04 10:00", "2023-02-30 11:00"], {}, "row 4: expected a date"),
    ],
)
def test_ambiguous_or_invalid_times_are_rejected(timestamps, keys, message):
    with pytest.raises(InputError, match=message):
        read_minutes(timestamps, **keys)


def test_blank_date_cells_repeat_previous_date():
    text = "Date,Time,1,2\n2023-05-04,23:00,1,1\n,23:30,2,2\n2023-05-05,00:30,3,3\n"
    assert read_series(text).t[::2].tolist() == [0, 1800, 5400]


def test_sensor_starting_after_midnight_is_on_next_day():
    series = read_series("t,x,c\n23:30,1,1\n00:30,1,2\n00:10,2,3\n01:10,2,4\n")
    assert (series.t / 60).tolist() == [0, 40, 60, 100]


@pytest.mark.parametrize(
    "text",
    [
        "2023-05-04 10:30",
        "2023-05-04T10:30:15.25",
        "1969-12-31 23:59:59",
        "2023-05-04 10:30:15,5",
        "2023-05-04T10:30Z",
        "2023-05-04T10:30:15-03:30",
        "2023-05-04 10:30+0545",
        "05/04/2023 12:05 AM",
        "04-May-23 1:30:15 pm",
        "20230504T103015",
    ],
)
def test_timestamp_agrees_with_pandas(text):
    local_seconds, utc_offset = parse_timestamp(text, "month_first")
    assert local_seconds - np.nan_to_num(utc_offset) == pd.Timestamp(text).timestamp()


@pytest.mark.parametrize("text", ["10:30:00", "75:15:01.5", "1:2:3", "2 days 03:00:00"])
def test_duration_agrees_with_pandas(text):
    assert parse_duration(text) == pd.Timedelta(text).total_seconds()


def test_forms_that_pandas_misreads_are_parsed_correctly():
    assert parse_duration("0:00:01,5") == 1.5
    assert parse_timestamp("2023-05-04 10:00 UTC+02", "month_first")[1] == 7200


def test_bulk_parsing_equals_parsing_each_timestamp():
    cells = [
        "2023-05-04 10:30",
        "2023-05-04T10:30:15.123456",
        "2023-05-04 24:00",
        "2023-05-04 23:59:60",
        "2023-02-30 10:30",
        "2023-05-04 10:30+02:00",
        "04.05.2023 10:30",
        "",
    ]
    expected = np.transpose([parse_timestamp(cell, "day_first") for cell in cells])
    np.testing.assert_array_equal(parse_timestamps(cells, "day_first"), expected)
