"""The lines that tell the user how the files were interpreted, to check before the fit."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.data.case_file import ExperimentEntry
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.formatting import format_count, format_distinct_numbers, format_quantity
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.units import Units
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType


def describe_files(record: ExperimentRecord, units: Units) -> list[str]:
    """Return for each series its columns, its extent and the notes on it."""
    lines = []
    for series in record.series:
        name = f"{series.path.name}, {series.run}" if series.run else series.path.name
        times = np.unique(series.t)
        lines.append(f"{name}: {series.layout_description}")
        lines.append(
            f"  {format_count(series.t.size, 'reading')}{_describe_subject(series, units)} at "
            f"{_describe_times(times, units['t']['name'])}"
        )
        lines += [f"  {note}" for note in series.notes]
    return lines


def describe_scenario(experiment: Experiment, entry: ExperimentEntry, units: Units) -> list[str]:
    """Return the domain, and where the boundary and initial conditions come from."""
    scenario = experiment.scenario
    low, high = format_distinct_numbers(*scenario.domain, digits=6)
    left = _describe_boundary(scenario.left, entry.boundary.left)
    right = _describe_boundary(scenario.right, entry.boundary.right)
    start_time = f"{scenario.start_time:.15g} {units['t']['name']}".rstrip()
    initial = "as stated" if entry.initial_state.levels else "the earliest profile"
    return [
        f"  domain [{low}, {high}] {units['x']['name']}".rstrip(),
        f"  left boundary {left}, right boundary {right}",
        f"  initial state at t = {start_time}: {initial}",
    ]


def describe_observation_count(experiment: Experiment) -> str:
    held_out_count = int(experiment.observations.held_out.sum())
    training_count = len(experiment.observations) - held_out_count
    return f"  {training_count:,} readings to fit, {held_out_count:,} held out"


def describe_c_range(c_range: tuple[float, float], units: Units) -> str:
    low, high = format_distinct_numbers(*c_range)
    return f"c from {low} to {high} {units['c']['name']}".rstrip()


def describe_prior_speed(speed: float, units: Units, is_stated: bool) -> str:
    """Return the line on `speed`, which is in model units, as the key `prior.speed` is."""
    unit = units["speed"]
    key = "prior.speed"
    if unit["factor"] != 1:
        key += f", in {units['x']['name']}/{units['t']['name']}"
        key += "" if is_stated else ","
    origin = f"from {key}" if is_stated else f"set {key} to change it"
    value = format_quantity(speed * unit["factor"], unit["name"], digits=2)
    return f"prior wave speed: {value} ({origin})"


def _describe_subject(series: MeasurementSeries, units: Units) -> str:
    if "x" not in series.headings:
        return " of the mean" if series.measures == "mean" else ""
    positions = np.unique(series.x)
    extent = _format_extent(positions, units["x"]["name"])
    location = f"at x = {extent}" if positions.size == 1 else f"from x = {extent}"
    if series.measures != "front":
        return f" of {format_count(positions.size, 'sensor')} {location},"
    edge, side, level = series.front_definition
    assert level is not None
    relation = ">" if side == "above" else "<"
    threshold = format_quantity(level, units["c"]["name"], digits=4)
    return f" of a front (the {edge} edge of c {relation} {threshold}) {location},"


def _describe_times(sorted_times: Floats, unit: str) -> str:
    extent = _format_extent(sorted_times, unit)
    if sorted_times.size == 1:
        return f"t = {extent}"
    return f"{format_count(sorted_times.size, 'time')} from {extent}"


def _format_extent(sorted_values: Floats, unit: str) -> str:
    first, last = format_distinct_numbers(sorted_values[0], sorted_values[-1], digits=6)
    extent = first if sorted_values.size == 1 else f"{first} to {last}"
    return f"{extent} {unit}".rstrip()


def _describe_boundary(condition: BoundaryCondition, setting: object) -> str:
    if condition.type == BoundaryType.DIRICHLET:
        return "measured" if isinstance(setting, str) else "as stated"
    label = condition.type.label
    return f"{label}, as stated" if condition.series.values.size else label
