"""Results and configs that fluxid 0.1.0 stored keep working. See `released/README.md`."""

import html
import json
import shutil
from contextlib import chdir
from pathlib import Path

import h5py
import numpy as np
import pytest

from fluxid_cli import load, predict
from fluxid_cli.cli.main import run_cli

RELEASED_DIRECTORY = Path(__file__).with_name("released")
NAMES = ["road", "settling", "coreflood"]
# The overrides of a forecast, its size, and the mean that fluxid 0.1.0 predicted at some indices.
FORECASTS = {
    "road": (
        ["start=last", "horizon=1400"],
        800,
        {133: 28.25221747, 266: 18.26289013, 399: 3298.112893, 799: 2210.535966},
    ),
    "settling": (
        ["init.levels=[3.5]", "horizon=30"],
        2200,
        {380: 7.184391993, 847: 3.500538844, 1518: 7.584534128, 2199: 0.4185620321},
    ),
    "coreflood": (
        ["horizon=20", "rate=0.5"],
        2300,
        {328: 0.2338403619, 985: 0.3783688128, 1642: 0.5074811828, 2299: 0.01451999885},
    ),
}


@pytest.fixture(scope="module", params=NAMES)
def directory(request, tmp_path_factory):
    """A copy of a released output directory."""
    copy = tmp_path_factory.mktemp("released") / request.param
    return shutil.copytree(RELEASED_DIRECTORY / request.param, copy)


@pytest.fixture(scope="module")
def repeated_fit(directory):
    """The result of `fluxid fit config.yaml`."""
    with chdir(directory.parent):
        assert run_cli(["fit", str(directory / "config.yaml"), "hydra.run.dir=repeat"]) == 0
    return load(directory.parent / "repeat")


def read_stored_arrays(file):
    """Return every dataset by (group, name), except for netCDF's axes without values."""
    return {
        (group_name, name): dataset.asstr()[()] if dataset.dtype.kind == "O" else dataset[()]
        for group_name, group in file.items()
        for name, dataset in group.items()
        if not dataset.attrs.get("NAME", b"").startswith(b"This is a netCDF dimension")
    }


def get_variables(result):
    return {
        (group_name, name): variable
        for group_name, group in result.groups.items()
        for name, variable in group.variables.items()
    }


@pytest.mark.parametrize("path", [*(f"released/{name}/result.h5" for name in NAMES), "format_1.h5"])
def test_every_dataset_and_summary_key_loads(path):
    path = Path(__file__).parent / path
    with h5py.File(path) as file:
        stored_arrays = read_stored_arrays(file)
        stored_summary = json.loads(file.attrs["summary"])
        stored_config = json.loads(file.attrs["config"])
    result = load(path)

    variables = get_variables(result)
    assert variables.keys() == stored_arrays.keys()
    for key, variable in variables.items():
        np.testing.assert_array_equal(variable.values, stored_arrays[key], err_msg=str(key))
        assert len(variable.axes) == variable.values.ndim, key
    assert {key: result.summary[key] for key in stored_summary} == stored_summary
    assert result.config == stored_config


def test_axes_and_dimensions_equal_those_of_a_new_fit(directory, repeated_fit):
    def get_metadata(result):
        return {key: (v.axes, v.dimension) for key, v in get_variables(result).items()}

    assert get_metadata(load(directory)) == get_metadata(repeated_fit)


def test_saved_config_repeats_the_fit(directory, repeated_fit):
    """The data must be identical. The posterior may differ by its sampling error."""
    released = load(directory)
    assert repeated_fit.summary["data_digest"] == released.summary["data_digest"]
    np.testing.assert_equal(dict(repeated_fit["observed_data"]), dict(released["observed_data"]))
    assert repeated_fit.flux.shape == released.flux.shape
    assert repeated_fit.summary.get("law") == released.summary.get("law")
    assert repeated_fit.quantities.keys() == released.quantities.keys()

    band = released["band"]
    difference = abs(repeated_fit["band"]["mean"] - band["mean"])[band["decided"]]
    assert difference.mean() < (band["q95"] - band["q05"])[band["decided"]].mean()


def test_report_quotes_the_stored_verdict(directory, fluxid):
    assert fluxid("report", directory)[0] == 0
    page = html.unescape((directory / "report.html").read_text(encoding="utf-8"))
    assert load(directory).verdict.reason in page
    assert "data:image/" in page


def test_forecast_equals_that_of_the_released_version(directory, working_directory):
    overrides, size, expected = FORECASTS[directory.name]
    mean = predict(directory, overrides, plots=False)["predictions"]["mean"]
    assert mean.size == size
    np.testing.assert_allclose(mean[list(expected)], list(expected.values()), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "trust", "severity", "message"),
    [
        ("settling", "doubtful", "warning", "R̂ = 1.44"),
        ("coreflood", "sound", "note", "without capillarity"),
    ],
)
def test_warnings_and_notes_migrate_to_checks(name, trust, severity, message):
    summary = load(RELEASED_DIRECTORY / name).summary
    (text,) = summary["warnings"] + summary["notes"]
    assert message in text
    assert summary["checks"] == [{"code": "unclassified", "severity": severity, "message": text}]
    assert summary["trust"] == trust
