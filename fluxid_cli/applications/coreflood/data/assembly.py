"""Building the scenario and the observations of one flood from its screened record."""

from dataclasses import replace

import numpy as np

from fluxid_cli.applications.coreflood.data import checks, pump
from fluxid_cli.applications.coreflood.data.schedules import apply_pump_schedule
from fluxid_cli.applications.coreflood.observations import PressureDrop, ProducedVolume
from fluxid_cli.config.builders import build_initial_condition, validate_scenario
from fluxid_cli.data.assembly import MIN_OBSERVATION_COUNT, check_start_time
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.errors import require
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.model.units import Units
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.verdict import Diagnostic, Severity

_LENGTH_TOLERANCE = 1e-9  # relative: the rounding error of a unit conversion
_MAX_SATURATION_EXCESS = 0.25  # beyond [0, 1]; heuristic: more than any scanner's noise


class FloodAssembler:
    """Assembles one flood, and collects what the user should be told about it.

    Args:
        record: The flood's screened series, in `units`.
        units: The units of the result.
        water: Which fluid is water, `injected` or `displaced`.
        length: The core's length, in the unit of x.
        c_range: The range of the injected fluid's saturation.

    Attributes:
        notes: Lines for the parse log, on how the series were interpreted.
        diagnostics: Findings that lower the trust in the fit.
    """

    def __init__(
        self,
        record: ExperimentRecord,
        units: Units,
        water: str,
        length: float,
        c_range: tuple[float, float],
    ) -> None:
        self._record = record
        self._units = units
        self.notes: list[str] = []
        self.diagnostics: list[Diagnostic] = []

        start_time = pump.get_start_time(record)
        check_start_time(record, start_time)
        initial = build_initial_condition(record.entry.initial_state)
        scenario = apply_pump_schedule(
            Scenario((0.0, length), c_range, initial, start_time=start_time),
            pump.build_rate(record, units),
            pump.build_fraction(record, units, water),
        )
        self._scenario = validate_scenario(scenario)

    def assemble_experiment(self) -> Experiment:
        record = self._record
        name = record.entry.name
        production = [self._build_production(series) for series in record.get_series("produced")]
        profiles = [self._build_profile(s, production) for s in record.get_series("value")]
        pressures = [self._build_pressure(series) for series in record.get_series("pressure_drop")]
        # The empty table makes PointValue the first operator, with or without profiles.
        observations = ObservationTable.concatenate(
            ObservationTable.from_arrays(PointValue(), [], []), *production, *profiles, *pressures
        )
        observations = replace(observations, held_out=observations.t > record.train_until)
        observations = observations.take(observations.t > self._scenario.start_time)

        has_enough = (~observations.held_out).sum() >= MIN_OBSERVATION_COUNT
        require(has_enough, name, f"at least {MIN_OBSERVATION_COUNT} readings to fit")
        require(self._scenario.rate.values.any(), f"{name}: rate", "more than 0 at some time")
        if not (production or profiles):
            message = (
                f"{name}: no production and no profile was found, only pressures. "
                "Name its column with columns.produced."
            )
            self.diagnostics.append(Diagnostic("no_production_data", Severity.WARNING, message))
        return Experiment(name, self._scenario, observations)

    def check_pressure_drops(self, mobilities: tuple[float, float]) -> None:
        """Check the training drops against Darcy's law, Δp = q L / mobility, in model units."""
        rate = self._scenario.rate
        for series in map(self._record.select_training, self._record.get_series("pressure_drop")):
            rates = rate.values[rate.breakpoints.searchsorted(series.t)]
            unit_mobility_drops = self._units["pressure"]["factor"] * rates * self._scenario.length
            checks.check_darcy_pressure(
                series, unit_mobility_drops / max(mobilities), unit_mobility_drops / min(mobilities)
            )

    def _build_production(self, series: MeasurementSeries) -> ObservationTable:
        """The observations are net volumes: without displaced fluid that was itself injected."""
        scenario = self._scenario
        volume_factor = self._units["volume"]["factor"]
        injected, total = (
            volume_factor * flow.integrate_between(scenario.start_time, series.t)
            for flow in (scenario.left.series, scenario.rate)
        )
        coinjected = total - injected
        displaceable = volume_factor * scenario.length * scenario.c_span
        checks.check_cumulative_volume(series)

        last = max(int(np.sum(series.t <= self._record.train_until)) - 1, 0)
        exceeds_net_limit = series.c[last] > min(displaceable, injected[last])
        if exceeds_net_limit and series.c[last] > coinjected[last] > 0:
            self.notes.append(
                f"  {series.path.name}: the co-injected displaced fluid is subtracted"
            )
            series = replace(series, c=series.c - coinjected)
        checks.check_volume_balance(series, injected, displaceable)
        if diagnostic := checks.diagnose_low_production(series, injected):
            self.diagnostics.append(diagnostic)
        return ObservationTable.from_arrays(
            ProducedVolume(), series.t, 0, series.c / volume_factor, file_row=series.rows
        )

    def _build_pressure(self, series: MeasurementSeries) -> ObservationTable:
        operator = PressureDrop()
        values = operator.transform_values(series.c / self._units["pressure"]["factor"])
        return ObservationTable.from_arrays(operator, series.t, 0, values, file_row=series.rows)

    def _build_profile(
        self, series: MeasurementSeries, production: list[ObservationTable]
    ) -> ObservationTable:
        length = self._scenario.length
        if (is_outside := (series.x < 0) | (series.x > length * (1 + _LENGTH_TOLERANCE))).any():
            position = f"{series.x[is_outside][0]:g} {self._units['x']['name']}"
            raise series.make_error(is_outside, f"x = {position} is outside the core")
        if (is_invalid := abs(series.c - 0.5) > 0.5 + _MAX_SATURATION_EXCESS).any():
            message = "expected a saturation from 0 to 1, or [%] in its header"
            raise series.make_error(is_invalid, message)
        saturation = series.c
        if self._is_displaced_fluid_profile(series, production):
            self.notes.append(f"  {series.path.name}: its saturations are the displaced fluid's")
            saturation = 1 - saturation
        return ObservationTable.from_arrays(
            PointValue(),
            series.t,
            series.x.clip(max=length),
            saturation,
            series.sigma,
            file_row=series.rows,
        )

    def _is_displaced_fluid_profile(
        self, series: MeasurementSeries, production: list[ObservationTable]
    ) -> bool:
        """Decide by the mass balance with the production, or else by a fall over time."""
        train_until = self._record.train_until
        profiles = series.take(series.t <= max(train_until, series.t[0]))
        produced = production[0].take(production[0].t <= train_until) if production else None
        if not produced:
            return bool(np.ptp(profiles.t) and np.polyfit(profiles.t, profiles.c, 1)[0] < 0)
        mean_increase = np.interp(profiles.t, produced.t, produced.value) / self._scenario.length
        expected = self._scenario.initial(profiles.x) + mean_increase
        return bool(abs(1 - profiles.c - expected).sum() < abs(profiles.c - expected).sum())
