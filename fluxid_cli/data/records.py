"""An experiment's record: its case entry and the measurement series read from its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from fluxid_cli.config.settings import FileKeys, InitialState
from fluxid_cli.data.case_file import ExperimentEntry, SeriesEntry
from fluxid_cli.data.inputs import Inputs
from fluxid_cli.data.io import units
from fluxid_cli.data.io.in_memory import build_numeric_table
from fluxid_cli.data.io.reader import read_file, read_table
from fluxid_cli.data.io.series import FrontDefinition, MeasurementSeries
from fluxid_cli.data.io.tables.cell_parsing import parse_quantity
from fluxid_cli.data.io.time_strings import SECONDS_PER_DAY
from fluxid_cli.errors import InputError


@dataclass(frozen=True, repr=False)
class ExperimentRecord:
    """What each step of the loader takes and returns for one experiment."""

    entry: ExperimentEntry
    series: tuple[MeasurementSeries, ...]  # from `entry.file` first, then from `entry.series`
    # File rows that screening removed, by the series' `measures`.
    screened_rows: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @cached_property
    def train_until(self) -> float:
        """The time after which readings are held out; infinite if none are."""
        return self.parse_time_key("train_until", np.inf)

    @cached_property
    def sensors(self) -> MeasurementSeries | None:
        """All point readings of c as one series, with the path and headings of the first."""
        parts = self.get_series("value")
        if len(parts) < 2:
            return next(iter(parts), None)
        t, x, c, sigma, rows = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("t", "x", "c", "sigma", "rows")
        )
        return replace(parts[0], t=t, x=x, c=c, sigma=sigma, rows=rows).take(np.lexsort((x, t)))

    @property
    def other_series(self) -> list[MeasurementSeries]:
        """The series that are not point readings of c."""
        return [series for series in self.series if series.measures != "value"]

    def get_series(self, measures: str) -> list[MeasurementSeries]:
        return [series for series in self.series if series.measures == measures]

    def select_training(self, series: MeasurementSeries) -> MeasurementSeries:
        return series.take(series.t <= self.train_until)

    def parse_time_key(self, key: str, default: float) -> float:
        """Return the entry's `start` or `train_until` on the time axis of the first series.

        The value may be a number, a number with a unit, or a time in the file's format.
        """
        value = getattr(self.entry, key)
        clock = self.series[0].clock
        time_unit = self.series[0].headings["t"].unit
        if clock and isinstance(value, float) and clock.is_compact_timestamp(value):
            value = f"{value:.15g}"
        if not isinstance(value, str):
            return default if value is None else value
        if clock and np.isfinite(seconds := clock.parse_time(value, allow_next_day=key != "start")):
            return round(seconds, 6) * units.get_conversion_factor("s", time_unit)
        number, unit = parse_quantity(value, ".") or (0, "")
        if units.get_unit_axis(unit) == units.get_unit_axis(time_unit) == "t":
            return number * units.get_conversion_factor(unit, time_unit)
        hint = "or a time as the file spells it" if clock else "as the file's times are"
        raise InputError(f"{key}: expected a number, {hint}, got {value}")


def read_entry_records(
    entry: ExperimentEntry, inputs: Inputs, noise_std: float | None
) -> list[ExperimentRecord]:
    """Read an entry's files, and return one record for each run in its main file.

    Args:
        entry: The case entry, with the command's file keys applied.
        inputs: The contents of the files.
        noise_std: The command's `noise.sigma`. It is applied here only if the main file does not
            hold values of c, since it is then in that file's unit.
    """
    extra_files = [_read_extra_file(keys, inputs) for keys in entry.series]
    main_file = _read_series(entry.file, entry, inputs) if entry.file else []
    if extra_files:
        for file_series in [main_file, *extra_files]:
            if len({series.run for series in file_series}) > 1:
                path = file_series[0].path
                raise InputError(f"{path}: it holds several runs; choose one with table.only")

    records = []
    for run in dict.fromkeys(series.run for series in main_file) or [""]:
        run_series = [series for series in main_file if series.run == run]
        if run_series and run_series[0].measures != "value":
            first = fill_noise_std(run_series[0], noise_std or entry.sigma)
            run_series[0] = replace(first, front_definition=FrontDefinition(level=entry.level))
        run_series += [series for file_series in extra_files for series in file_series]

        initial_state = entry.initial_state
        initial_value = run_series[0].initial_value
        if not initial_state.levels and initial_value is not None:
            initial_state = InitialState((initial_value,), ())
        name = f"{entry.name}, {run}" if run else entry.name
        run_entry = structs.replace(entry, name=name, initial_state=initial_state)
        records.append(ExperimentRecord(run_entry, tuple(run_series)))
    return records


def fill_noise_std(series: MeasurementSeries, noise_std: float | None) -> MeasurementSeries:
    """Set `sigma` to `noise_std` wherever no column of the file gave it."""
    return replace(series, sigma=np.where(series.sigma > 0, series.sigma, noise_std or 0.0))


def align_clocks(record: ExperimentRecord) -> ExperimentRecord:
    """Shift series with dates or times of day so that all count from the earliest reading."""
    first = record.series[0]
    kind = _get_clock_kind(first)
    for series in record.series:
        if (other_kind := _get_clock_kind(series)) != kind:
            hint = "; set table.timezone" if "dates" in kind and "dates" in other_kind else ""
            raise InputError(
                f"{series.path}: expected {kind}, as in {first.path.name}, got {other_kind}{hint}"
            )
    if kind == "durations":
        return record

    clocks = [series.clock for series in record.series if series.clock]
    offsets = np.array([clock.origin - clocks[0].origin for clock in clocks])  # s
    if kind == "times of day":  # a file may begin on the other side of midnight
        offsets -= SECONDS_PER_DAY * (offsets / SECONDS_PER_DAY).round()
    origin = clocks[0].origin + offsets.min()
    second = units.get_conversion_factor("s", first.headings["t"].unit)
    aligned = (
        replace(series, t=series.t + shift * second, clock=replace(clock, origin=origin))
        for series, clock, shift in zip(record.series, clocks, offsets - offsets.min(), strict=True)
    )
    return replace(record, series=tuple(aligned))


def _get_clock_kind(series: MeasurementSeries) -> str:
    return series.clock.kind if series.clock else "durations"


def _read_extra_file(keys: SeriesEntry, inputs: Inputs) -> list[MeasurementSeries]:
    first, *others = _read_series(keys.file, keys, inputs)
    if keys.above is not None:
        definition = FrontDefinition(keys.edge, "above", keys.above)
    elif keys.below is not None:
        definition = FrontDefinition(keys.edge, "below", keys.below)
    else:
        definition = FrontDefinition(keys.edge)
    return [replace(fill_noise_std(first, keys.sigma), front_definition=definition), *others]


def _read_series(name: str, keys: FileKeys, inputs: Inputs) -> list[MeasurementSeries]:
    file = inputs.files[name]
    table = None if inputs.frame is None else build_numeric_table(inputs.frame, file.path)
    return read_table(table, keys) if table else read_file(file, keys)


def list_series(records: Sequence[ExperimentRecord]) -> list[MeasurementSeries]:
    return [series for record in records for series in record.series]
