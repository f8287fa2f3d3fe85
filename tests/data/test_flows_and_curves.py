"""Loading flows, speeds, cumulative amounts and settling curves."""

from pathlib import Path

import numpy as np
import pytest
from tables import load_measurements

from fluxid_cli.errors import InputError

pytestmark = pytest.mark.usefixtures("working_directory")
T = np.arange(8).repeat(4) * 30.0
X = np.tile([0.0, 200, 400, 600], 8)
DENSITY = 40 + 9 * np.sin(T / 50 + X / 170)
SPEED = 110 - DENSITY
FLOW = DENSITY * SPEED
ROAD_COLUMNS = {
    "density": {"density [veh/km]": DENSITY},
    "flow": {"flow [veh/h]": FLOW},
    "speed": {"speed [km/h]": SPEED},
}
STATED_SCENARIO = "domain=[0,600]", "init.levels=[0]", "boundary.left={feed:1}"


def write_csv(columns, name="file.csv"):
    table = np.column_stack([*columns.values()])
    np.savetxt(name, table, "%.9g", ",", header=",".join(columns), comments="")
    return name


def write_road(*quantities, extra_columns=(), name="file.csv"):
    columns = {"t [s]": T, "x [m]": X}
    for quantity in quantities:
        columns |= ROAD_COLUMNS[quantity]
    return write_csv(columns | dict(extra_columns), name)


def write_settling_curves(height, first_time=1):
    t = np.tile(np.arange(first_time, 12.0), 2)
    c0 = np.repeat([2.0, 4], 12 - first_time)
    noise = 0.001 * np.random.default_rng(0).standard_normal(t.size)
    return write_csv(
        {"c0": c0, "t": t, "height": np.maximum(height - 0.1 * t / c0, c0 / 8) + noise}
    )


def group_observations(dataset):
    """Return the first experiment's observations, by `measures`."""
    table = dataset.experiments[0].observations
    return {operator.measures: table.take(rows) for operator, rows in table.group_by_operator()}


def list_observation_types(file, *arguments):
    return list(group_observations(load_measurements(file, *arguments)))


@pytest.mark.parametrize(
    "quantities", ["density flow", "density flow speed", "flow speed", "speed flow density"]
)
def test_flows_are_in_model_units_with_colocated_density(quantities):
    dataset = load_measurements(write_road(*quantities.split()))
    groups = group_observations(dataset)
    assert [*groups] == ["value", "flow"]
    np.testing.assert_allclose(groups["flow"].value, FLOW / 3.6, rtol=1e-7)
    np.testing.assert_allclose(groups["flow"].colocated_c, DENSITY, rtol=1e-7)
    units = [dataset.units[dimension] for dimension in ("flux", "velocity")]
    assert [unit["name"] for unit in units] == ["veh/h", "km/h"]
    assert [unit["factor"] for unit in units] == pytest.approx([3.6, 3.6])


def test_speeds_with_densities_are_fitted_as_speeds():
    dataset = load_measurements(write_road("density", "speed"))
    np.testing.assert_allclose(group_observations(dataset)["speed"].value, SPEED / 3.6, rtol=1e-7)
    assert dataset.units["flux"]["name"] == "veh/h"


def test_prior_speed_line_names_unit_of_key():
    dataset = load_measurements(write_road("density", "speed"))
    speed = f"{3.6 * dataset.speed:.2g} km/h"
    expected = f"prior wave speed: {speed} (set prior.speed, in m/s, to change it)"
    assert dataset.parse_log[-1] == expected


def test_sentinel_in_converted_flow_is_removed():
    flow = np.where(np.arange(T.size) == 9, -9999, FLOW)
    dataset = load_measurements(write_road("density", extra_columns={"flow [veh/h]": flow}))
    assert dataset.screened_rows == {(0, "flow"): (11,)}


def test_column_keys_select_or_exclude_column():
    file = write_road("density", extra_columns={"q": FLOW / 3.6})
    assert list_observation_types(file, "columns.c=3", "columns.flow=q") == ["value", "flow"]
    assert list_observation_types(file, "columns.c=3", "columns.speed=q") == ["value", "speed"]
    assert list_observation_types(write_road("density", "flow"), "columns.flow=none") == ["value"]


@pytest.mark.parametrize("header", ["speed [km/h]", "Speed", "v [mph]", "mean_speed"])
def test_speeds_alone_are_rejected(header):
    with pytest.raises(InputError, match="is a speed, which is not conserved"):
        load_measurements(write_road(extra_columns={header: SPEED}))


def test_stated_flow_of_other_dimension_is_rejected():
    with pytest.raises(InputError, match=r"cannot use 'q \[kg\]'"):
        load_measurements(write_road("density", extra_columns={"q [kg]": SPEED}), "columns.flow=4")


@pytest.mark.parametrize("measures", ["value", "flow", "passed", "mean", "front"])
def test_two_column_curve_has_stated_observation_type(measures):
    values = np.linspace(0.1, 0.9, 10) ** 2
    file = write_csv({"t": np.arange(1, 11.0), "y": values})
    positions = [] if measures in ("mean", "front") else ["positions=[600]"]
    dataset = load_measurements(file, *STATED_SCENARIO, *positions, f"measures={measures}")
    groups = group_observations(dataset)
    assert [*groups] == [measures]
    np.testing.assert_allclose(groups[measures].value, values)


def test_series_of_case_join_their_experiment():
    write_road("density")
    write_road("flow", name="flow.csv")
    entry = "{file: file.csv, series: [{file: flow.csv, measures: flow}]}"
    Path("case.yaml").write_text(f"experiments: [{entry}]")
    flows = group_observations(load_measurements("case.yaml"))["flow"]
    np.testing.assert_allclose(flows.colocated_c, DENSITY, rtol=1e-7)


@pytest.mark.parametrize(
    ("height", "first_time", "tolerance"), [(1, 1, 0), (0.87, 1, 3e-3), (0.87, 0, 3e-3)]
)
def test_each_settling_curve_is_an_experiment(height, first_time, tolerance):
    file = write_settling_curves(height, first_time)
    experiments = load_measurements(file, "field=settling").experiments
    assert [e.scenario.initial.values.item() for e in experiments] == [2, 4]
    assert [e.observations.coordinate[0] for e in experiments] == [1, 2]
    assert experiments[0].scenario.is_closed
    assert experiments[1].scenario.domain == (0, pytest.approx(height, abs=tolerance))


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("t [min];2 g/L [cm];4,5 g/L [cm]", []),
        ("Time (min);h (2 g/L) [cm];h (4,5 g/L) [cm]", []),
        ("t [min];c0=2 [cm];c0=4,5 [cm]", []),
        ("t [min];2 [cm];4,5 [cm]", ["measures=front"]),
    ],
)
def test_settling_curves_may_have_one_column_each(header, keys):
    rows = [f"{t};{100 - 5 * t};{f'{100 - 2 * t},5' if t < 7 else ''}" for t in range(9)]
    Path("wide.csv").write_text("\n".join([header, *rows]))
    dataset = load_measurements("wide.csv", "field=settling", *keys)
    assert [e.scenario.initial.values.item() for e in dataset.experiments] == [2, 4.5]
    assert dataset.experiments[1].observations.value.tolist() == [100.5 - 2 * t for t in range(7)]
    assert dataset.units["velocity"]["name"] == "cm/min"


def test_front_level_can_be_stated():
    dataset = load_measurements(write_settling_curves(1), "field=settling", "level=0.3")
    assert dataset.experiments[1].observations.coordinate[0] == 0.3


def test_curves_that_move_against_field_sign_are_rejected():
    with pytest.raises(InputError, match=r"against field\.sign=1"):
        load_measurements(write_settling_curves(1), "field=settling", "field.sign=1")


def test_traffic_field_starts_c_range_at_zero():
    file = write_road("density")
    assert load_measurements(file).c_range[0] > 30
    assert load_measurements(file, "field=traffic").c_range[0] == 0
    with pytest.raises(InputError, match="c_range: expected a low end of 0"):
        load_measurements(file, "field=traffic", "c_range=[10,60]")


def test_stated_boundary_flow_has_unit_of_measured_flows():
    dataset = load_measurements(write_road("density", "flow"), "boundary.left={flow:1800}")
    assert dataset.experiments[0].scenario.left.series.values == pytest.approx([500])


def test_speeds_are_used_when_flow_unit_does_not_convert():
    file = write_road("flow", "speed", extra_columns={"occupancy [%]": DENSITY / 7})
    assert list_observation_types(file) == ["value", "speed"]


@pytest.mark.parametrize("row", [2, 10])
def test_mistyped_height_affects_neither_c_range_nor_domain(row):
    clean = load_measurements(write_settling_curves(1), "field=settling")
    c0, t, height = np.loadtxt("file.csv", delimiter=",", skiprows=1).T
    height[row] /= 10
    dataset = load_measurements(write_csv({"c0": c0, "t": t, "height": height}), "field=settling")
    assert dataset.c_range == pytest.approx(clean.c_range, rel=0.12)
    assert dataset.experiments[0].scenario.domain == pytest.approx((0, 1), abs=0.01)


def test_uniform_initial_state_without_inflow_is_rejected():
    file = write_csv({"t": T[::4], "c": DENSITY[::4]})
    with pytest.raises(InputError, match="nothing moves from a uniform start"):
        load_measurements(file, "positions=[1]", "init.levels=[0]")
