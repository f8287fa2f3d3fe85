"""Errors of an experiment's inputs: its measured initial and boundary conditions, and sensors."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.scenario import InputOffsets, Scenario

# The initial condition, and the series at the two boundaries.
InputName = Literal["initial", "left", "right"]
INPUT_NAMES: tuple[InputName, ...] = ("initial", "left", "right")
_MIN_DIVISOR = 1e-300  # prevents 0 / 0


class Jump(NamedTuple):
    """A change between two readings that may be much sharper than the interpolated curve."""

    start_index: int  # of the curve's value at the first reading
    values: Floats  # the curve's values from the first reading to the second


class InputUncertainty(NamedTuple):
    """The error model of a measured initial condition or boundary series, in the unit of c."""

    modes: Floats  # Karhunen-Loève modes of the error, (modes, values), largest first
    noise_std: float  # of the readings from which the curve was estimated
    jumps: tuple[Jump, ...] = ()


class SensorCalibration(NamedTuple):
    """Sensor errors: a sensor at x reads c(x + shift) + offset + gain (c - c_min).

    Attributes:
        positions: Increasing, (positions,). A reading has the errors of the nearest one.
        offset: In the unit of c, (members, positions).
        gain: Relative, (members, positions).
        shift: In the unit of x, (members, positions).
    """

    positions: Floats
    offset: Floats
    gain: Floats
    shift: Floats

    @property
    def member_arrays(self) -> list[Floats]:
        return [self.offset, self.gain, self.shift]

    def take(self, rows: Integers) -> "SensorCalibration":
        return SensorCalibration(self.positions, *(array[rows] for array in self.member_arrays))

    def find_nearest(self, x: Floats) -> Integers:
        """Return the index of the nearest of `positions`, for each x."""
        midpoints = (self.positions[1:] + self.positions[:-1]) / 2
        return midpoints.searchsorted(x)

    def compute_error(self, x: Floats, c_above_min: Floats) -> Floats:
        """Return offset + gain (c - c_min) of the readings at x, shape (members, readings)."""
        nearest = self.find_nearest(x)
        return self.offset.take(nearest, axis=1) + self.gain.take(nearest, axis=1) * c_above_min


@dataclass(frozen=True)
class InputPerturbation:
    """The differences between one experiment's true and measured inputs, for an ensemble.

    Attributes:
        offsets: For each measured input, what is added to its leading values, (members, values).
            Any later values lie in the held-out times.
        sensors: None if the sensors are taken as exact.
    """

    offsets: dict[InputName, Floats] = field(default_factory=dict)
    sensors: SensorCalibration | None = None

    @property
    def member_arrays(self) -> list[Floats]:
        """All arrays that have members in their rows."""
        sensor_arrays = self.sensors.member_arrays if self.sensors else []
        return [*self.offsets.values(), *sensor_arrays]

    def take(self, rows: Integers) -> "InputPerturbation":
        offsets = {name: values[rows] for name, values in self.offsets.items()}
        return InputPerturbation(offsets, self.sensors.take(rows) if self.sensors else None)

    def select_inputs(self, names: Collection[InputName]) -> "InputPerturbation":
        """Return the offsets of the inputs in `names` alone, without sensor errors."""
        return InputPerturbation(
            {name: values for name, values in self.offsets.items() if name in names}
        )

    def compute_total_offsets(self, scenario: Scenario) -> dict[InputName, Floats]:
        """Return what to add to all values of each measured input, (members, values).

        The same sensors measured these inputs, so their calibration errors are subtracted.
        """
        totals: dict[InputName, Floats] = {}
        for name, offsets in self.offsets.items():
            values, breakpoints = get_input_function(scenario, name)
            total = np.zeros((len(offsets), values.size))
            total[:, : offsets.shape[1]] = offsets
            if self.sensors:
                c_above_min = values - scenario.c_range[0]
                if name == "initial":
                    total -= _compute_profile_error(self.sensors, breakpoints, c_above_min)
                else:
                    boundary_x = scenario.domain[0] if name == "left" else scenario.domain[1]
                    total -= self.sensors.compute_error(np.array([boundary_x]), c_above_min)
            totals[name] = total
        return totals

    def build_solver_offsets(self, scenario: Scenario, probes: Probes) -> InputOffsets:
        """Return the changes to a solver's initial condition, boundaries and probe positions."""
        totals = self.compute_total_offsets(scenario)
        shifts = None
        if self.sensors:
            shifts = self.sensors.shift.take(self.sensors.find_nearest(probes.coordinate), axis=1)
        return InputOffsets(totals.get("initial"), totals.get("left"), totals.get("right"), shifts)

    def apply_sensor_errors(self, probed: Floats, scenario: Scenario, probes: Probes) -> Floats:
        """Return `probed` (members, probes) with offset and gain applied to point values of c."""
        if self.sensors is None:
            return probed
        readings = self.sensors.compute_error(probes.coordinate, probed - scenario.c_range[0])
        readings[:, probes.type != ProbeType.VALUE.value] = 0
        readings += probed
        return readings

    def apply_to_scenario(
        self, scenario: Scenario, deadbands: Mapping[InputName, float] = {}
    ) -> Scenario:
        """Return `scenario` with the first member's inputs, clipped to the range of c.

        Args:
            scenario: The scenario as it was measured.
            deadbands: For each input, the amplitude in the unit of c up to which oscillations are
                filtered out. The default is 0.
        """
        for name, offsets in self.compute_total_offsets(scenario).items():
            values, breakpoints = get_input_function(scenario, name)
            values = _apply_deadband(values + offsets[0], deadbands.get(name, 0))
            function = PiecewiseConstant(values.clip(*scenario.c_range), breakpoints)
            scenario = _replace_input_function(scenario, name, function)
        return scenario


def get_input_function(scenario: Scenario, name: InputName) -> PiecewiseConstant:
    """Return the initial condition as a function of x, or a boundary series as one of t."""
    return scenario.initial if name == "initial" else getattr(scenario, name).series


def _replace_input_function(
    scenario: Scenario, name: InputName, function: PiecewiseConstant
) -> Scenario:
    if name == "initial":
        return replace(scenario, initial=function)
    return replace(scenario, **{name: getattr(scenario, name)._replace(series=function)})


def _apply_deadband(values: Floats, half_width: float) -> Floats:
    """Return the mean of a forward and a backward dead-band filter, whose lags cancel."""

    def update_output(output: float, value: float) -> float:
        return min(max(output, value - half_width), value + half_width)

    forward = np.array(list(accumulate(values, update_output)))
    backward = np.array(list(accumulate(values[::-1], update_output)))[::-1]
    return (forward + backward) / 2


def _compute_profile_error(
    sensors: SensorCalibration, breakpoints: Floats, c_above_min: Floats
) -> Floats:
    """Return the error (members, values) of a measured initial profile.

    It is offset + shift c_x + gain (c - c_min), with the errors linear between the sensors.
    """
    x = np.interp(np.arange(c_above_min.size) - 0.5, np.arange(breakpoints.size), breakpoints)
    weights = np.array(
        [np.interp(x, sensors.positions, basis) for basis in np.eye(sensors.positions.size)]
    )
    gradient = np.zeros(x.size)
    if breakpoints.size > 1:
        gradient = np.gradient(c_above_min) / np.maximum(np.gradient(x), _MIN_DIVISOR)
    # c_x is taken at the sensors, because a jump between two of them affects neither reading.
    gradient_at_sensors = np.interp(sensors.positions, x, gradient)
    additive_error = sensors.offset + sensors.shift * gradient_at_sensors
    return additive_error @ weights + sensors.gain @ weights * c_above_min
