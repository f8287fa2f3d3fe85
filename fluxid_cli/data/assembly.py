"""Dividing an experiment's readings into initial and boundary conditions, and observations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.config.builders import (
    build_boundary_condition,
    build_initial_condition,
    validate_scenario,
)
from fluxid_cli.data.experiment_setup import ExperimentSetup
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.observation_types import build_operator, has_position
from fluxid_cli.data.preprocessing.curve_smoothing import estimate_input_curve
from fluxid_cli.data.preprocessing.gap_imputation import impute_gaps
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.errors import InputError, require
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import FlowRate, FrontPosition, PointValue
from fluxid_cli.model.perturbations import INPUT_NAMES, InputUncertainty
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario

MIN_OBSERVATION_COUNT = 4  # fewer cannot separate a slope, a curvature and the noise
# Noise does not put more than this fraction of the readings outside c_range by more than this
# multiple of its width. Both are heuristic.
_MAX_OUT_OF_RANGE_FRACTION = 0.05
_MAX_RANGE_EXCESS = 0.5
# Domain lengths from the centre. Heuristic: noise may put a front past a boundary, at 0.5.
_MAX_FRONT_DISTANCE = 0.75
# Of the median sampling interval: just under 1, to exclude the second scan of the sensors.
_FIRST_SCAN_FRACTION = 0.99

Range = tuple[float, float]


class _InitialCondition(NamedTuple):
    profile: PiecewiseConstant
    uncertainty: InputUncertainty | None = None  # None if it was stated
    forcing_indices: Integers = np.empty(0, int)  # of the sensor readings it was estimated from


class _Boundary(NamedTuple):
    training_condition: BoundaryCondition  # estimated from training readings alone
    full_condition: BoundaryCondition  # continued over the held-out times
    uncertainty: InputUncertainty | None = None
    forcing_indices: Integers = np.empty(0, int)


def assemble_experiment(setup: ExperimentSetup, c_range: Range) -> Experiment:
    """Build an experiment's scenario and observations.

    Readings from which the initial or a boundary condition is estimated become forcing data.
    They drive the model and so cannot test it: only the other readings are observations.
    """
    record = setup.record
    _check_coordinates(setup)
    _check_c_range(setup, c_range)
    initial = _build_initial_condition(setup, c_range)
    left = _build_boundary(setup, "left", c_range)
    right = _build_boundary(setup, "right", c_range)
    parts: list[_InitialCondition | _Boundary] = [initial, left, right]
    inputs = dict(zip(INPUT_NAMES, parts, strict=True))
    uncertainties = {
        name: part.uncertainty for name, part in inputs.items() if part.uncertainty is not None
    }
    scenario = Scenario(
        setup.domain,
        c_range,
        initial.profile,
        left.full_condition,
        right.full_condition,
        setup.start_time,
    )
    training_scenario = replace(
        scenario, left=left.training_condition, right=right.training_condition
    )

    tables = [_build_observations(series, setup, c_range) for series in record.other_series]
    forcing_data = None
    if sensors := setup.sensors:
        is_forcing: Mask = np.zeros(sensors.t.size, bool)
        for part in parts:
            is_forcing[part.forcing_indices] = True
        sensor_table = ObservationTable.from_arrays(
            PointValue(),
            sensors.t,
            sensors.x,
            sensors.c,
            sensors.sigma,
            held_out=~setup.is_training,
            file_row=sensors.rows,
        )
        tables.insert(0, sensor_table.take(~is_forcing))
        if is_forcing.any():
            forcing_data = sensor_table.take(is_forcing)
    observations = ObservationTable.concatenate(*tables)
    observations = replace(observations, held_out=observations.t > record.train_until)

    is_informative = (observations.t > setup.start_time) & ~observations.held_out
    if is_informative.sum() < MIN_OBSERVATION_COUNT:
        raise InputError(
            f"{record.series[0].path}: fewer than {MIN_OBSERVATION_COUNT} readings are left to fit "
            "besides those used for the initial state and the boundaries, or held out; expected "
            "at least three sensors and several times, or a stated initial_state and boundary"
        )
    return Experiment(
        record.entry.name,
        scenario,
        observations,
        validate_scenario(training_scenario),
        uncertainties,
        forcing_data,
    )


def check_start_time(record: ExperimentRecord, start_time: float) -> None:
    """Reject readings from before the initial condition."""
    for series in record.series:
        if (is_early := series.t < start_time).any():
            message = f"t = {series.t[0]:g} is before the start, {start_time:g}"
            raise series.make_error(is_early, message)


def _check_coordinates(setup: ExperimentSetup) -> None:
    check_start_time(setup.record, setup.start_time)
    low, high = setup.domain
    for series in setup.record.series:
        is_outside = (series.x < low) | (series.x > high)
        if has_position(series.measures) and is_outside.any():
            x = series.x[is_outside][series.rows[is_outside].argmin()]
            raise series.make_error(is_outside, f"x = {x:g} is outside the domain, {[low, high]}")


def _check_c_range(setup: ExperimentSetup, c_range: Range) -> None:
    if sensors := setup.training_sensors:
        excess = np.maximum(c_range[0] - sensors.c, sensors.c - c_range[1]) / np.ptp(c_range)
        is_outside = excess > _MAX_RANGE_EXCESS
        if is_outside.sum() > _MAX_OUT_OF_RANGE_FRACTION * sensors.c.size:
            message = f"this and more lie far outside c_range, {list(c_range)}"
            raise sensors.make_error(is_outside, message)


def _build_initial_condition(setup: ExperimentSetup, c_range: Range) -> _InitialCondition:
    """Use the stated state, or else each sensor's first reading if it is in the first scan."""
    if setup.entry.initial_state.levels:
        return _InitialCondition(build_initial_condition(setup.entry.initial_state))
    sensors = setup.training_sensors  # a prefix of all readings, so indices carry over
    assert sensors
    order = np.lexsort((sensors.t, sensors.x))
    is_same_sensor = np.diff(sensors.x[order]) == 0
    intervals = np.diff(sensors.t[order])
    intervals = intervals[is_same_sensor & (intervals > 0)]
    scan_duration = _FIRST_SCAN_FRACTION * np.median(intervals) if intervals.size else 0
    indices = order[np.append(True, ~is_same_sensor)]
    indices = indices[sensors.t[indices] <= setup.start_time + scan_duration]
    expected = "levels and edges, as no profile starts the readings"
    require(indices.size > 1, "initial_state", expected)
    profile, uncertainty = estimate_input_curve(
        sensors.x[indices], sensors.c[indices], setup.noise_std, c_range
    )
    return _InitialCondition(profile, uncertainty, indices)


def _build_boundary(setup: ExperimentSetup, side: str, c_range: Range) -> _Boundary:
    """Use the stated condition, or for `measured` and `auto` the sensor at that boundary."""
    setting = getattr(setup.entry.boundary, side)
    position = setup.domain[0] if side == "left" else setup.domain[1]
    if (sensors := setup.sensors) and setting in ("measured", "auto"):
        training_count = ((sensors.x == position) & setup.is_training).sum()
        is_only_sensor = not np.ptp(sensors.x)  # then `auto` keeps it as the data to fit
        if training_count > 1 and not (setting == "auto" and is_only_sensor):
            return _estimate_boundary(setup, sensors, position, c_range)
        expected = f"a sensor at x = {position:g} to measure it"
        require(setting == "auto", f"boundary.{side}", expected)
    condition = build_boundary_condition(setting, side)
    return _Boundary(condition, condition)


def _estimate_boundary(
    setup: ExperimentSetup, sensors: MeasurementSeries, position: float, c_range: Range
) -> _Boundary:
    def estimate_values(is_used: Mask) -> tuple[PiecewiseConstant, InputUncertainty]:
        t, c, imputation_std = impute_gaps(sensors.take(is_used), position, setup.start_time)
        return estimate_input_curve(t, c, setup.noise_std, c_range, imputation_std)

    is_at_boundary = sensors.x == position
    training_values, uncertainty = estimate_values(setup.is_training)
    all_values = training_values
    if not setup.is_training.all():
        # The neighbours' held-out readings are scored, so they may not fill this sensor's gaps.
        all_values, _ = estimate_values(setup.is_training | is_at_boundary)
    return _Boundary(
        BoundaryCondition(BoundaryType.DIRICHLET, training_values),
        BoundaryCondition(BoundaryType.DIRICHLET, _extend_series(training_values, all_values)),
        uncertainty,
        np.flatnonzero(is_at_boundary),
    )


def _extend_series(head: PiecewiseConstant, tail: PiecewiseConstant) -> PiecewiseConstant:
    """Return `head`, followed by the steps of `tail` after the last breakpoint of `head`."""
    last_breakpoint = head.breakpoints[-1] if head.breakpoints.size else -np.inf
    first = tail.breakpoints.searchsorted(last_breakpoint, "right")
    return PiecewiseConstant(
        np.concatenate([head.values, tail.values[first + 1 :]]),
        np.concatenate([head.breakpoints, tail.breakpoints[first:]]),
    )


def _build_observations(
    series: MeasurementSeries, setup: ExperimentSetup, c_range: Range
) -> ObservationTable:
    if series.measures == "front":
        return _build_front_observations(series, setup.domain, c_range)
    operator = build_operator(series.measures)
    colocated_c = np.full(series.t.size, np.nan)
    if isinstance(operator, FlowRate) and setup.sensors:
        colocated_c = _find_colocated_values(series, setup.sensors).clip(*c_range)
    return ObservationTable.from_arrays(
        operator,
        series.t,
        series.x,
        series.c,
        series.sigma,
        file_row=series.rows,
        colocated_c=colocated_c,
    )


def _find_colocated_values(series: MeasurementSeries, sensors: MeasurementSeries) -> Floats:
    """Return the reading of c at each (t, x) of `series`, or NaN where there is none."""
    # Complex numbers sort by real part and then by imaginary part, as the readings do by t and x.
    sensor_keys = sensors.t + 1j * sensors.x
    series_keys = series.t + 1j * series.x
    indices = sensor_keys.searchsorted(series_keys).clip(max=sensor_keys.size - 1)
    return np.where(sensor_keys[indices] == series_keys, sensors.c[indices], np.nan)


def _build_front_observations(
    front: MeasurementSeries, domain: Range, c_range: Range
) -> ObservationTable:
    edge, side, level = front.front_definition
    assert edge and side and level is not None
    key = f"{front.path.name}: the front's level"
    require(c_range[0] < level < c_range[1], key, f"one inside c_range, {list(c_range)}", level)
    low, high = domain
    is_outside = abs(front.x - (low + high) / 2) > _MAX_FRONT_DISTANCE * (high - low)
    if is_outside.any():
        raise front.make_error(is_outside, f"the front is far outside the domain, {[low, high]}")
    return ObservationTable.from_arrays(
        FrontPosition(edge, side), front.t, level, front.x, front.sigma, file_row=front.rows
    )
