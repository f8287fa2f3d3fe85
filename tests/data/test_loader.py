"""Loading a case: its files on one clock and in one set of units, and the parse log."""

from pathlib import Path

import numpy as np
import pytest
from tables import load_measurements, load_records

from fluxid_cli import InputError

pytestmark = pytest.mark.usefixtures("working_directory")
TIMESTAMPS = ["2024-03-01 23:00", "2024-03-02 00:00", "2024-03-02 01:00", "2024-03-02 02:00"]
TIMES_OF_DAY = [timestamp[11:] for timestamp in TIMESTAMPS]
ENTRY_WITH_FRONT = "file: a.csv, fronts: [{file: f.csv, edge: left, above: 2}]"


def write_sensors(name, times, header="t,x,c", x_scale=1, c_scale=1):
    rows = [
        f"{t},{sensor * x_scale:g},{(index + sensor) * c_scale:g}"
        for index, t in enumerate(times)
        for sensor in range(6)
    ]
    Path(name).write_text("\n".join([header, *rows]))
    return name


def write_case(*entries):
    lines = [f"  - {{{entry}}}" for entry in entries]
    Path("case.yaml").write_text("\n".join(["experiments:", *lines]))
    return "case.yaml"


@pytest.mark.parametrize("date", ["2024-03-02 ", ""])
def test_later_file_counts_from_earliest_reading(date):
    write_sensors("a.csv", TIMESTAMPS if date else TIMES_OF_DAY)
    Path("f.csv").write_text("time,position\n" + "".join(f"{date}00:{m}0,{m}\n" for m in "123"))
    (experiment,) = load_measurements(write_case(ENTRY_WITH_FRONT)).experiments
    observations = experiment.observations
    assert observations.t[~observations.is_sensor].tolist() == [4200, 4800, 5400]


def test_mixed_clock_formats_are_rejected():
    write_sensors("a.csv", TIMESTAMPS)
    Path("f.csv").write_text("time,position\n00:10,1\n00:20,2\n")
    with pytest.raises(InputError, match=r"f\.csv: expected local dates, as in a\.csv"):
        load_measurements(write_case(ENTRY_WITH_FRONT))


@pytest.mark.parametrize(
    ("times", "header", "keys", "expected"),
    [
        (TIMESTAMPS, "t", "train_until=01:30", 9000),
        (TIMESTAMPS, "t", "train_until=2024-03-02T01:30", 9000),
        (TIMESTAMPS, "t", "train_until=202403020130", 9000),
        (TIMESTAMPS, "t", "train_until=2.5h", 9000),
        (TIMESTAMPS, "t", "train_until=01:30 table.timezone=Asia/Tokyo", 9000),
        (TIMESTAMPS, "t", "train_until=2024-03-01T16:30Z table.timezone=Asia/Tokyo", 9000),
        ([f"{t}-05:00" for t in TIMESTAMPS], "t", "train_until=01:30", 9000),
        (TIMES_OF_DAY, "t", "train_until=01:30", 9000),
        (["01:00", "02:00", "03:00", "04:00"], "t (mm:ss)", "train_until=03:30", 210),
        ([0, 60, 120, 180], "t [min]", "train_until=2.5h", 150),
    ],
)
def test_train_until_accepts_time_format_of_file(times, header, keys, expected):
    (record,) = load_records(write_sensors("a.csv", times, f"{header},x,c"), *keys.split())
    assert record.train_until == expected


def test_start_time_stays_on_first_day():
    dataset = load_measurements(
        write_sensors("a.csv", TIMESTAMPS), "start=22:30", "init.levels=[1]"
    )
    assert dataset.experiments[0].scenario.start_time == -1800


def test_second_file_and_its_keys_are_converted_to_units_of_first():
    write_sensors("a.csv", [0, 60, 120, 180], "t [s],x [m],c [g/L]")
    write_sensors("b.csv", [0, 1, 2, 3], "t [min],x [cm],c [mg/l]", 100, 1000)
    Path("f.csv").write_text("t [h],x [mm]\n0.01,1500\n0.02,2500\n")
    keys = (
        "domain: [0, {length}], train_until: {t}, sigma: {c}, "
        "initial_state: {{levels: [{c}, 0], edges: [{edge}]}}, "
        "boundary: {{left: {{times: [0, {t}], flow: [{flow}, 0]}}, right: {c}}}, "
        "fronts: [{{file: f.csv, edge: left, above: {c}, sigma: 50}}]"
    )
    case = write_case(
        "file: a.csv, " + keys.format(t=120, length=6, c=2, edge=3, flow=1),
        "file: b.csv, " + keys.format(t=2, length=600, c=2000, edge=300, flow=6e6),
    )
    dataset = load_measurements(case)
    first, second = dataset.experiments
    for name in ("t", "coordinate", "value", "sigma", "held_out"):
        np.testing.assert_array_equal(
            getattr(first.observations, name), getattr(second.observations, name)
        )
    assert repr(first.scenario) == repr(second.scenario)
    last = first.observations.take([-1])
    assert (last.t.item(), last.value.item(), last.sigma.item()) == (72, 2.5, 0.05)
    assert dataset.labels["flux"] == "flux f [g/L · m/s]"
    assert "  x is converted from cm to m" in dataset.parse_log
    assert load_records(case, "train_until=130")[1].train_until == 130


@pytest.mark.parametrize(
    ("first_unit", "second_unit", "ratio"),
    [
        ("veh/km", "Veh/mi", 1 / 1.609344),
        ("%", "m3/m3", 100),
        ("-", "%", 0.01),
        ("kg m-3", "g/cm³", 1000),
        ("mol/L", "mM", 1e-3),
        ("g/L", "", 1),
    ],
)
def test_common_unit_spellings_are_converted(first_unit, second_unit, ratio):
    write_sensors("a.csv", range(4), f"t,x,c [{first_unit}]")
    write_sensors("b.csv", range(4), f"t,x,c [{second_unit}]")
    first, second = load_records(write_case("file: a.csv", "file: b.csv"))
    np.testing.assert_allclose(second.sensors.c, ratio * first.sensors.c)


@pytest.mark.parametrize("unit", ["mol/L", "NTU", "9**9**9"])
def test_incompatible_units_are_rejected(unit):
    write_sensors("a.csv", range(4), "t,x,c [g/L]")
    write_sensors("b.csv", range(4), f"t,x,c [{unit}]")
    with pytest.raises(InputError, match=r"b\.csv: c is in .* does not convert to .* g/L"):
        load_measurements(write_case("file: a.csv", "file: b.csv"))


def test_runs_of_one_file_are_experiments():
    rows = [f"{run},{t},{x},{run * t + x}" for run in (1, 2) for t in range(4) for x in range(5)]
    Path("a.csv").write_text("\n".join(["run,t,x,c", *rows]))
    assert [e.name for e in load_measurements("a.csv").experiments] == ["a, run 1", "a, run 2"]
    assert load_measurements("a.csv", "table.only={run:2}").c_range == (0, 10)


def test_parse_log_shows_enough_digits_for_large_offsets():
    rows = [f"{t},{5.4e6 + x / 10},{1000 + (t + x) / 100}" for t in range(4) for x in range(5)]
    Path("a.csv").write_text("\n".join(["t,x,c", *rows]))
    log = "\n".join(load_measurements("a.csv").parse_log)
    assert "domain [5400000, 5400000.4]" in log and "c from 1000 to 1000.07" in log


def test_parse_log_gives_units():
    file = write_sensors("a.csv", [0, 60, 120, 180], "t [s],x [m],c [g/L]")
    assert load_measurements(file, "prior.speed=0.02").parse_log[1:] == (
        "  24 readings of 6 sensors from x = 0 to 5 m, at 4 times from 0 to 180 s",
        "  domain [0, 5] m",
        "  left boundary measured, right boundary measured",
        "  initial state at t = 0 s: the earliest profile",
        "  12 readings to fit, 0 held out",
        "c from 0 to 8 g/L",
        "prior wave speed: 0.02 m/s (from prior.speed)",
    )


def test_file_without_unit_is_rejected_among_differing_units():
    for name, header in {"a": "x [m]", "b": "x [cm]", "c": "x"}.items():
        write_sensors(f"{name}.csv", range(4), f"t,{header},c")
    with pytest.raises(InputError, match=r"c\.csv: expected a unit for x"):
        load_measurements(write_case("file: a.csv", "file: b.csv", "file: c.csv"))


def test_command_overrides_positions_and_sentinels_of_entry():
    rows = [f"{t},{t},7,{t + 1},{t + 2}" for t in range(6)]
    Path("a.csv").write_text("\n".join(["t,A1,A2,A3,A4", *rows]))
    case = write_case("file: a.csv, positions: [0, 2, 4, 6], missing: [7], boundary: open")
    assert {*load_records(case)[0].sensors.x} == {0, 4, 6}
    sensors = load_records(case, "positions=[1,2,3,4]", "missing=[0,n.d.]")[0].sensors
    assert {*sensors.x} == {1, 2, 3, 4} and sensors.c.min() == 1


def test_experiments_share_keys_through_yaml_merge():
    write_sensors("a.csv", [0, 1, 2])
    Path("case.yaml").write_text(
        "experiments:\n"
        "- &a {file: a.csv, domain: [0, 5], start: -1, initial_state: {levels: [0]}, "
        "boundary: {left: 1}}\n"
        "- {<<: *a, start: -2}"
    )
    first, second = (e.scenario for e in load_measurements("case.yaml").experiments)
    assert (first.start_time, second.start_time, second.domain) == (-1, -2, (0, 5))


def test_key_of_no_application_is_reported_as_unknown():
    write_sensors("a.csv", range(4))
    with pytest.raises(InputError, match=r"experiments\[0\]\.speed_limit: no such key"):
        load_measurements(write_case("file: a.csv, speed_limit: 3"))
