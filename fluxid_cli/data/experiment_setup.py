"""The domain, start time and scales that follow from an experiment's screened record."""

from functools import cached_property

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.config.builders import build_boundary_condition
from fluxid_cli.data.fronts import compute_displacement, estimate_max_bed_concentration
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.observation_types import has_position
from fluxid_cli.data.preprocessing.wave_speed import estimate_speed_from_series, estimate_wave_speed
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.errors import InputError, require
from fluxid_cli.gridding import estimate_noise_std

# Noise standard deviations from a plateau's most extreme reading to past its mean; heuristic.
_PLATEAU_WIDTH = 5
# Larger times are Unix timestamps: 1e8 s is in 1973, and longer than any experiment.
_MIN_UNIX_TIME = 1e8
# Of c with (x - mean x) t, above which the direction of transport counts as known; heuristic.
_MIN_DRIFT_CORRELATION = 0.3
# The observation types from which `estimate_speed_from_series` can derive a wave speed.
_SPEED_INDICATORS = "flow", "speed", "front", "mean", "passed"


class ExperimentSetup:
    """What the case leaves unstated, derived from the readings.

    Nothing here depends on the value of a held-out reading. All values are in model units.

    Attributes:
        domain: The stated domain, or else the span of the sensors.
        start_time: The time of the initial condition.
        is_training: For each reading of `sensors`, whether it is training data.
    """

    def __init__(self, record: ExperimentRecord) -> None:
        self.record = record
        self.entry = record.entry
        self.sensors = record.sensors
        if not (self.sensors or self.entry.initial_state.levels):
            first = record.series[0]
            raise InputError(
                f"{first.path}: it measures {first.measures}, and no values of c show the start; "
                "expected initial_state.levels=[...], or a column of c (or, if this is c itself, "
                "measures=value)"
            )
        self.domain = self.entry.domain or self._infer_domain()
        self.start_time = self._infer_start_time()
        self.is_training: Mask = np.empty(0, bool)
        if self.sensors:
            self.is_training = self.sensors.t <= record.train_until
            self._check_sensors(self.sensors)

    @cached_property
    def training_sensors(self) -> MeasurementSeries | None:
        return self.sensors.take(self.is_training) if self.sensors else None

    @cached_property
    def noise_std(self) -> float:
        """A first estimate of the standard deviation of the sensors' noise, in the unit of c."""
        sensors = self.training_sensors
        return estimate_noise_std(sensors.t, sensors.x, sensors.c) if sensors else 0.0

    @property
    def has_wall(self) -> bool:
        return "wall" in (self.entry.boundary.left, self.entry.boundary.right)

    def collect_c_values(self, average_plateaus: bool) -> Floats:
        """Return the values of c that the range must cover, from the keys and the training data.

        Args:
            average_plateaus: Replace the readings by the means of those near each extreme, so
                that noise does not widen the range.
        """
        boundaries = self.entry.boundary.left, self.entry.boundary.right
        boundary_values = [
            build_boundary_condition(setting, "").c_values
            for setting in boundaries
            if not isinstance(setting, str)
        ]
        stated = np.concatenate([self.entry.initial_state.levels or [], *boundary_values])
        starts_at_zero = stated.min(initial=1) == 0
        values = [stated]

        if sensors := self.training_sensors:
            c = sensors.c
            if average_plateaus:
                width = min(_PLATEAU_WIDTH * self.noise_std, np.ptp(c) / 3)
                c = np.array([c[c <= c.min() + width].mean(), c[c >= c.max() - width].mean()])
            if starts_at_zero and c.min() > -_PLATEAU_WIDTH * self.noise_std:
                c = c.clip(0)  # f counts from the lower bound, which noise should not move
            values.append(c)

        is_closed = boundaries == ("wall", "wall")
        for series in self._select_other_training_series():
            if series.measures == "mean":
                values.append(series.c.clip(0) if starts_at_zero else series.c)
            if series.measures == "front" and is_closed and not self.sensors:
                maximum = estimate_max_bed_concentration(series, self.domain, stated.max())
                values.append(np.array([0, maximum]))
        return np.concatenate(values)

    def estimate_transport_direction(self) -> int:
        """Return the sign of x towards which c moves in a closed column, or 0 if it is unclear."""
        sensors = self.training_sensors
        if sensors and self.sensors and np.ptp(self.sensors.x):
            moment = (sensors.x - sensors.x.mean()) * (sensors.t - sensors.t.min())
            correlation = np.corrcoef(sensors.c, moment)[0, 1]
            return int(np.sign(correlation)) if abs(correlation) > _MIN_DRIFT_CORRELATION else 0
        half_initial_value = max(self.entry.initial_state.levels or [0]) / 2
        for series in self._select_other_training_series():
            _, side, level = series.front_definition
            if side == "above" and (level or 0) <= half_initial_value:  # the suspension's top
                return int(np.sign(compute_displacement(series)))
        return 0

    def estimate_speed(self, c_span: float) -> float:
        """Return a typical wave speed, given the width of the range of c."""
        length = self.domain[1] - self.domain[0]
        if sensors := self.training_sensors:
            if speed := estimate_wave_speed(sensors.t, sensors.x, sensors.c):
                return speed
            change = abs(sensors.c - sensors.c[0])
            arrival_time = sensors.t[np.argmax(change > change.max() / 2)] - self.start_time
            is_breakthrough_curve = self.sensors and not np.ptp(self.sensors.x)
            if is_breakthrough_curve and arrival_time > 0:
                return float(length / arrival_time)
        speeds = [
            estimate_speed_from_series(series, self.start_time, length, c_span)
            for series in self._select_other_training_series()
            if series.measures in _SPEED_INDICATORS
        ]
        end_time = max(
            self.record.select_training(series).t.max(initial=self.start_time)
            for series in self.record.series
        )
        return max(speeds, default=0) or length / (end_time - self.start_time)

    def _select_other_training_series(self) -> list[MeasurementSeries]:
        parts = map(self.record.select_training, self.record.other_series)
        return [series for series in parts if series.t.size]

    def _infer_domain(self) -> tuple[float, float]:
        """Return the span of the sensors. A single sensor is at the outlet of a domain from 0."""
        positions = [series.x for series in self.record.series if has_position(series.measures)]
        x = np.concatenate([[], *positions])
        has_extent = x.size and (np.ptp(x) or x[0] > 0 or self.sensors)
        require(has_extent, "domain", "[low,high], as no sensors span it")
        low = x.min().item() if np.ptp(x) else 0.0
        return low, x.max().item()

    def _infer_start_time(self) -> float:
        times = np.concatenate([series.t for series in self.record.series])
        first_time = times.min().item()
        duration = np.ptp(times)
        if self.entry.start is not None:
            return self.record.parse_time_key("start", first_time)
        if not self.entry.initial_state.levels or first_time > _MIN_UNIX_TIME:
            return (self.sensors or self.record.series[0]).t[0].item()
        counts_from_zero = first_time >= 0 and (first_time <= 2 * duration or not duration)
        expected = f"the initial state's time; readings begin at {first_time:g}"
        require(counts_from_zero, "start", expected)
        return 0.0

    def _check_sensors(self, sensors: MeasurementSeries) -> None:
        is_fully_stated = self.domain[1] > self.domain[0] and self.entry.initial_state.levels
        if np.ptp(sensors.x) == 0 and not is_fully_stated:
            message = f"there is a single sensor, at x = {sensors.x[0]:g}; expected at least two"
            raise sensors.make_error(self.is_training, message)
        c = sensors.c[self.is_training]
        if np.ptp(c) == 0:
            message = f"the readings are constant, all {c[0]:g}, and say nothing of the flux"
            raise sensors.make_error(self.is_training, message)
