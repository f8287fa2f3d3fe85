"""The steps of the dataset loader that differ for core floods."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from fluxid_cli.applications.coreflood.data import screening
from fluxid_cli.applications.coreflood.data.assembly import FloodAssembler
from fluxid_cli.applications.coreflood.data.case_file import FloodCase
from fluxid_cli.applications.coreflood.data.core_properties import (
    CapillaryTable,
    CoreSample,
    read_capillary_table,
)
from fluxid_cli.applications.coreflood.data.fluids import is_water_header
from fluxid_cli.applications.coreflood.data.history import find_history_columns, read_history
from fluxid_cli.applications.coreflood.data.noise import estimate_pressure_scale
from fluxid_cli.applications.coreflood.data.pump import describe_schedule
from fluxid_cli.applications.coreflood.data.units import (
    build_flood_labels,
    build_flood_units,
    convert_flood_series,
)
from fluxid_cli.config.settings import HISTORY_COLUMNS, TableFormat
from fluxid_cli.data import parse_log
from fluxid_cli.data.case_file import ExperimentEntry, SeriesEntry
from fluxid_cli.data.io.reader import filter_rows, load_table, read_table
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.loader import DatasetLoader
from fluxid_cli.data.records import ExperimentRecord, list_series
from fluxid_cli.data.screening import Screen, apply_screens
from fluxid_cli.errors import InputError, require
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.units import Unit, Units

_MAX_INITIAL_SATURATION = 0.9  # heuristic: above it, too little fluid is left to displace
_ZERO_CAPILLARY_TABLE: CapillaryTable = np.array([0.0, 1]), np.zeros(2)


class FloodLoader(DatasetLoader):
    """Loads floods of one core. `Dataset.properties` holds its `CoreProperties`."""

    @property
    def case(self) -> FloodCase:
        assert isinstance(self.inputs.case, FloodCase)
        return self.inputs.case

    @cached_property
    def core(self) -> CoreSample:
        return CoreSample.from_case(self.case)

    def read_records(self, entry: ExperimentEntry) -> list[ExperimentRecord]:
        """Return one record, with the history first and then any saturation profiles."""
        all_series: list[MeasurementSeries] = []
        if entry.file:
            table = load_table(self.inputs.files[entry.file], entry)
            all_series += read_history(filter_rows(table, entry), entry)
        for keys in entry.series:
            all_series += self._read_extra_file(keys)
        history = [series for series in all_series if series.measures in HISTORY_COLUMNS]
        profiles = [series for series in all_series if series.measures not in HISTORY_COLUMNS]
        require(history, entry.name, "a file of its history")
        if len({series.measures for series in history}) < len(history):
            raise InputError(
                f"{entry.name}: two files hold the same quantity; set one's column to none"
            )
        return [ExperimentRecord(entry, (*history, *profiles))]

    def convert_units(
        self, records: Sequence[ExperimentRecord]
    ) -> tuple[list[ExperimentRecord], Units]:
        units = build_flood_units(list_series(records), self.core)
        convert = partial(convert_flood_series, units=units, core_length=self.core.model_length)
        return [replace(r, series=tuple(map(convert, r.series))) for r in records], units

    def screen_record(self, record: ExperimentRecord, units: Units) -> ExperimentRecord:
        record = apply_screens(record, partial(self.select_screens, record.entry))
        record = screening.screen_faulty_rows(record)
        return screening.screen_pressure_dropouts(record, units)

    def select_screens(self, entry: ExperimentEntry, series: MeasurementSeries) -> list[Screen]:
        if series.measures in HISTORY_COLUMNS:
            return screening.select_history_screens(series)
        return super().select_screens(entry, series)

    def assemble_dataset(self, records: Sequence[ExperimentRecord], units: Units) -> Dataset:
        self._reject_inapplicable_keys([record.entry for record in records])
        for record in records:
            self.write_log(*parse_log.describe_files(record, units))
        units = units | {"pressure": _scale_pressure_unit(records, units["pressure"])}
        water = self.case.water or _infer_water(records)
        length = self.core.model_length
        c_range = _get_min_initial_saturation(records), 1.0

        assemblers = []
        experiments = []
        for record in records:
            assembler = FloodAssembler(record, units, water, length, c_range)
            experiment = assembler.assemble_experiment()
            self.write_log(*assembler.notes, *describe_schedule(experiment.scenario, units))
            self.write_log(parse_log.describe_observation_count(experiment))
            assemblers.append(assembler)
            experiments.append(experiment)

        properties = self.core.build_properties(units, self._read_capillary_table(water), water)
        for assembler in assemblers:
            assembler.check_pressure_drops(properties.mobilities)
        pore_volume = f"{units['volume']['factor'] * length:.4g} {units['volume']['name']}"
        self.write_log(
            f"a horizontal core with a pore volume of {pore_volume}; c is the injected fluid's "
            f"saturation, and the {water} fluid is water",
            f"capillary pressure: {self.case.capillary_pressure or 'inferred'}",
        )
        return Dataset(
            tuple(experiments),
            speed=1.0,  # the flux is a fractional flow, so its slope is dimensionless
            c_limits=c_range,
            units=units,
            labels=build_flood_labels(records[0].series[0], units),
            diagnostics=tuple(item for assembler in assemblers for item in assembler.diagnostics),
            properties=properties,
        )

    def _read_extra_file(self, keys: SeriesEntry) -> list[MeasurementSeries]:
        table = load_table(self.inputs.files[keys.file], keys)
        if keys.measures:
            is_history = keys.measures in HISTORY_COLUMNS
        else:
            is_history = bool(find_history_columns(table, keys).keys() - {"t"})
        if is_history:
            return read_history(filter_rows(table, keys), keys)
        profile = read_table(table, keys)[0]
        expected = "value, produced or pressure_drop"
        require(profile.measures == "value", f"{keys.file}: measures", expected)
        return [profile]

    def _read_capillary_table(self, water: str) -> CapillaryTable | None:
        if name := self.case.capillary_file:
            table_format = TableFormat(decimal=self.settings.table.decimal)
            return read_capillary_table(self.inputs.files[name], table_format, water)
        return None if self.case.capillary_pressure is None else _ZERO_CAPILLARY_TABLE

    def _reject_inapplicable_keys(self, entries: Sequence[ExperimentEntry]) -> None:
        is_stated = {
            "c_range": self.stated_c_range,
            "domain": any(entry.domain for entry in entries),
            "boundary": any(
                (e.boundary.left, e.boundary.right) != ("auto", "auto") for e in entries
            ),
            "sigma": any(entry.sigma for entry in entries),
            "diffusion": self.settings.diffusion != "auto",
        }
        for key, value in is_stated.items():
            require(not value, key, "none in a core flood, whose case and readings determine it")


def _scale_pressure_unit(records: Sequence[ExperimentRecord], unit: Unit) -> Unit:
    """Make the gauge's transition pressure, from the training data, the model's unit."""
    pressure_drops = [
        record.select_training(series)
        for record in records
        for series in record.get_series("pressure_drop")
    ]
    file_name = records[0].series[0].path.name
    require(pressure_drops, "columns.pressure_drop", f"a column of them in {file_name}")
    return Unit(name=unit["name"], factor=estimate_pressure_scale(pressure_drops))


def _get_min_initial_saturation(records: Sequence[ExperimentRecord]) -> float:
    expected = (
        "{levels: [c]}, the injected fluid's saturation at the start, "
        f"from 0 to {_MAX_INITIAL_SATURATION}"
    )
    saturations: list[float] = []
    for record in records:
        levels = record.entry.initial_state.levels or ()
        is_valid = levels and min(levels) >= 0 and max(levels) <= _MAX_INITIAL_SATURATION
        require(is_valid, "initial_state", expected)
        saturations += levels
    return min(saturations)


def _infer_water(records: Sequence[ExperimentRecord]) -> str:
    """Water is the injected fluid, unless the header of a production column names it."""
    production = [series for record in records for series in record.get_series("produced")]
    produces_water = any(is_water_header(s.headings["produced"].name) for s in production)
    return "displaced" if produces_water else "injected"
