"""The files that a fit reads, held as bytes so that its result can keep a copy."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fluxid_cli.config.files import INPUT_COPY_DIRECTORY
from fluxid_cli.config.settings import FieldSettings
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.data.case_file import CaseFile, parse_case, relink_case
from fluxid_cli.data.io.input_file import InputFile
from fluxid_cli.pde.flux_laws import FluxLaw

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Inputs:
    """A parsed case and its files. A single table counts as a case of one experiment."""

    case: CaseFile  # an instance of the application's schema
    field: FieldSettings  # the command's, or else the one that the case names
    files: dict[str, InputFile]  # by the name that the case gives each
    # By path in the output directory. The saved config's `file` points to the first.
    copies: dict[Path, bytes]
    frame: "pd.DataFrame | None" = None  # the table that the only file was serialised from
    law: FluxLaw | None = None  # a law passed from Python

    @property
    def digest(self) -> str:
        """The SHA-256 hash of all files, in hexadecimal."""
        digests = (hashlib.sha256(content).digest() for content in self.copies.values())
        return hashlib.sha256(b"".join(digests)).hexdigest()


def read_case_inputs(file: InputFile, schema: type[CaseFile], field: FieldSettings) -> Inputs:
    """Parse the case in `file`, and read the files that it names relative to its directory."""
    case = parse_case(file, schema)
    files = {name: InputFile.read(file.path.parent / name) for name in case.list_file_names()}
    # Files from several directories may share a name, so each copy gets its own directory.
    copy_names = {name: f"{index}/{Path(name).name}" for index, name in enumerate(files)}
    copies = {Path(INPUT_COPY_DIRECTORY, file.path.name): relink_case(file, case, copy_names)}
    for name, data_file in files.items():
        copies[Path(INPUT_COPY_DIRECTORY, copy_names[name])] = data_file.content
    return Inputs(case, field, files, copies)


def build_table_inputs(
    file: InputFile,
    schema: type[CaseFile],
    field: FieldSettings,
    frame: "pd.DataFrame | None" = None,
) -> Inputs:
    """Wrap one table in a case. With a `frame`, `file.path` is the path of its copy."""
    name = file.path.name
    case = parse_settings({"experiments": [{"file": name}]}, schema)
    copy_path = Path(INPUT_COPY_DIRECTORY, name) if frame is None else file.path
    return Inputs(case, field, {name: file}, {copy_path: file.content}, frame)
