"""What was pumped into the core during one flood, from its entry or else from its history."""

from dataclasses import replace

import numpy as np

from fluxid_cli.applications.coreflood.data import schedules
from fluxid_cli.applications.coreflood.data.case_file import FloodEntry
from fluxid_cli.applications.coreflood.data.checks import check_cumulative_volume
from fluxid_cli.applications.coreflood.data.fluids import is_displaced_fluid_header
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.io.units import get_conversion_factor
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.errors import InputError, require
from fluxid_cli.model.units import Units
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import UNIT_RATE, Scenario

_MAX_NEGATIVE_RATE = 0.01  # of the largest rate; heuristic: a flow meter's zero offset
_MAX_LISTED_STEPS = 10  # in the parse log


def get_start_time(record: ExperimentRecord) -> float:
    return record.parse_time_key("start", 0.0)


def build_rate(record: ExperimentRecord, units: Units) -> PiecewiseConstant:
    """Return the rate of both fluids together over the pores' cross-section, in x per t."""
    entry = record.entry
    assert isinstance(entry, FloodEntry)
    if entry.rate is not None:
        rate = schedules.parse_schedule(
            "rate", entry.rate, units["rate"]["name"], units["t"]["name"], "10 cm3/h"
        )
    elif volumes := record.get_series("injected"):
        rate = _differentiate_volume(volumes[0], get_start_time(record))
    elif rates := record.get_series("rate"):
        rate = _fit_logged_steps(rates[0], record)
        if (rate.values < -_MAX_NEGATIVE_RATE * rate.values.max()).any():
            raise rates[0].make_error(rates[0].c < 0, "expected no rate below 0")
    else:
        expected = "a column of injected volumes or of rates, or a key such as rate: 10 cm3/h"
        raise InputError(f"{entry.name}: expected {expected}")
    return PiecewiseConstant(rate.values.clip(0) / units["rate"]["factor"], rate.breakpoints)


def build_fraction(record: ExperimentRecord, units: Units, water: str) -> PiecewiseConstant:
    """Return the injected fluid's fraction of the rate; `water` says which fluid is water."""
    entry = record.entry
    assert isinstance(entry, FloodEntry)
    if entry.fraction is not None:
        return schedules.parse_schedule("fraction", entry.fraction, "", units["t"]["name"])
    if not (fractions := record.get_series("fraction")):
        return UNIT_RATE
    series = fractions[0]
    if (is_invalid := (series.c < 0) | (series.c > 1)).any():
        raise series.make_error(is_invalid, "expected a fraction from 0 to 1, or [%] in its header")
    if is_displaced_fluid_header(series.headings["fraction"].name, water):
        series = replace(series, c=1 - series.c)
    return _fit_logged_steps(series, record)


def describe_schedule(scenario: Scenario, units: Units) -> list[str]:
    """Return a line of the parse log for each step of the pump."""
    time_unit = units["t"]["name"]
    rate_time_unit = "min" if get_conversion_factor(time_unit, "min") < 1 else time_unit
    rate_unit = f"{units['volume']['name']}/{rate_time_unit}"
    rate_factor = units["volume"]["factor"] * get_conversion_factor(rate_time_unit, time_unit)
    times = [scenario.start_time, *scenario.rate.breakpoints]
    lines = []
    for t, rate, flux in zip(times, scenario.rate.values, scenario.left.series.values, strict=True):
        fraction = f", {flux / rate:.1%} of it the injected fluid" if flux < rate else ""
        lines.append(
            f"  from t = {t:.6g} {time_unit}: {rate * rate_factor:.4g} {rate_unit}{fraction}"
        )
    if len(lines) > _MAX_LISTED_STEPS:
        lines[_MAX_LISTED_STEPS:] = [f"  and {len(lines) - _MAX_LISTED_STEPS} more steps"]
    return lines


def _differentiate_volume(injected: MeasurementSeries, start_time: float) -> PiecewiseConstant:
    check_cumulative_volume(injected)
    is_after_start = injected.t > start_time
    require(is_after_start.any(), "columns.injected", "a volume after the start")
    initial_volume = injected.c[injected.t == start_time].sum()
    return schedules.fit_rate_to_volumes(
        np.append(start_time, injected.t[is_after_start]),
        np.append(0, injected.c[is_after_start] - initial_volume),
    )


def _fit_logged_steps(series: MeasurementSeries, record: ExperimentRecord) -> PiecewiseConstant:
    produced = None
    for production in map(record.select_training, record.get_series("produced")):
        if production.t.size:
            produced = np.interp(series.t, production.t, production.c)
    return schedules.fit_steps_to_log(series.t, series.c, produced)
