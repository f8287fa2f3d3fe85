"""Reading a fit's input files with the case schema of its application."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from fluxid_cli.application import Application, get_application
from fluxid_cli.config.case_field import apply_case_field
from fluxid_cli.config.files import ARRAY_COPY_FILE_NAME
from fluxid_cli.config.settings import FitSettings
from fluxid_cli.data.case_file import (
    CaseFile,
    find_unknown_keys,
    load_case_tree,
    override_file_keys,
)
from fluxid_cli.data.inputs import Inputs, build_table_inputs, read_case_inputs
from fluxid_cli.data.io.input_file import InputFile
from fluxid_cli.errors import InputError
from fluxid_cli.registry import APPLICATIONS
from fluxid_cli.results.output_directory import escape_csv_formula

if TYPE_CHECKING:
    import pandas as pd

MAX_CASE_BYTES = 1_000_000  # heuristic: a case holds keys, and readings belong in tables
# Values of `measures` and keys of `columns` that need no search of the applications.
_COMMON_SERIES_TYPES = {"value", "flow", "speed", "passed", "mean", "front"}
_COMMON_COLUMN_KEYS = {"t", "x", "c", "sigma", "run"}


def read_inputs(settings: FitSettings, frame: "pd.DataFrame | None" = None) -> Inputs:
    """Read `settings.file`, a table or a case, and every file that a case names.

    Args:
        settings: The command's settings. Their field takes precedence over the case's.
        frame: A table in memory, to use in place of `settings.file`.

    Returns:
        The inputs, whose `field` is the one to fit with.
    """
    path = Path(settings.file)
    if frame is None and path.suffix.lower() in (".yaml", ".yml"):
        file = InputFile.read(path, MAX_CASE_BYTES)
        tree = load_case_tree(file)
        settings = apply_case_field(settings, _get_field_name(tree))
        schema = get_application(settings.field).get_case_schema()
        _check_case_keys(tree, schema, settings)
        inputs = read_case_inputs(file, schema, settings.field)
    else:
        file = InputFile.read(path) if frame is None else _serialize_frame(frame)
        schema = get_application(settings.field).get_case_schema()
        inputs = build_table_inputs(file, schema, settings.field, frame)
    _check_series_types(inputs.case, settings)
    return inputs


def _get_field_name(tree: Any) -> str | None:
    """Anything but text is left for the schema to reject."""
    name = tree.get("field") if isinstance(tree, dict) else None
    return name if isinstance(name, str) else None


def _serialize_frame(frame: "pd.DataFrame") -> InputFile:
    content = frame.rename(columns=escape_csv_formula).to_csv(index=False).encode()
    return InputFile(Path(ARRAY_COPY_FILE_NAME), content)


def _check_case_keys(tree: Any, schema: type[CaseFile], settings: FitSettings) -> None:
    """Reject a key that only other applications' schemas have, and name those applications."""
    for key in find_unknown_keys(tree, schema):
        names = [
            name
            for name, application in _build_applications().items()
            if key not in find_unknown_keys(tree, application.get_case_schema())
        ]
        _reject_field(settings, names, f"the case's key {key}")


def _check_series_types(case: CaseFile, settings: FitSettings) -> None:
    """Reject `columns.NAME` or `measures=NAME` if only other applications read that series."""
    accepted = {
        *_COMMON_SERIES_TYPES,
        *_COMMON_COLUMN_KEYS,
        *get_application(settings.field).series_types,
    }
    for entry in case.experiments:
        entry = override_file_keys(entry, settings)
        for keys in (entry, *entry.series):
            columns = structs.asdict(keys.columns)
            stated = {f"columns.{role}": role for role, column in columns.items() if column}
            if keys.measures:
                stated[f"measures={keys.measures}"] = keys.measures
            for key, series_type in stated.items():
                if series_type not in accepted:
                    _reject_field(settings, _find_readers(series_type), key)


def _find_readers(series_type: str) -> list[str]:
    applications = _build_applications().items()
    return [name for name, application in applications if series_type in application.series_types]


def _build_applications() -> dict[str, Application]:
    return {name: application_type() for name, application_type in APPLICATIONS.items()}


def _reject_field(settings: FitSettings, expected_names: list[str], cause: str) -> None:
    if expected_names:
        expected = " or ".join(expected_names)
        raise InputError(f"field: expected {expected}, for {cause}, got {settings.field.name}")
