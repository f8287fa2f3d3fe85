"""Writing a result into its output directory."""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from fluxid_cli.results.hdf5 import RESULT_FILE_NAME, encode_hdf5
from fluxid_cli.results.output_directory import encode_csv, write_file, write_files
from fluxid_cli.results.result import Result, encode_json
from fluxid_cli.results.serialization import deserialize_observations

_BAND_COLUMNS = "mean", "q05", "q95"
_ARGUMENT_HEADERS = {"c": "c", "place": "x"}  # by the axis of a band


def save_result(result: Result) -> None:
    """Write every file. `result.h5` goes last: once it exists, the directory is complete."""
    for name, content in _encode_files(result):
        write_file(result.folder / name, content)
    summary = msgspec.json.format(encode_json(result.summary)) + b"\n"
    hdf5_path = result.folder / RESULT_FILE_NAME
    write_files({result.folder / "summary.json": summary, hdf5_path: encode_hdf5(result)})


def encode_columns(columns: Mapping[str, np.ndarray]) -> bytes:
    """Encode named columns as CSV, with 15 significant digits, and NaN as an empty cell."""

    def format_column(column: np.ndarray) -> list[str]:
        if column.dtype.kind == "U":
            return column.tolist()
        return [f"{value:.15g}".replace("nan", "") for value in column.tolist()]

    return encode_csv(list(columns), zip(*map(format_column, columns.values()), strict=True))


def _encode_files(result: Result) -> Iterator[tuple[str, bytes]]:
    for name, group in result.groups.items():
        axis = group.variables["q05"].axes[0] if "q05" in group else None
        if axis in _ARGUMENT_HEADERS:
            columns = {_ARGUMENT_HEADERS[axis]: group[axis]} | {k: group[k] for k in _BAND_COLUMNS}
            yield "flux.csv" if name == "band" else f"{name}.csv", encode_columns(columns)
    if "predictions" in result:
        yield "predictions.csv", _encode_predictions(result)
    for name, png in result.plots.items():
        yield f"plots/{name}.png", png
    yield from result.files.items()


def _encode_predictions(result: Result) -> bytes:
    data = deserialize_observations(result["observed_data"])
    columns = {
        "t": data.t,
        "x": np.where(data.has_position, data.coordinate, np.nan),
        "observed": data.value,
        **{name: result["predictions"][name] for name in _BAND_COLUMNS},
        "held_out": data.held_out.astype(int),
    }
    if data.experiment.any():
        columns["experiment"] = data.experiment
    # Every simulated run has a mixing zone and rates, but its table is one of sensors.
    rows = data.is_sensor if "truth" in result else data.is_measured
    if not data.is_sensor[rows].all():
        columns["measures"] = np.array([o.measures for o in data.operators])[data.operator_index]
    return encode_columns({name: column[rows] for name, column in columns.items()})
