"""Creates and reserves an output directory, and writes files into it atomically."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from fluxid_cli.config.files import ARRAY_COPY_FILE_NAME, INPUT_COPY_DIRECTORY
from fluxid_cli.errors import InputError, RunError

CONFIG_FILE_NAME = "config.yaml"
REHEARSAL_FILE_NAME = "rehearsal.yaml"
# A directory that contains any of these already holds results.
OUTPUT_NAMES = (
    CONFIG_FILE_NAME,
    "result.h5",
    "summary.json",
    "flux.csv",
    "predictions.csv",
    "plots",
    "summary.csv",
    "sweep.json",
    ARRAY_COPY_FILE_NAME,
    INPUT_COPY_DIRECTORY,
    "experiment.yaml",
    REHEARSAL_FILE_NAME,
    "diffusion.csv",
    "source.csv",
)
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def create_output_directory(requested_path: str) -> Path:
    """Create `requested_path`, or a new timestamped directory under `outputs/` if it is empty."""
    try:
        if not requested_path:
            return _create_timestamped_directory(Path("outputs"))
        directory = Path(requested_path).expanduser()
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"{error.filename}: cannot create the directory: {error.strerror}"
        raise InputError(message) from None
    return directory


def _create_timestamped_directory(parent: Path) -> Path:
    """Create a directory named after the current time, with a suffix if that name is in use."""
    timestamp = f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    parent.mkdir(exist_ok=True)
    directory = parent / timestamp
    attempt = 1
    while True:
        with suppress(FileExistsError):
            directory.mkdir()
            return directory
        attempt += 1
        directory = parent / f"{timestamp}_{attempt}"


def reserve_output_directory(
    directory: Path, text: str, file_name: str = CONFIG_FILE_NAME, resume: bool = False
) -> None:
    """Reserve `directory` by creating a file exclusively, so only one concurrent run can use it.

    Args:
        directory: An existing directory. `InputError` is raised if it already holds results.
        text: The content of the file.
        file_name: The name of the file.
        resume: Accept a directory in which the file already has exactly this content.
    """
    path = directory / file_name
    try:
        if resume and path.is_file() and path.read_bytes() == text.encode():
            return
        if any((directory / name).exists() for name in OUTPUT_NAMES):
            raise FileExistsError
        with path.open("xb") as file:
            file.write(text.encode())
    except FileExistsError:
        message = f"{directory}: already holds other results; choose another output directory"
        if resume and path.is_file():
            message += ". To resume, use the same keys and the same version of fluxid"
        raise InputError(message) from None
    except OSError as error:
        raise InputError(f"{directory}: cannot write here: {error.strerror}") from None


def write_file(path: Path, content: bytes | memoryview) -> None:
    """Write `content` to `path` atomically."""
    write_files({path: content})


def write_files(contents: dict[Path, bytes | memoryview]) -> None:
    """Write temporary files and then rename them all, so that a full disk changes no file."""
    temporary_paths = {
        path: path.with_name(f".{path.name}.{os.getpid()}.partial") for path in contents
    }
    try:
        for path, temporary_path in temporary_paths.items():
            path.parent.mkdir(exist_ok=True)
            with temporary_path.open("wb") as file:
                file.write(contents[path])
                if path.suffix == ".h5":  # every other file can be regenerated from it
                    file.flush()
                    os.fsync(file.fileno())
        for path, temporary_path in temporary_paths.items():
            temporary_path.replace(path)
    except OSError as error:
        raise RunError(f"{path}: cannot write: {error.strerror}") from None
    finally:
        for temporary_path in temporary_paths.values():
            with suppress(OSError):
                temporary_path.unlink()


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a UTF-8 CSV file atomically."""
    write_file(path, encode_csv(header, rows))


def encode_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(itertools.chain([header], rows))
    return buffer.getvalue().encode()


def escape_csv_formula(cell: Any) -> Any:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell
