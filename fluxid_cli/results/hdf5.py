"""Writing and reading `result.h5`, which is also a netCDF-4 file."""

import io
import mmap
import os
import struct
import zlib
from collections.abc import Collection
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from fluxid_cli.errors import InputError
from fluxid_cli.results.migration import migrate_group, migrate_summary
from fluxid_cli.results.outcome import conclude_result
from fluxid_cli.results.result import Result, encode_json
from fluxid_cli.results.summary import deserialize_summary
from fluxid_cli.variables import FrozenDict, Group, Variable

RESULT_FILE_NAME = "result.h5"
FORMAT_VERSION = 1
_LIBRARIES = ("fluxid", "numpy", "numba", "h5py", "hydra-core", "omegaconf", "matplotlib")
_NETCDF_BARE_AXIS = "This is a netCDF dimension but not a netCDF variable."  # netCDF-4's marker
_COUNTED_AXES = ("chain", "draw", "iteration")  # ArviZ needs a coordinate on these
_HDF5_VERSIONS = "v108", "v108"  # the first file format whose headers carry checksums
_MIN_CHUNKED_SIZE = 100  # values; a smaller array is stored in its checksummed header
_GLOBAL_HEAP_SIGNATURE = b"GCOL\x01\0\0\0"


class MissingResultError(InputError):
    pass


def encode_hdf5(result: Result) -> memoryview:
    """Build the file in memory, so that a full disk cannot stop the library half-way."""
    buffer = io.BytesIO()
    plots = {
        name: Variable(np.frombuffer(png, np.uint8), (f"{name}_byte",))
        for name, png in result.plots.items()
    }
    summary, config = encode_json(result.summary).decode(), encode_json(result.config).decode()
    with h5py.File(buffer, "w", libver=_HDF5_VERSIONS) as file:
        file.attrs.update(
            format_version=FORMAT_VERSION,
            status=result.status,
            config=config,
            summary=summary,
            checksum=_compute_checksum(summary, config),
            versions=_encode_versions(),
        )
        for name, group in (result.groups | {"plots": Group(plots)}).items():
            _write_group(file.create_group(name), group)
    return buffer.getbuffer()


def load_result(folder: str | os.PathLike[str], groups: Collection[str] | None = None) -> Result:
    """Read the result in an output directory. `groups` limits what is read, for speed."""
    path = Path(folder)
    path = path if path.is_file() else path / RESULT_FILE_NAME
    if not path.is_file():
        raise MissingResultError(f"{path}: no such file; expected the output directory of a run")
    try:
        _validate_global_heaps(path)
        with h5py.File(path, "r", locking=False) as file:
            format_version = file.attrs["format_version"]
            result = _read_result(file, path, groups) if format_version <= FORMAT_VERSION else None
    except Exception:  # h5py raises errors of every type on a damaged file
        raise InputError(f"{path}: damaged, or not a fluxid result") from None
    if result is None:
        message = f"written in format {format_version} by a newer fluxid; upgrade to read it"
        raise InputError(f"{path}: {message}")
    return result if result.messages.trust else conclude_result(result)


def _compute_checksum(*texts: str) -> int:
    """HDF5 keeps no checksum of a variable-length string."""
    return zlib.crc32("".join(texts).encode())


@cache
def _encode_versions() -> str:
    return encode_json({name: version(name) for name in _LIBRARIES}).decode()


def _write_group(h5_group: h5py.Group, group: Group) -> None:
    """Write a group's arrays with netCDF's dimension scales.

    h5netcdf 1.9 does the same in five times the CPU time: 0.29 s against 0.055 s for a 9 MB result.
    """
    scales: dict[str, h5py.Dataset] = {}
    coordinates_first = sorted(group, key=lambda name: group.variables[name].axes != (name,))
    for name in coordinates_first:
        values, axes, dimension = group.variables[name]
        dataset = _create_dataset(h5_group, name, values)
        if dimension:
            dataset.attrs["physical_dimension"] = np.bytes_(dimension)
        if axes == (name,):
            dataset.make_scale(name)
            scales[name] = dataset
            continue
        for index, (axis, length) in enumerate(zip(axes, values.shape, strict=True)):
            if axis not in scales:
                scales[axis] = _create_scale(h5_group, axis, length)
            h5py.h5ds.attach_scale(dataset.id, scales[axis].id, index)


def _create_dataset(h5_group: h5py.Group, name: str, values: np.ndarray) -> h5py.Dataset:
    if values.dtype.kind == "U":
        return h5_group.create_dataset(name, data=values.tolist(), dtype=h5py.string_dtype())
    options: dict[str, Any]
    if values.size >= _MIN_CHUNKED_SIZE:
        options = {"chunks": values.shape if values.nbytes < 2**31 else True, "fletcher32": True}
    else:
        options = {"dcpl": h5py.h5p.create(h5py.h5p.DATASET_CREATE)}
        options["dcpl"].set_layout(h5py.h5d.COMPACT)
    if values.dtype != bool:
        return h5_group.create_dataset(name, data=values, **options)
    dataset = h5_group.create_dataset(name, data=values.view(np.int8), **options)
    dataset.attrs["dtype"] = "bool"  # xarray's convention
    return dataset


def _create_scale(h5_group: h5py.Group, axis: str, length: int) -> h5py.Dataset:
    if axis in _COUNTED_AXES:
        scale = h5_group.create_dataset(axis, data=np.arange(length))
        scale.make_scale(axis)
    else:
        scale = h5_group.create_dataset(axis, (length,), "f4")
        scale.make_scale(f"{_NETCDF_BARE_AXIS}{length:10d}")
    return scale


def _read_result(file: h5py.File, path: Path, group_names: Collection[str] | None) -> Result:
    texts = file.attrs["summary"], file.attrs["config"]
    if "checksum" in file.attrs and file.attrs["checksum"] != _compute_checksum(*texts):
        raise ValueError("the summary or the config fails its checksum")
    summary, config = map(msgspec.json.decode, texts)
    reads_all = group_names is None or "trust" not in summary  # concluding needs the arrays
    names = [name for name in file if reads_all or name in (group_names or ())]
    groups = {name: _read_group(file[name]) for name in names}
    if "checks" not in summary:  # such a file has no dimensions either
        groups = {name: migrate_group(name, group) for name, group in groups.items()}
    plots = {name: png.tobytes() for name, png in dict(groups.pop("plots", {})).items()}
    metrics, messages = deserialize_summary(migrate_summary(summary))
    return Result(
        summary["command"],
        config,
        path.parent.absolute(),
        summary["status"],
        metrics,
        messages,
        FrozenDict(groups),
        FrozenDict(plots),
    )


def _read_group(h5_group: h5py.Group) -> Group:
    datasets = dict(h5_group.items())
    names_by_id = {dataset.id: name for name, dataset in datasets.items()}
    variables = {}
    for name, dataset in datasets.items():
        attributes = dataset.attrs
        if attributes.get("NAME", b"").startswith(_NETCDF_BARE_AXIS.encode()):
            continue
        if dataset.dtype.kind == "O":
            values = dataset.asstr()[()].astype(str)
        else:
            values = dataset[()].astype(bool) if "dtype" in attributes else dataset[()]
        if "DIMENSION_LIST" in attributes:
            references = (scales[0] for scales in attributes["DIMENSION_LIST"])
            axes = tuple(names_by_id[h5py.h5r.dereference(r, h5_group.id)] for r in references)
        else:
            axes = (name,) if dataset.ndim else ()
        dimension = attributes.get("physical_dimension", b"").decode()
        variables[name] = Variable(values, axes, dimension)
    return Group(variables)


def _validate_global_heaps(path: Path) -> None:
    """Raise ValueError if the objects of a global heap do not add up to its size.

    The HDF5 library does not check this. If the header of one object is zeroed, reading a string
    attribute enters an infinite loop, in both HDF5 1.14.2 (h5py 3.11) and 2.0.0 (h5py 3.16).
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = 0
        while (start := data.find(_GLOBAL_HEAP_SIGNATURE, end)) >= 0:
            offset = start + 16
            end = start + struct.unpack_from("<Q", data, start + 8)[0]
            while offset + 16 <= end:
                index, size = struct.unpack_from("<H6xQ", data, offset)
                # Object 0 is the free space, which counts its own header and comes last.
                offset += 16 + size + -size % 8 if index else size
                if offset > end or (not index and offset != end):
                    raise ValueError("a damaged global heap")
            end = max(end, start + 16)
