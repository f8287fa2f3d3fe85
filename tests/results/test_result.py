"""A result in memory and on disk."""

import errno
import json
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fluxid_cli import InputError, RunError, load
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.results.output_directory import create_output_directory, write_file
from fluxid_cli.results.scenario_text import describe_scenario


def test_output_directory_holds_documented_files(main_run):
    directory = main_run.folder
    flux, predictions = (pd.read_csv(directory / name) for name in ("flux.csv", "predictions.csv"))
    assert list(flux) == ["c", "mean", "q05", "q95"] and not flux.iloc[0].any()
    np.testing.assert_allclose(flux["mean"], main_run.flux.mean(axis=0), atol=1e-12)
    assert list(predictions) == ["t", "x", "observed", "mean", "q05", "q95", "held_out"]
    assert len(predictions) == 160 and predictions.held_out.eq(predictions.t > 1).all()
    assert json.loads((directory / "summary.json").read_text()) == main_run.summary
    assert {p.stem: p.read_bytes() for p in (directory / "plots").iterdir()} == main_run.plots
    assert main_run.plots.keys() == {"flux", "flux_iterations", "fit", "misfit"}
    with h5py.File(directory / "result.h5") as file:
        assert (file.attrs["format_version"], file.attrs["status"]) == (1, "complete")
        assert json.loads(file.attrs["versions"])["numpy"] == np.__version__


@pytest.mark.parametrize("name", ["main_run", "main_fit"])
def test_xarray_reads_a_name_for_every_axis(request, name):
    result = request.getfixturevalue(name)
    with xr.open_datatree(result.folder / "result.h5", engine="h5netcdf") as tree:
        assert tree["posterior"].flux.dims == ("chain", "draw", "c")
        assert tree["observed_data"].held_out.dtype == bool
        assert not [dim for node in tree.subtree for dim in node.dims if "phony" in dim]
        np.testing.assert_array_equal(tree["iterates"].alpha, result["iterates"]["alpha"])


def test_result_of_format_1_loads():
    """This file must never be regenerated: it stands for the results that users have."""
    result = load(Path(__file__).with_name("format_1.h5"))
    assert result.status == "complete" and result.config["chi"]["value"] == 200
    assert result.flux.shape == (4, 201) and result["iterates"]["parameter"][0] == "gamma"
    assert {"band", "observed_data", "posterior_predictive", "truth"} <= result.groups.keys()


@pytest.mark.parametrize("damage", ["truncated", "scrambled", "newer"])
def test_damaged_or_newer_file_is_rejected(main_run, tmp_path, damage):
    path = Path(shutil.copy(main_run.folder / "result.h5", tmp_path))
    content = path.read_bytes()
    half = len(content) // 2
    if damage == "newer":
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] = 99
    elif damage == "truncated":
        path.write_bytes(content[:half])
    else:
        path.write_bytes(content[:half] + b"oops" + content[half + 4 :])
    with pytest.raises(InputError, match=r"result\.h5: (damaged|written in format 99)"):
        load(tmp_path)


def test_damaged_global_heap_is_rejected_without_hanging(tmp_path):
    """A subprocess loads the file, because a hang in the HDF5 library cannot be interrupted."""
    content = bytearray(Path(__file__).with_name("format_1.h5").read_bytes())
    first_object = content.index(b"GCOL") + 16
    content[first_object : first_object + 16] = bytes(16)
    (tmp_path / "result.h5").write_bytes(content)
    command = [sys.executable, "-c", "import fluxid_cli; fluxid_cli.load('.')"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "result.h5: damaged" in process.stderr


def assert_read_only(result):
    with pytest.raises(AttributeError):
        result.status = "failed"
    with pytest.raises(AttributeError):
        result.metrics.solves = 0
    with pytest.raises(AttributeError):
        result.messages.trust = "sound"
    with pytest.raises(TypeError, match="read-only"):
        del result.groups["band"]
    with pytest.raises(TypeError, match="read-only"):
        result["band"]["mean"] = None
    with pytest.raises(TypeError, match="read-only"):
        result.plots.clear()
    with pytest.raises(ValueError, match="read-only"):
        result.flux[0] = 0
    for group in result.groups.values():
        assert not any(array.flags.writeable for array in group.values())
        assert not any(variable.values.flags.writeable for variable in group.variables.values())


def test_result_is_read_only(main_run):
    assert_read_only(main_run)
    main_run.summary["scores"].clear()
    assert main_run.summary["scores"]


def test_result_survives_pickling(main_run):
    copy = pickle.loads(pickle.dumps(main_run))
    assert type(copy) is type(main_run)
    assert copy.summary == main_run.summary
    assert copy.plots == main_run.plots
    assert copy.groups.keys() == main_run.groups.keys()
    for name, group in main_run.groups.items():
        np.testing.assert_equal(dict(copy[name].variables), dict(group.variables))
    assert_read_only(copy)


def test_group_converts_to_data_frame(main_run):
    frame = pd.DataFrame(main_run["predictions"])
    assert set(frame) == {"mean", "q05", "q95", "scale", "outlier"}
    np.testing.assert_array_equal(frame["mean"], main_run["predictions"]["mean"])


def test_schedule_description_omits_repeats_and_steps_after_end_time():
    feed = BoundaryCondition.from_series(BoundaryType.DANCKWERTS, [1, 1, 0, 0.5], [0, 1, 2, 9])
    scenario = Scenario((0, 4), (0, 1), PiecewiseConstant(np.zeros(1)), feed)
    rows = dict(describe_scenario(scenario, 5, None))
    assert rows["Boundary at x = 0"] == "feed c = 1, then 0 from t = 2"


def test_concurrent_runs_get_distinct_output_directories(working_directory):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(create_output_directory, [""] * 24))) == 24


def test_full_disk_leaves_no_partial_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(RunError, match="No space left"):
        write_file(tmp_path / "result.h5", b"half")
    assert not list(tmp_path.iterdir())
