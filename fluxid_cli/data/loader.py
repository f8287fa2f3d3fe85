"""The loader that turns a fit's input files into a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from fluxid_cli.config.builders import convert_boundary_flow
from fluxid_cli.config.settings import BoundarySettings, FitSettings
from fluxid_cli.data import parse_log, screening
from fluxid_cli.data.assembly import assemble_experiment
from fluxid_cli.data.case_file import (
    MAX_EXPERIMENTS,
    ExperimentEntry,
    override_file_keys,
    override_scenario_keys,
)
from fluxid_cli.data.experiment_setup import ExperimentSetup
from fluxid_cli.data.fronts import complete_front_definitions, infer_column_domains
from fluxid_cli.data.inputs import Inputs
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.records import (
    ExperimentRecord,
    align_clocks,
    fill_noise_std,
    list_series,
    read_entry_records,
)
from fluxid_cli.data.result_units import build_axis_labels, build_result_units
from fluxid_cli.data.unit_conversion import convert_record, find_stated_units, select_base_units
from fluxid_cli.errors import InputError, require
from fluxid_cli.model.dataset import Dataset, get_physical_limits
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.units import Units
from fluxid_cli.pde.boundary_conditions import OPEN_BOUNDARY
from fluxid_cli.pde.flux_laws import FLUX_LAWS
from fluxid_cli.progress import ProgressCallback


class DatasetLoader:
    """Reads, converts, screens and assembles the experiments of one fit.

    `load_dataset` and `load_records` fix the order of the steps. An application's subclass
    overrides the steps that differ for its files.

    Args:
        settings: The command's settings. Their field is replaced by `inputs.field`.
        inputs: The case and the contents of its files.
        progress: Receives each line of the parse log at once, so that the user sees how a file
            was read even if it is then rejected.
        for_laws: Choose a range of c that suits every law of the field, for a comparison.
    """

    def __init__(
        self,
        settings: FitSettings,
        inputs: Inputs,
        progress: ProgressCallback,
        for_laws: bool = False,
    ) -> None:
        self.settings = structs.replace(settings, field=inputs.field)
        self.inputs = inputs
        self.for_laws = for_laws
        self.stated_c_range = settings.c_range or inputs.case.c_range
        self._progress = progress
        self._log_lines: list[str] = []

    def load_dataset(self) -> Dataset:
        """Run all steps. Raises `InputError` if the files cannot be fitted."""
        self._log_lines = []
        records, units = self.load_records()
        dataset = self.assemble_dataset(records, units)
        return replace(
            dataset,
            parse_log=tuple(self._log_lines),
            screened_rows=_collect_screened_rows(records),
            file_names=_collect_file_names(records),
        )

    def load_records(self) -> tuple[list[ExperimentRecord], Units]:
        """Return each experiment's screened series, and the units of the result."""
        entries = [override_file_keys(e, self.settings) for e in self.inputs.case.experiments]
        records = [record for entry in entries for record in self.read_records(entry)]
        require(len(records) <= MAX_EXPERIMENTS, "columns.run", f"at most {MAX_EXPERIMENTS} runs")
        records, units = self.convert_units(records)
        records = [align_clocks(record) for record in self.apply_settings(records, units)]
        for record in records:
            _check_train_until(record)
        return [self.screen_record(record, units) for record in records], units

    # The steps, in order.

    def read_records(self, entry: ExperimentEntry) -> list[ExperimentRecord]:
        """Read the files of one case entry, in their own units: a record for each run."""
        return read_entry_records(entry, self.inputs, self.settings.noise.sigma)

    def convert_units(
        self, records: Sequence[ExperimentRecord]
    ) -> tuple[list[ExperimentRecord], Units]:
        """Return the records in common units, and the units of the result."""
        all_series = list_series(records)
        base_units = select_base_units(all_series)
        units = build_result_units(base_units, find_stated_units(all_series, base_units))
        return [convert_record(record, base_units) for record in records], units

    def apply_settings(
        self, records: Sequence[ExperimentRecord], units: Units
    ) -> list[ExperimentRecord]:
        """Complete each entry with the command's keys and the field's defaults."""
        completed = []
        for record in records:
            entry = override_scenario_keys(record.entry, self.settings)
            left, right = (
                "wall"
                if self.settings.field.walls and setting == "auto"
                else convert_boundary_flow(setting, units["flux"]["factor"])
                for setting in (entry.boundary.left, entry.boundary.right)
            )
            entry = structs.replace(entry, boundary=BoundarySettings(left, right))
            first, *others = record.series
            if entry.file and first.measures == "value":
                first = fill_noise_std(first, entry.sigma)
            completed.append(replace(record, entry=entry, series=(first, *others)))
        return infer_column_domains(completed)

    def screen_record(self, record: ExperimentRecord, units: Units) -> ExperimentRecord:
        """Remove the readings that are not measurements."""
        record = screening.apply_screens(record, partial(self.select_screens, record.entry))
        return screening.screen_colocated_readings(record)

    def select_screens(
        self, entry: ExperimentEntry, series: MeasurementSeries
    ) -> list[screening.Screen]:
        """Return the tests for faulty readings that suit `series`."""
        if series.measures == "front":
            return [screening.build_sentinel_screen(entry.domain or ())]
        if series.measures != "value":
            return [screening.build_sentinel_screen()]
        stated_values = [*(self.stated_c_range or ()), *(entry.initial_state.levels or ())]
        screens = [
            screening.build_sentinel_screen(stated_values),
            screening.OUTAGE_SCREEN,
            screening.STUCK_SENSOR_SCREEN,
        ]
        if self.settings.noise.model_error:
            screens.append(screening.SPIKE_SCREEN)
        return screens

    def assemble_dataset(self, records: Sequence[ExperimentRecord], units: Units) -> Dataset:
        """Build the experiments and the scales that they share, and log them."""
        setups = [ExperimentSetup(complete_front_definitions(record)) for record in records]
        c_range = self._select_c_range(setups)
        experiments = []
        for setup in setups:
            self.write_log(*parse_log.describe_files(setup.record, units))
            experiment = assemble_experiment(setup, c_range)
            self.write_log(*parse_log.describe_scenario(experiment, setup.entry, units))
            self.write_log(parse_log.describe_observation_count(experiment))
            _check_forcing(experiment)
            if self.settings.field.settles and experiment.scenario.is_closed:
                _check_transport_direction(setup, self.settings.field.sign or -1)
            experiments.append(experiment)

        stated_speed = self.settings.prior.speed
        speed = stated_speed or float(
            np.median([setup.estimate_speed(np.ptp(c_range)) for setup in setups])
        )
        self.write_log(parse_log.describe_c_range(c_range, units))
        self.write_log(parse_log.describe_prior_speed(speed, units, bool(stated_speed)))
        return Dataset(
            tuple(experiments),
            speed,
            c_limits=get_physical_limits(c_range, bool(self.stated_c_range)),
            units=units,
            labels=build_axis_labels(list_series(records), units),
        )

    def write_log(self, *lines: str) -> None:
        """Add `lines` to the parse log, and show them."""
        self._log_lines += lines
        for line in lines:
            self._progress.print_note(line)

    def _select_c_range(self, setups: Sequence[ExperimentSetup]) -> tuple[float, float]:
        field = self.settings.field
        law_names = [self.settings.law, *field.laws] if self.for_laws else [self.settings.law]
        laws = [FLUX_LAWS[name] for name in law_names if name in FLUX_LAWS]
        laws_span_range = all(law.spans_range for law in laws)
        has_wall = any(setup.has_wall for setup in setups)
        starts_at_zero = field.from_zero or (has_wall and not laws_span_range)
        if stated := self.stated_c_range:
            expected = "a low end of 0, from which this field or law counts"
            require(not (starts_at_zero and stated[0]), "c_range", expected, list(stated))
            return stated

        # A wall fixes f = 0 at both bounds, so they must be states that c reaches, not extremes
        # of the noise. The same holds for a law that is defined on the normalised range.
        average_plateaus = (has_wall and not field.settles) or (bool(laws) and laws_span_range)
        values = np.concatenate([setup.collect_c_values(average_plateaus) for setup in setups])
        if starts_at_zero:
            values = np.append(values.clip(0), 0)
        require(values.size and np.ptp(values), "c_range", "[low,high]: the data span none")
        return values.min().item(), values.max().item()


def _collect_screened_rows(
    records: Sequence[ExperimentRecord],
) -> dict[tuple[int, str], tuple[int, ...]]:
    return {
        (index, measures): rows
        for index, record in enumerate(records)
        for measures, rows in record.screened_rows.items()
    }


def _collect_file_names(records: Sequence[ExperimentRecord]) -> dict[tuple[int, str], str]:
    """Name the first file of each observation type, for experiments that have several files."""
    file_names: dict[tuple[int, str], str] = {}
    for index, record in enumerate(records):
        if len({series.path for series in record.series}) > 1:
            for series in record.series:
                file_names.setdefault((index, series.measures), series.path.name)
    return file_names


def _check_train_until(record: ExperimentRecord) -> None:
    first_time = record.series[0].t[0]
    expected = f"a time after {first_time:g}"
    require(first_time <= record.train_until, "train_until", expected, record.train_until)


def _check_forcing(experiment: Experiment) -> None:
    """Reject a scenario whose solution is constant for every flux."""
    scenario = experiment.scenario
    is_stated = "initial" not in experiment.input_uncertainties
    is_uniform = is_stated and not np.ptp(scenario.initial.values)
    if is_uniform and scenario.left is scenario.right is OPEN_BOUNDARY:
        raise InputError(
            f"{experiment.name}: nothing moves from a uniform start between open boundaries; "
            "state the inflow, as in 'boundary.left={feed:1}', or boundary=wall"
        )


def _check_transport_direction(setup: ExperimentSetup, expected_sign: int) -> None:
    if setup.estimate_transport_direction() == -expected_sign:
        direction = "larger" if expected_sign < 0 else "smaller"
        coordinate = "depth" if expected_sign < 0 else "height"
        raise InputError(
            f"{setup.record.series[0].path}: c moves towards {direction} x, against "
            f"field.sign={expected_sign}; if x is a {coordinate}, set field.sign={-expected_sign}"
        )
