"""What `fluxid predict` is asked: the scenario to solve, and the observations to predict."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fluxid_cli.application import get_result_application
from fluxid_cli.arrays import Floats
from fluxid_cli.config.builders import (
    build_boundary_condition,
    build_initial_condition,
    convert_boundary_flow,
    validate_scenario,
)
from fluxid_cli.config.settings import (
    MAX_READINGS,
    TIME_COUNT_TOLERANCE,
    BoundarySeries,
    PredictSettings,
)
from fluxid_cli.errors import require
from fluxid_cli.formatting import format_quantity
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.model.units import get_unit
from fluxid_cli.pde.boundary_conditions import BoundaryCondition
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import WALL_FLUX_TOLERANCE
from fluxid_cli.results.stored_fit import StoredFit

# Enough for a smooth plot.
_DEFAULT_TIME_COUNT = 100
_DEFAULT_SENSOR_COUNT = 21
_MIN_SPEED = 1e-100  # replaces a zero divisor when the pump is stopped
_SIDES = "left", "right"


def build_forecast_scenario(settings: PredictSettings, source: StoredFit) -> Scenario:
    """Return the source's scenario with the stated changes. Unchanged parts keep their identity."""
    start_time = _parse_start_time(settings, source)
    _check_prescribed_flows(settings, source)
    has_new_boundary = any(
        getattr(settings.boundary, side) not in (None, "auto", "measured") for side in _SIDES
    )
    is_new_experiment = settings.initial_state.levels or has_new_boundary
    scenario = source.reusable_scenario if is_new_experiment else source.scenario
    if settings.initial_state.levels:
        scenario = replace(scenario, initial=build_initial_condition(settings.initial_state))
    left, right = (_select_boundary(settings, source, scenario, side) for side in _SIDES)
    scenario = replace(scenario, domain=settings.domain or scenario.domain, left=left, right=right)
    application = get_result_application(source.result)
    scenario = application.update_forecast_scenario(scenario, settings, source.result.metrics.units)
    if scenario.has_wall and not source.scenario.has_wall:
        flux = source.result.flux
        is_closed = abs(flux[:, [0, -1]]).max() <= WALL_FLUX_TOLERANCE * abs(flux).max()
        expected = "no wall: the source's flux is not zero at both ends of c_range"
        require(is_closed, "boundary", expected)
    return replace(validate_scenario(scenario), start_time=start_time)


def build_requested_observations(
    settings: PredictSettings, source: StoredFit, scenario: Scenario
) -> ObservationTable:
    """Return c at the stated sensors, or else every series that was fitted, with its noise."""
    horizon = _select_horizon(settings, source, scenario)
    stated_sensors, (low, high) = settings.observations.sensors, scenario.domain
    sensors = np.array(stated_sensors) if stated_sensors else source.sensor_positions
    if not stated_sensors and (settings.domain or not sensors.size):
        sensors = np.linspace(low, high, _DEFAULT_SENSOR_COUNT)
    is_inside = low <= sensors.min() and sensors.max() <= high
    require(is_inside, "observations.sensors", f"positions in [{low:g}, {high:g}]", stated_sensors)

    duration = horizon - scenario.start_time
    interval = settings.observations.interval or duration / _DEFAULT_TIME_COUNT
    time_count = duration / interval + TIME_COUNT_TOLERANCE
    expected = f"at least one time, and at most {MAX_READINGS:,} readings in all"
    require(
        1 <= time_count <= MAX_READINGS / sensors.size, "observations.interval", expected, interval
    )
    times = scenario.start_time + interval * np.arange(1, int(time_count) + 1)

    noise_std = source.noise_std if source.sensor_positions.size else 0
    values = ObservationTable.from_arrays(
        PointValue(), times[:, None], sensors, np.nan, noise_std, held_out=True
    )
    if stated_sensors or "truth" in source.result:
        return values
    return ObservationTable.concatenate(values, *_build_other_series(source, scenario, times))


def list_stated_values(settings: PredictSettings, scenario: Scenario) -> Floats:
    """Return the values of c that the user stated in the initial or the boundary conditions."""
    boundary_values = [
        getattr(scenario, side).c_values
        for side in _SIDES
        if isinstance(getattr(settings.boundary, side), float | BoundarySeries)
    ]
    return np.concatenate([settings.initial_state.levels or (), *boundary_values])


def _parse_start_time(settings: PredictSettings, source: StoredFit) -> float:
    first, last = source.scenario.start_time, source.times[-1].item()
    start = {None: first, "last": last}.get(settings.start, settings.start)  # type: ignore[arg-type]
    if isinstance(start, str):
        from fluxid_cli.data.quantity_keys import parse_quantity_key  # loads pandas

        start = parse_quantity_key(
            "start", start, get_unit(source.result.metrics.units, "t")["name"]
        )
    assert start is not None
    if not settings.initial_state.levels and start != first:
        require(first <= start <= last, "start", f"last, or a time in [{first:g}, {last:g}]", start)
        require(not settings.domain, "domain", "that of the source, to start from its state")
    return float(start)


def _check_prescribed_flows(settings: PredictSettings, source: StoredFit) -> None:
    """Where the flux has a capacity, a larger flow would only build up at the boundary."""
    metrics, band = source.result.metrics, source.result["band"]
    if not (metrics.field or {}).get("slows"):
        return
    capacity = max(abs(band["q05"]).max(), abs(band["q95"]).max())
    for side in _SIDES:
        if isinstance(setting := getattr(settings.boundary, side), BoundarySeries):
            largest_flow = max(map(abs, setting.get_series().get("flow", ())), default=0)
            limit = format_quantity(capacity, get_unit(metrics.units, "flux")["name"], 4)
            require(largest_flow <= capacity, "boundary", f"no flow above the largest, {limit}")


def _select_boundary(
    settings: PredictSettings, source: StoredFit, scenario: Scenario, side: str
) -> BoundaryCondition:
    setting, fitted = getattr(settings.boundary, side), getattr(source.scenario, side)
    if setting in (None, "auto"):
        return getattr(scenario, side)
    if setting == "measured" and fitted.series.breakpoints.size:
        return fitted
    flux_factor = get_unit(source.result.metrics.units, "flux")["factor"]
    return build_boundary_condition(convert_boundary_flow(setting, flux_factor), side)


def _select_horizon(settings: PredictSettings, source: StoredFit, scenario: Scenario) -> float:
    """Default to the end of the record; from there, to one crossing of the domain later."""
    horizon, start, last = settings.observations.horizon, scenario.start_time, source.times[-1]
    if horizon is None:
        crossing_time = scenario.length / (source.speed * scenario.rate.values[-1] or _MIN_SPEED)
        record_duration = last - source.scenario.start_time
        horizon = last if last > start else start + min(crossing_time, record_duration)
    require(horizon > start, "observations.horizon", f"a time after {start:g}", horizon)
    return horizon


def _build_other_series(
    source: StoredFit, scenario: Scenario, times: Floats
) -> Iterator[ObservationTable]:
    """Yield the fitted series other than c. A front's level scales with a uniform initial c."""
    data, (low, high) = source.observations, scenario.domain
    old_c, new_c = source.scenario.initial.values, scenario.initial.values
    for operator, rows in data.group_by_operator():
        coordinates = np.unique(data.coordinate[rows])
        if operator.has_position:
            coordinates = coordinates[(coordinates >= low) & (coordinates <= high)]
        elif scenario.is_closed and old_c.size == new_c.size == 1 and old_c[0]:
            coordinates = coordinates * new_c[0] / old_c[0]
        if operator != PointValue() and coordinates.size:
            noise_std = np.median(data.sigma[rows])
            yield ObservationTable.from_arrays(
                operator, times[:, None], coordinates, np.nan, noise_std, held_out=True
            )
