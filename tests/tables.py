"""A small reference data set, and helpers that write it in each layout and read it back."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from fluxid_cli.application import get_application
from fluxid_cli.config import overrides
from fluxid_cli.config.compose import ConfigComposer
from fluxid_cli.config.settings import FileKeys, FitSettings
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.data.io.input_file import InputFile
from fluxid_cli.data.io.reader import read_file
from fluxid_cli.input_reader import read_inputs
from fluxid_cli.progress import ProgressCallback

TIMES = [0, 1800, 3600, 45_000, 90_000]
POSITIONS = [0.5, 1.25, 2.0]
ROWS = [(t, x, round(0.11 + t / 1e5 + x / 8, 5)) for t in TIMES for x in POSITIONS]
START = datetime(2024, 3, 13, 7, 5)
COMPOSER = ConfigComposer("fit")


def make_long_csv(template="{t},{x},{c}", header="t,x,c", rows=ROWS):
    """Format a line per reading from t, x, c, a counter i, and t as a timestamp or a duration."""
    lines = [
        template.format(
            i=i,
            t=t,
            x=x,
            c=c,
            timestamp=START + timedelta(seconds=t),
            duration=f"{t // 3600}:{t // 60 % 60:02}:00",
        )
        for i, (t, x, c) in enumerate(rows, 1)
    ]
    return _join_lines(header, lines)


def make_wide_csv(header, template):
    """Format a line per time from t, a counter i, and the sensors' values {0}, {1} and {2}."""
    lines = [
        template.format(*(c for time, _, c in ROWS if time == t), t=t, i=i)
        for i, t in enumerate(TIMES)
    ]
    return _join_lines(header, lines)


def make_matrix_csv(corner="location/time", separator=",", label="{}", transpose=False):
    """Format a matrix with times down, or positions if `transpose`, and `label` as each header."""
    if transpose:
        coordinates = TIMES
        rows = [[x, *(c for _, position, c in ROWS if position == x)] for x in POSITIONS]
    else:
        coordinates = POSITIONS
        rows = [[t, *(c for time, _, c in ROWS if time == t)] for t in TIMES]
    header = [corner, *map(label.format, coordinates)]
    return "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows])


def _join_lines(header, lines):
    return "\n".join([header, *lines] if header else lines) + "\n"


def read_series(content, name="readings.csv", runs=False, **keys):
    """Return the only series in a file's `content`, or the list of all of them if `runs`."""
    if isinstance(content, str):
        content = content.encode()
    all_series = read_file(InputFile(Path(name), content), parse_settings(keys, FileKeys))
    if runs:
        return all_series
    assert len(all_series) == 1
    return all_series[0]


def assert_equals_reference(series):
    np.testing.assert_array_equal(np.column_stack([series.t, series.x, series.c]), ROWS)


def build_loader(file, *arguments):
    changes = overrides.expand_sweep(overrides.parse_overrides([f"file={file}", *arguments]))[0]
    settings = parse_settings(COMPOSER.compose(changes).job, FitSettings)
    inputs = read_inputs(settings)
    return get_application(inputs.field).get_dataset_loader()(settings, inputs, ProgressCallback())


def load_measurements(file, *arguments):
    """Return the dataset that `fluxid fit` makes of a file."""
    return build_loader(file, *arguments).load_dataset()


def load_records(file, *arguments):
    """Return the screened series of each experiment."""
    return build_loader(file, *arguments).load_records()[0]
