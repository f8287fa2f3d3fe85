"""The schema and the parser of a YAML case file: several experiments that share one flux."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

import yaml
from msgspec import Meta, structs

from fluxid_cli.config.settings import (
    BoundarySettings,
    FileKeys,
    FitSettings,
    InitialState,
    Interval,
    Number,
    Positive,
    Section,
)
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.data.io.input_file import InputFile
from fluxid_cli.errors import InputError

MAX_EXPERIMENTS = 100
_SERIES_LIST_KEYS = "series", "fronts"
_AUTO_BOUNDARIES = BoundarySettings(left="auto", right="auto")

SectionT = TypeVar("SectionT", bound=Section)


class SeriesEntry(FileKeys, frozen=True, kw_only=True):
    """An additional file of an experiment.

    A front is one `edge` of the interval in which c is `above`, or `below`, a level.
    """

    file: str
    edge: Literal["left", "right"] | None = None
    above: Number | None = None
    below: Number | None = None
    sigma: Positive | None = None


class ExperimentEntry(FileKeys, frozen=True, kw_only=True):
    """One item of a case's `experiments`. Its values are in the units of its own `file`."""

    name: str = ""
    file: str | None = None
    level: Number | None = None
    series: tuple[SeriesEntry, ...] = ()
    fronts: tuple[SeriesEntry, ...] = ()  # shorthand for series with `measures: front`
    domain: Interval | None = None
    initial_state: InitialState = InitialState(levels=None, edges=None)
    boundary: BoundarySettings = _AUTO_BOUNDARIES
    start: Number | str | None = None
    train_until: Number | str | None = None
    sigma: Positive | None = None


EXPERIMENT_COUNT_BOUNDS = Meta(min_length=1, max_length=MAX_EXPERIMENTS)


class CaseFile(Section, frozen=True):
    """The keys of every case. An application adds its own in a subclass.

    To add keys per experiment, the subclass declares `experiments` again, with a subclass of
    `ExperimentEntry`.
    """

    experiments: Annotated[tuple[ExperimentEntry, ...], EXPERIMENT_COUNT_BOUNDS]
    c_range: Interval | None = None
    field: str | None = None

    def get_extra_files(self) -> dict[str, str]:
        """Return the names of the files outside `experiments`, by the dotted key that has each."""
        return {}

    def list_file_names(self) -> list[str]:
        """Return the name of every file that the case refers to, once each."""
        names: list[str | None] = []
        for entry in self.experiments:
            names += [entry.file, *(series.file for series in entry.series)]
        names += self.get_extra_files().values()
        return list(dict.fromkeys(name for name in names if name))


def load_case_tree(file: InputFile) -> Any:
    """Parse the YAML of a case into plain dicts and lists, without checking its keys."""
    try:
        return yaml.load(file.content, _CaseYamlLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        row = f", row {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", "")
        raise InputError(f"{file.path}{row}: not valid YAML: {problem}") from None


def parse_case(file: InputFile, schema: type[CaseFile]) -> CaseFile:
    """Parse and validate a case. Each entry's `fronts` are appended to its `series`."""
    tree = load_case_tree(file)
    for raw_entry in _get_raw_entries(tree):
        _expand_shorthands(raw_entry)
    try:
        case = parse_settings(tree, schema)
    except InputError as error:
        raise InputError(f"{file.path}: {error}") from None
    for index, entry in enumerate(case.experiments):
        _check_entry(entry, f"{file.path}: experiments[{index}]")
    return structs.replace(case, experiments=tuple(map(_merge_fronts, case.experiments)))


def find_unknown_keys(tree: Any, schema: type[CaseFile]) -> list[str]:
    """Return the keys at the top level of `tree`, or of an experiment, that `schema` lacks."""
    if not isinstance(tree, dict):
        return []
    entry_schema = get_args(get_type_hints(schema)["experiments"])[0]
    unknown_keys = [key for key in tree if key not in schema.__struct_fields__]
    for raw_entry in _get_raw_entries(tree):
        unknown_keys += [key for key in raw_entry if key not in entry_schema.__struct_fields__]
    return unknown_keys


def relink_case(file: InputFile, case: CaseFile, new_names: Mapping[str, str]) -> bytes:
    """Return the YAML of `file` with each file name replaced by its entry in `new_names`."""

    def relink_files(keys: dict[str, Any]) -> dict[str, Any]:
        keys = dict(keys)  # a YAML alias can make two entries one object
        if keys.get("file"):
            keys["file"] = new_names[keys["file"]]
        for list_key in _SERIES_LIST_KEYS:
            if list_key in keys:
                keys[list_key] = [relink_files(series) for series in keys[list_key]]
        return keys

    tree = load_case_tree(file)
    tree["experiments"] = [relink_files(raw_entry) for raw_entry in tree["experiments"]]
    for dotted_key, name in case.get_extra_files().items():
        *parent_keys, key = dotted_key.split(".")
        section = tree
        for parent_key in parent_keys:
            section = section[parent_key]
        section[key] = new_names[name]
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, encoding="utf-8")


def override_file_keys(entry: ExperimentEntry, settings: FitSettings) -> ExperimentEntry:
    """Apply the command's keys on how to read a file, which take precedence over the case's."""
    sentinels = settings.missing if isinstance(settings.missing, tuple) else (settings.missing,)
    shared_format = structs.replace(settings.table, sheet=None, only=None)
    series = tuple(
        structs.replace(
            keys,
            table=_merge_sections(keys.table, shared_format),
            missing=sentinels or keys.missing,
        )
        for keys in entry.series
    )
    return structs.replace(
        entry,
        name=entry.name or Path(entry.file or entry.series[0].file).stem,
        series=series,
        measures=settings.measures or entry.measures,
        level=entry.level if settings.level is None else settings.level,
        columns=_merge_sections(entry.columns, settings.columns),
        table=_merge_sections(entry.table, settings.table),
        positions=settings.positions or entry.positions,
        missing=sentinels or entry.missing,
    )


def override_scenario_keys(entry: ExperimentEntry, settings: FitSettings) -> ExperimentEntry:
    """Apply the command's keys on the scenario and the noise.

    They are in the common units of t, x and c, so `entry` must have been converted to those.
    """
    overrides = {
        "domain": settings.domain,
        "start": settings.start,
        "train_until": settings.train_until,
        "initial_state": settings.initial_state if settings.initial_state.levels else None,
        "sigma": settings.noise.sigma,
        "boundary": _merge_sections(entry.boundary, settings.boundary),
    }
    stated = {key: value for key, value in overrides.items() if value is not None}
    return structs.replace(entry, **stated)


def _merge_sections(base: SectionT, overrides: SectionT) -> SectionT:
    values = structs.asdict(overrides)
    stated = {key: value for key, value in values.items() if value not in (None, "auto")}
    return structs.replace(base, **stated)


def _get_raw_entries(tree: Any) -> list[dict[str, Any]]:
    entries = tree.get("experiments") if isinstance(tree, dict) else None
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict)]


def _expand_shorthands(raw_entry: dict[str, Any]) -> None:
    """`boundary: wall` sets both sides, and an initial state of one level needs no `edges`."""
    boundary = raw_entry.get("boundary", {})
    if not isinstance(boundary, dict):
        boundary = {"left": boundary, "right": boundary}
    raw_entry["boundary"] = structs.asdict(_AUTO_BOUNDARIES) | boundary
    raw_entry["name"] = str(raw_entry.get("name", ""))
    if isinstance(raw_entry.get("initial_state"), dict):
        raw_entry["initial_state"].setdefault("edges", [])


def _check_entry(entry: ExperimentEntry, location: str) -> None:
    if not (entry.file or entry.series or entry.fronts):
        raise InputError(f"{location}: expected a file of readings, series or fronts")
    for list_key in _SERIES_LIST_KEYS:
        if any(None not in (series.above, series.below) for series in getattr(entry, list_key)):
            raise InputError(
                f"{location}.{list_key}: expected one of above and below, with a level of c"
            )


def _merge_fronts(entry: ExperimentEntry) -> ExperimentEntry:
    fronts = (structs.replace(front, measures="front") for front in entry.fronts)
    return structs.replace(entry, series=(*entry.series, *fronts), fronts=())


class _CaseYamlLoader(yaml.BaseLoader):
    """Resolves only numbers, nulls and `<<` merges, and rejects duplicate keys.

    Every other scalar stays text until the schema converts it: YAML 1.1 reads 08:20 as 500.
    """

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        if node.style or not isinstance(text, str):
            return text
        for number_type in (int, float):
            try:
                return number_type(text)
            except ValueError:
                continue
        return None if text in ("", "~", "null") else text

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
            seen_keys.add(str(key.value))
        mapping = super().construct_mapping(node, deep)
        bases = mapping.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise yaml.MarkedYAMLError(None, None, "<< takes a mapping", node.start_mark)
            mapping = base | mapping
        return mapping
