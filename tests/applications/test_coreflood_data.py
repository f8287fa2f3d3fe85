"""Loading a core flood's case: units, pump schedules, screening and rejected input."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from tables import load_measurements

from fluxid_cli import fit
from fluxid_cli.applications.coreflood.data import schedules
from fluxid_cli.data.io.units import get_conversion_factor
from fluxid_cli.errors import InputError

T = np.arange(1, 61) / 10  # h
NOISE = np.random.default_rng(0).standard_normal((2, 60))
RATE = np.where(T <= 4, 3.0, 30)  # cm³/h
INJECTED = RATE.cumsum() / 10
PRODUCED = np.minimum(INJECTED, 9 + INJECTED / 40) + 0.03 * NOISE[0]
PRESSURE = RATE / 50 * (1 + 0.01 * NOISE[1])
CLEAN = {"time [h]": T, "water in [cm3]": INJECTED, "oil out [cm3]": PRODUCED, "dp [bar]": PRESSURE}
CORE = {"length": "8 cm", "diameter": "4 cm", "porosity": 0.25, "permeability": "100 mD"}
PORE_AREA = np.pi * 4 * 0.25  # cm²


def write_csv(name, columns):
    table = np.transpose([*columns.values()])
    np.savetxt(name, table, "%.12g", ",", header=",".join(columns), comments="")
    return name


def write_case(columns=CLEAN, entry=(), **case_keys):
    entry = {
        "file": write_csv("history.csv", columns),
        "initial_state": {"levels": [0.2]},
        **dict(entry),
    }
    case = {"core": CORE, "viscosity": {"injected": "1 cP", "displaced": "5 cP"}, **case_keys}
    Path("case.yaml").write_text(yaml.safe_dump(case | {"experiments": [entry]}))
    return "case.yaml"


def load_flood(columns=CLEAN, entry=(), **case_keys):
    return load_measurements(write_case(columns, entry, **case_keys), "field=coreflood")


def replace_column(keyword, header, values=None):
    """Return `CLEAN` with a new header, and new values if given, for the column with `keyword`."""
    columns = {}
    for old_header, old_values in CLEAN.items():
        if keyword in old_header:
            columns[header] = old_values if values is None else values
        else:
            columns[old_header] = old_values
    return columns


def replace_readings(values, indices, value):
    values = values.copy()
    values[indices] = value
    return values


def to_file_rows(indices):
    return tuple(index + 2 for index in indices)


def convert_to_si(dataset):
    """Return the rates, their breakpoints, the mobilities and the observations, in SI units."""
    (experiment,) = dataset.experiments
    units = dataset.units
    second = get_conversion_factor(units["t"]["name"], "s")
    metre = get_conversion_factor(units["x"]["name"], "m")
    pascal = units["pressure"]["factor"] * get_conversion_factor(units["pressure"]["name"], "Pa")
    values = {
        operator.measures: operator.invert_transform(experiment.observations.value[rows])
        for operator, rows in experiment.observations.group_by_operator()
    }
    return np.concatenate(
        [
            experiment.scenario.rate.values * metre / second,
            experiment.scenario.rate.breakpoints * second,
            np.array(dataset.properties.mobilities) * metre**2 / second / pascal,
            values["produced"] * metre,
            values["pressure_drop"] * pascal,
        ]
    )


EXPECTED_SI = np.concatenate(
    [
        np.array([3, 30]) / PORE_AREA / 3.6e5,
        [14400],
        9.869233e-14 / 0.25 / np.array([1e-3, 5e-3]),
        PRODUCED / PORE_AREA / 100,
        PRESSURE * 1e5,
    ]
)
EQUIVALENT_CASES = {
    "clean": {},
    "other units": {
        "columns": {
            "t_min": 60 * T,
            "Inj (mL)": INJECTED,
            "Prod. (cc)": PRODUCED,
            "DP (psi)": 14.5037738 * PRESSURE,
        },
        "core": {
            "length": "80 mm",
            "diameter": "0.04 m",
            "porosity": "25%",
            "permeability": "0.1 D",
        },
        "viscosity": {"injected": "0.001 Pa.s", "displaced": "5 mPa s"},
    },
    "pore volumes": {"columns": replace_column("water", "injected [PV]", INJECTED / PORE_AREA / 8)},
    "rate column": {"columns": replace_column("water", "Q [mL/min]", RATE / 60)},
    "stated rate": {
        "columns": {key: CLEAN[key] for key in CLEAN if "water" not in key},
        "entry": {"rate": {"times": [0, "240 min"], "values": ["3 cm3/h", "0.5 mL/min"]}},
    },
    "named columns": {
        "columns": {
            "a [h]": T,
            "b [cm3]": PRODUCED,
            "d [cm3]": INJECTED,
            "e [kPa]": 100 * PRESSURE,
        },
        "entry": {"columns": {"t": "a", "injected": "d", "produced": "b"}},
    },
}


@pytest.mark.parametrize("keys", EQUIVALENT_CASES.values(), ids=EQUIVALENT_CASES)
def test_equivalent_cases_give_same_dataset(working_directory, keys):
    dataset = load_flood(**keys)
    assert_allclose(convert_to_si(dataset), EXPECTED_SI, rtol=1e-6)
    assert not dataset.diagnostics and not dataset.screened_rows
    assert dataset.properties.water == "injected" and dataset.c_range == (0.2, 1)


def test_history_in_several_files_is_joined_with_profiles(working_directory):
    t, x = np.repeat([1.0, 2], 3), np.tile([0.0, 40, 80], 2)
    profiles = write_csv("scan.csv", {"t [h]": t, "x [mm]": x, "So [%]": 80 - 10 * t})
    pressures = write_csv("dp.csv", {"t [min]": 60 * T, "dp [bar]": PRESSURE})
    volumes = dict([*CLEAN.items()][:3])
    dataset = load_flood(volumes, {"series": [{"file": profiles}, {"file": pressures}]})
    assert_allclose(convert_to_si(dataset), EXPECTED_SI, rtol=1e-6)
    observations = dataset.experiments[0].observations
    scan = observations.take(observations.is_sensor)
    assert_allclose([scan.coordinate, scan.value], [x / 10, 0.2 + t / 10])


@pytest.mark.parametrize("is_gross", [False, True])
def test_steady_state_flood_gives_net_production(working_directory, is_gross):
    fraction = np.where(T <= 4, 0.9, 0.5)
    net = PRODUCED * 0.9
    coinjected = np.cumsum(RATE * (1 - fraction)) / 10
    columns = replace_column("oil", "oil out [cm3]", net + coinjected if is_gross else net)
    (experiment,) = load_flood(columns | {"fw [%]": 100 * fraction}).experiments
    scenario = experiment.scenario
    assert_allclose(scenario.left.series.values / scenario.rate.values, [0.9, 0.5])
    assert_allclose(experiment.observations.value[:60], net / PORE_AREA)


def test_capillary_table_and_water_phase_are_read(working_directory):
    write_csv("pc.csv", {"Pc [kPa]": [-50, 0, 80], "S [%]": [80, 50, 20]})
    dataset = load_flood(replace_column("oil", "brine out [cm3]"), capillary_pressure="pc.csv")
    c, pressure = dataset.properties.capillary_table
    assert_allclose(c, [0.2, 0.5, 0.8])
    assert_allclose(pressure * dataset.units["pressure"]["factor"], [0.8, 0, -0.5])
    assert dataset.properties.water == "displaced"
    assert load_flood(water="displaced").properties.water == "displaced"
    assert load_flood().properties.capillary_table is None
    assert not load_flood(capillary_pressure="none").properties.capillary_table[1].any()


def test_pressure_scale_distinguishes_relative_from_constant_error(working_directory):
    constant_error = replace_column("dp", "dp [bar]", RATE / 50 + 0.004 * NOISE[1])
    assert load_flood().units["pressure"]["factor"] < 0.1
    assert load_flood(constant_error).units["pressure"]["factor"] > 0.4


def test_held_out_readings_do_not_affect_units(working_directory):
    corrupted = replace_column("dp", "dp [bar]", np.where(T > 5, 9 + NOISE[0], PRESSURE))
    first, second = (load_flood(c, {"train_until": "300 min"}) for c in (CLEAN, corrupted))
    assert first.units == second.units
    assert first.experiments[0].observations.held_out.sum() == 20


def test_production_at_half_rate_gives_warning(working_directory):
    (diagnostic,) = load_flood(replace_column("water", "water in [cm3]", 2 * INJECTED)).diagnostics
    assert (diagnostic.code, diagnostic.severity) == ("low_production", "warning")
    assert "produces at 50% of the stated rate" in diagnostic.message
    early_breakthrough = np.minimum(INJECTED, 1 + np.sqrt(INJECTED))
    assert not load_flood(replace_column("oil", "oil out [cm3]", early_breakthrough)).diagnostics


def test_pressures_alone_give_warning(working_directory):
    (diagnostic,) = load_flood(entry={"columns": {"produced": "none"}}).diagnostics
    assert diagnostic.code == "no_production_data"


INVALID_CASES = {
    r"'dp': expected the unit of a pressure.* in its header": {
        "columns": replace_column("dp", "dp")
    },
    r"expected the unit of a volume.*got \[g\]": {"columns": replace_column("oil", "oil out [g]")},
    "'time': expected a unit of time": {"columns": replace_column("time", "time")},
    "core.length: expected a number with its unit": {"core": CORE | {"length": 8}},
    "core.permeability: expected a unit convertible to mD, got cm": {
        "core": CORE | {"permeability": "100 cm"}
    },
    "core.porosity: expected a fraction below 1": {"core": CORE | {"porosity": 25}},
    "viscosity.injected: expected more than 0": {
        "viscosity": {"injected": "0 cP", "displaced": "1 cP"}
    },
    "row 41: 'oil out' falls from": {
        "columns": replace_column("oil", "oil out [cm3]", PRODUCED - 2 * (T == 4))
    },
    "row 52: 'water in' falls from": {
        "columns": replace_column("water", "water in [cm3]", INJECTED - 42 * (T > 5))
    },
    r"is produced, more than the .* that was injected": {
        "columns": replace_column("oil", "oil out [cm3]", 1.4 * PRODUCED)
    },
    "that the pores held": {"core": CORE | {"diameter": "2 cm"}},
    "row 3: the capillary pressure rises to '0.5'": {"capillary_pressure": "rising.csv"},
    "expected a column of injected volumes": {"entry": {"columns": {"injected": "none"}}},
    "columns.pressure_drop: expected": {"entry": {"columns": {"pressure_drop": "none"}}},
    "initial_state: expected": {"entry": {"initial_state": {"levels": None}}},
    "domain: expected none in a core flood": {"entry": {"domain": [0, 8]}},
    r"'dp \[Pa\]' is .* times what one fluid": {"columns": replace_column("dp", "dp [Pa]")},
    r"'dp \[bar\]' is -.* check its unit and sign": {
        "columns": replace_column("dp", "dp [bar]", -PRESSURE)
    },
    "rate: expected a number with its unit": {"entry": {"rate": 3}},
    "fraction: expected no value below 0, and at most 1": {"entry": {"fraction": 30}},
}


@pytest.mark.parametrize(("message", "keys"), INVALID_CASES.items(), ids=INVALID_CASES)
def test_invalid_case_names_cause(working_directory, message, keys):
    write_csv("rising.csv", {"c": [0.2, 0.5], "pc [bar]": [0.1, 0.5]})
    with pytest.raises(InputError, match=message):
        load_flood(**keys)


@pytest.mark.parametrize(
    ("file", "arguments", "cause"),
    [
        ("case.yaml", [], "the case's key core, got none"),
        ("case.yaml", ["field=traffic"], "the case's key core, got traffic"),
        ("rate.yaml", [], "the case's key rate"),
        ("history.csv", ["columns.produced=3"], "columns.produced"),
        ("history.csv", ["measures=pressure_drop"], "measures=pressure_drop"),
    ],
)
def test_flood_keys_without_field_name_the_field(working_directory, file, arguments, cause):
    write_case()
    Path("rate.yaml").write_text("experiments: [{file: history.csv, rate: 3 cm3/h}]")
    with pytest.raises(InputError, match=f"field: expected coreflood, for {cause}"):
        load_measurements(file, *arguments)


@given(st.floats(1.03, 4.97), st.sampled_from([0.1, 0.4, 3, 20]))
def test_rate_change_is_located_between_readings(change_time, ratio):
    t = np.linspace(0, 6, 61)
    volume = 7 * (np.minimum(t, change_time) + ratio * np.maximum(t - change_time, 0))
    rate = schedules.fit_rate_to_volumes(t, volume)
    assert_allclose(rate.values, [7, 7 * ratio], rtol=0.01)
    assert_allclose(rate.breakpoints, change_time, atol=0.01)


def test_noisy_or_rounded_log_gives_one_rate():
    for volume in (3.07 * T + 0.03 * NOISE[0], (3.07 * T).round(1)):
        assert schedules.fit_rate_to_volumes(T, volume).values == pytest.approx([3.07], rel=0.01)
    assert schedules.fit_steps_to_log(T, 3 + 0.03 * NOISE[0]).values == pytest.approx([3], rel=0.01)


@pytest.mark.parametrize("last_low_time", [4, 3.9])
def test_production_determines_row_at_which_logged_rate_starts(last_low_time):
    produced = np.minimum(T, 3) + 2 * -np.expm1(-(T - 4).clip(0) / 0.3) + 0.02 * NOISE[0]
    rates = np.where(last_low_time >= T, 3.0, 30)
    assert schedules.fit_steps_to_log(T, rates, produced).breakpoints == pytest.approx([4])
    assert schedules.fit_steps_to_log(T, rates).breakpoints == pytest.approx([last_low_time])


def test_one_row_per_step_ends_each_step_at_its_row():
    steps = schedules.fit_steps_to_log(T[:5], T[:5] * 2, np.sqrt(T[:5]))
    assert_allclose(steps.breakpoints, T[:4])


def test_columns_of_displaced_fluid_are_converted(working_directory):
    write_csv("pc.csv", {"Sw": [0.2, 0.8], "Pc [bar]": [0.9, 0.1]})
    columns = replace_column("oil", "brine [cm3]", PRODUCED / 2) | {"fw": 0.25 + 0 * T}
    dataset = load_flood(columns, capillary_pressure="pc.csv")
    c, pressure = dataset.properties.capillary_table
    scenario = dataset.experiments[0].scenario
    assert_allclose([c, pressure * dataset.units["pressure"]["factor"]], [[0.2, 0.8], [-0.1, -0.9]])
    assert_allclose(scenario.left.series.values / scenario.rate.values, 0.75)


@pytest.mark.parametrize("header", ["oil", "Oil in separator", "Oil produced by water"])
def test_production_column_is_found_under_any_name(working_directory, header):
    dataset = load_flood(replace_column("oil", f"{header} [cc]"))
    assert_allclose(convert_to_si(dataset), EXPECTED_SI, rtol=1e-6)
    assert dataset.properties.water == "injected"


def test_first_row_without_time_is_named(working_directory):
    text = Path(write_csv("gap.csv", CLEAN)).read_text()
    Path("gap.csv").write_text(text.replace("\n0.1,", "\n,", 1))
    with pytest.raises(InputError, match="row 2: a reading has no time"):
        load_flood(entry={"file": "gap.csv"})


# Screening.

HEADERS = {"injected": "water in [cm3]", "produced": "oil out [cm3]", "pressure_drop": "dp [bar]"}


def assert_clean_schedule(dataset):
    rate = dataset.experiments[0].scenario.rate
    assert_allclose([*rate.values * PORE_AREA, *rate.breakpoints], [3, 30, 4], rtol=1e-6)


@pytest.mark.parametrize("measures", HEADERS)
@pytest.mark.parametrize("value", [-9999, 9999, 0])
@pytest.mark.parametrize("indices", [[20], [*range(10, 18)], [45, 46, 47], [58, 59]])
def test_sentinels_and_dropouts_in_history_are_removed_and_named(
    working_directory, measures, value, indices
):
    header = HEADERS[measures]
    dataset = load_flood(CLEAN | {header: replace_readings(CLEAN[header], indices, value)})
    rows = to_file_rows(indices)
    assert dataset.screened_rows == {(0, measures): rows}
    (note,) = (line for line in dataset.parse_log if "removed" in line)
    assert f" {rows[0]}" in note.partition(": ")[2]
    removed_count = 0 if measures == "injected" else len(rows)
    assert len(dataset.experiments[0].observations) == 120 - removed_count
    assert_clean_schedule(dataset)


@pytest.mark.parametrize("value", [-9999, 0])
def test_dropout_of_whole_rows_leaves_logged_rate_unchanged(working_directory, value):
    indices = [20, 21, 22]
    columns = {"Q [cm3/h]": RATE, "oil out [cm3]": PRODUCED, "dp [bar]": PRESSURE, "fw": 1 + 0 * T}
    columns = {header: replace_readings(v, indices, value) for header, v in columns.items()}
    dataset = load_flood({"time [h]": T} | columns)
    series_types = "rate", "fraction", "produced", "pressure_drop"
    assert dataset.screened_rows == {(0, name): to_file_rows(indices) for name in series_types}
    assert_clean_schedule(dataset)


def test_sentinel_is_recognised_in_column_whose_unit_is_converted(working_directory):
    pore_volumes = replace_readings(INJECTED / PORE_AREA / 8, [30], -9999)
    dataset = load_flood(replace_column("water", "injected [PV]", pore_volumes))
    assert dataset.screened_rows == {(0, "injected"): (32,)}


IS_SHUT_IN = (T > 2) & (T <= 3)
SHUT_IN_RATE = np.where(IS_SHUT_IN, 0, RATE)
SHUT_IN_COLUMNS = {
    "time [h]": T,
    "oil out [cm3]": np.minimum(SHUT_IN_RATE.cumsum() / 10, 9).round(1),
    "dp [bar]": np.where(IS_SHUT_IN, 0, PRESSURE),
}
REAL_FEATURES = {
    "production plateau": replace_column("oil", "oil out [cm3]", PRODUCED.round(1).clip(max=9)),
    "delayed production": replace_column("oil", "oil out [cm3]", (PRODUCED - 1.5).clip(0)),
    "rounded pressures": replace_column("dp", "dp [bar]", PRESSURE.round(2)),
    "shut-in, logged rate": SHUT_IN_COLUMNS | {"Q [cm3/h]": SHUT_IN_RATE},
    "shut-in, logged volume": SHUT_IN_COLUMNS | {"water in [cm3]": SHUT_IN_RATE.cumsum() / 10},
    "set point of 99": replace_column("water", "Q [cm3/h]", np.select([T < 2, T < 5], [3, 6], 99)),
    "one reading at a high rate": {
        "time [h]": T,
        "Q [cm3/h]": np.where(T == 3, 90, 3.0),
        "oil out [cm3]": np.minimum(3 * T, 9),
        "dp [bar]": np.where(T == 3, 1.8, 0.06) * (1 + 0.01 * NOISE[1]),
    },
}


@pytest.mark.parametrize("columns", REAL_FEATURES.values(), ids=REAL_FEATURES)
def test_steps_and_plateaus_are_kept(working_directory, columns):
    dataset = load_flood(columns)
    assert not dataset.screened_rows
    assert len(dataset.experiments[0].observations) == 120


@pytest.mark.parametrize(
    ("indices", "value"), [([], 0), ([37], -9999), ([37, 38], -9999), ([*range(100, 110)], 0)]
)
def test_sentinels_and_outages_in_profiles_are_removed(working_directory, indices, value):
    t, x = T[::3].repeat(10), np.tile(np.linspace(0.4, 7.6, 10), 20)
    noise = np.random.default_rng(1).normal(0, 0.005, t.size)
    saturation = 0.2 + 0.4 / (1 + np.exp(2 * (x - 2.4 * t))) + noise
    percent = replace_readings(100 * saturation, indices, value)
    scan = write_csv("scan.csv", {"t [h]": t, "x [cm]": x, "S [%]": percent})
    dataset = load_flood(entry={"series": [{"file": scan}]})
    assert dataset.screened_rows.get((0, "value"), ()) == to_file_rows(indices)
    assert dataset.file_names[0, "value"] == "scan.csv"
    observations = dataset.experiments[0].observations
    assert_allclose(observations.value[observations.is_sensor], np.delete(saturation, indices))


def test_screened_rows_reach_summary(working_directory):
    columns = CLEAN | {"dp [bar]": replace_readings(PRESSURE, [20], -9999)}
    case = write_case(columns, field="coreflood", capillary_pressure="none")
    result = fit(case, law="corey", plots=False, ensemble={"size": 16})
    (outliers,) = result.summary["outliers"]
    assert 22 in outliers["rows"]
