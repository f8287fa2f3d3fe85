"""A fit of the same data in two unit systems gives the same result, up to the change of units.

Rounding sends the two samplers along different paths, so their output is compared by its root mean
square, within a tolerance. The unit systems are far enough apart that the scale factors of any two
dimensions differ by more than the square of that tolerance: a wrong dimension cannot pass.
"""

import re
import shutil
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from fluxid_cli import Result, fit
from fluxid_cli.model.observations import get_operator
from fluxid_cli.variables import OBSERVATION, OBSERVATION_COORDINATE, OBSERVATION_ERROR

RELEASED_DIRECTORY = Path(__file__).with_name("released")
QUICK_FIT = ["ensemble.size=32", "method.moves=5", "plots=false"]

# By dimension: the first unit, the second unit, and the factor from the first to the second.
ROAD_UNITS = {
    "t": ("s", "ms", 1e3),
    "x": ("m", "km", 1e-3),
    "c": ("veh/km", "veh/cm", 1e-5),
    "flux": ("veh/h", "veh/day", 24),
    "speed": ("km/h", "cm/day", 24e5),
    "diffusion": ("m²/s", "km²/ms", 1e-9),
    "source": ("veh/km per s", "veh/cm per ms", 1e-8),
}
FLOOD_UNITS = {
    "t": ("h", "min", 60),
    "x": ("cm", "m", 1e-2),
    "c": ("", "", 1),
    "flux": ("", "", 1),
    "speed": ("", "", 1),
    "diffusion": ("cm²/h", "m²/min", 1e-4 / 60),
    "volume": ("cm3", "mm3", 1e3),
    "pressure": ("bar", "Pa", 1e5),
}
INPUT_GROUPS = "observed_data", "driving_data", "scenario_0"  # no sampling error
# Summary values that vary between two runs by more than any ratio. Each is a pure number.
NOISY_STATISTICS = r"diagnostics\.(log_evidence_error|last_stage_correlation)|sensors\.gain"
NOISY_STATISTICS += r"|scores\.(model_error_over_noise|systematic_error)"


class FitPair(NamedTuple):
    first: Result
    second: Result
    ratios: dict[str, float]  # by dimension
    summary_dimensions: dict[str, str]  # by a pattern of the path; any other value has none
    tolerance: float  # a factor

    def is_consistent(self, first_values, second_values, ratio):
        expected = compute_rms(first_values * ratio)
        actual = compute_rms(second_values)
        return expected / self.tolerance <= actual <= expected * self.tolerance


def compute_rms(values):
    finite = np.asarray(values, float)[np.isfinite(values)]
    return np.sqrt(np.mean(finite**2)) if finite.size else 0.0


def build_ratios(units, first, second):
    """Return the ratio of each dimension, having checked that the results state these units."""
    for dimension, (first_unit, second_unit, _) in units.items():
        assert first.metrics.units[dimension]["name"] == first_unit
        assert second.metrics.units[dimension]["name"] == second_unit
    ratios = {dimension: ratio for dimension, (*_, ratio) in units.items()}
    velocity = ratios["x"] / ratios["t"]
    return ratios | {"": 1, "x/t": velocity, "c*x/t": ratios["c"] * velocity}


def convert_table(path, ratios_by_header):
    table = pd.read_csv(path) * list(ratios_by_header.values())
    table.to_csv(path, header=list(ratios_by_header), index=False)


def fit_road():
    shutil.copy(RELEASED_DIRECTORY / "road/kept_input/road.csv", ".")
    # With `auto`, whether diffusion is detected in these data depends on the seed.
    overrides = ["field=traffic", "diffusion=constant"]
    first = fit("road.csv", overrides, "train_until=900", QUICK_FIT)
    headers = {"t [ms]": 1e3, "x [km]": 1e-3, "density [veh/cm]": 1e-5, "flow [veh/day]": 24}
    convert_table("road.csv", headers)
    second = fit("road.csv", overrides, "train_until=900000", QUICK_FIT)
    summary_dimensions = {
        r"quantities\.(free|wave)_speed\..*": "speed",
        r"quantities\.capacity\..*|noise\.flows\.scale": "flux",
        r"quantities\..*_density\..*|noise\.readings\.scale|scores\..*rmse.*|sensors\.offset": "c",
        r"speed": "x/t",
    }
    return FitPair(first, second, build_ratios(ROAD_UNITS, first, second), summary_dimensions, 3)


def fit_flood():
    shutil.copytree(RELEASED_DIRECTORY / "coreflood/kept_input", ".", dirs_exist_ok=True)
    first = fit("flood.yaml", "law=corey", QUICK_FIT)
    headers = {"time [min]": 60, "water in [mm3]": 1e3, "oil out [mm3]": 1e3, "dp [Pa]": 1e5}
    convert_table("0/history.csv", headers)
    case = Path("flood.yaml")
    case.write_text(case.read_text().replace("8 cm", "0.08 m"))
    second = fit("flood.yaml", "law=corey", QUICK_FIT)

    ratios = build_ratios(FLOOD_UNITS, first, second)
    first_factor, second_factor = (r.metrics.units["pressure"]["factor"] for r in (first, second))
    model_pressure = ratios["pressure"] * first_factor / second_factor
    ratios["model_pressure"] = model_pressure
    ratios["model_pressure*t/x^2"] = model_pressure * ratios["t"] / ratios["x"] ** 2
    ratios["1/pressure"] = 1 / ratios["pressure"]
    summary_dimensions = {
        r"quantities\.front_speed\..*": "x/t",
        r"quantities\.breakthrough_time\..*": "t",
        r"scores\..*rmse.*|noise\.volumes produced\.scale": "volume",
        r"noise\.pressure drops\.scale": "pressure",
        r"core\.bars": "1/pressure",
    }
    return FitPair(first, second, ratios, summary_dimensions, 2)


@pytest.fixture(scope="module", params=[fit_road, fit_flood], ids=["road", "flood"])
def pair(request, tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("units")):
        return request.param()


def get_datum_dimension(dimension, operator):
    """Return the dimension of one observation type's part of an array over `datum`."""
    if dimension == OBSERVATION_COORDINATE:
        return "x" if operator.has_position else "c"
    if dimension == OBSERVATION_ERROR and not operator.is_untransformed:
        return ""
    return operator.dimension if dimension in (OBSERVATION, OBSERVATION_ERROR) else dimension


def iterate_arrays(pair):
    """Yield (path, dimension, first values, second values). Each observation type is separate."""
    # Whether `log_likelihood` is stored depends on a score that has sampling error.
    assert pair.first.groups.keys() ^ pair.second.groups.keys() <= {"log_likelihood"}
    for group_name in sorted(pair.first.groups.keys() & pair.second.groups.keys()):
        group = pair.first[group_name]
        assert group.keys() == pair.second[group_name].keys()
        for name, (first, axes, dimension) in group.variables.items():
            path = f"{group_name}/{name}"
            second, *second_metadata = pair.second[group_name].variables[name]
            assert second_metadata == [axes, dimension], path
            if axes[:1] == ("iteration",):  # the number of iterations varies
                index = 0 if name == "iteration" else -1
                first, second = first[[index]], second[[index]]
            if first.dtype.kind != "f" or "datum" not in axes:
                yield path, dimension, first, second
                continue
            codes = pair.first["observed_data"]["kind"][group.get("datum", slice(None))]
            for code in np.unique(codes):
                parts = [values[..., codes == code] for values in (first, second)]
                if group_name == "log_likelihood":  # a change of units shifts a log density
                    parts = [part - part.mean() for part in parts]
                yield path, get_datum_dimension(dimension, get_operator(code)), *parts


def flatten_numbers(value, path=""):
    """Yield (path, number). A list's items share a path, unless they name their type of data."""
    if isinstance(value, dict):
        prefix = f"{path}.{value['data']}" if "data" in value else path
        for key, item in value.items():
            yield from flatten_numbers(item, f"{prefix}.{key}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from flatten_numbers(item, path)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield path, value


def collect_summary_numbers(result):
    numbers = defaultdict(list)
    for path, number in flatten_numbers(result.summary):
        if not path.startswith(("timings.", "units.")):
            numbers[path].append(number)
    return {path: np.array(values) for path, values in numbers.items()}


def test_every_array_scales_with_its_dimension(pair):
    mismatches = []
    for path, dimension, first, second in iterate_arrays(pair):
        if first.dtype == bool and not path.startswith(INPUT_GROUPS):
            is_consistent = (first == second).mean() > 0.9
        elif first.dtype.kind != "f":
            is_consistent = np.array_equal(first, second)
        elif path.startswith(INPUT_GROUPS):
            expected = first * pair.ratios[dimension]
            is_consistent = np.allclose(second, expected, rtol=1e-3, atol=0, equal_nan=True)
        else:
            is_consistent = pair.is_consistent(first, second, pair.ratios[dimension])
        if not is_consistent:
            mismatches.append((path, dimension))
    assert not mismatches


def test_any_other_dimension_fails_the_comparison(pair):
    for path, dimension, first, second in iterate_arrays(pair):
        if first.dtype.kind == "f" and compute_rms(first):
            for other_dimension, ratio in pair.ratios.items():
                if not np.isclose(ratio, pair.ratios[dimension], atol=0):
                    assert not pair.is_consistent(first, second, ratio), (path, other_dimension)


def test_only_solver_inputs_stay_in_model_units(pair):
    for path, dimension, *_ in iterate_arrays(pair):
        if dimension and dimension not in pair.first.metrics.units:
            assert path.startswith(("posterior/node_", "scenario_")), path


def test_every_summary_number_scales_with_its_dimension(pair):
    dimensions = pair.summary_dimensions | {
        r"decided_by_data|prior_only|c_limits": "c",
        r"sensor_width|sensors\.(x|shift)|noise\..*\.correlation_length": "x",
        r"noise\..*\.correlation_time": "t",
        r"diffusion\.(mean|q05|q95)": "diffusion",
    }
    first_numbers = collect_summary_numbers(pair.first)
    second_numbers = collect_summary_numbers(pair.second)
    assert first_numbers.keys() == second_numbers.keys()
    mismatches = []
    for path, first in first_numbers.items():
        second = second_numbers[path]
        dimension = next((d for p, d in dimensions.items() if re.fullmatch(p, path)), "")
        if re.fullmatch(NOISY_STATISTICS, path):
            is_consistent = abs(compute_rms(first) - compute_rms(second)) < 5
        elif re.search(r"correlation_|shift", path) and not (first.any() and second.any()):
            continue  # exactly 0 below a detection threshold
        elif path in ("sensors.shift", "sensors.offset"):  # near 0, so mostly sampling error
            loose_pair = pair._replace(tolerance=30)
            is_consistent = loose_pair.is_consistent(first, second, pair.ratios[dimension])
        else:
            is_consistent = pair.is_consistent(first, second, pair.ratios[dimension])
        if not is_consistent:
            mismatches.append((path, first * pair.ratios[dimension], second))
    assert not mismatches
