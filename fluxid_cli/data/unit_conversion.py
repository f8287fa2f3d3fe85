"""Converting all files of a case to model units: the first stated units of t, x and c.

A series of any other observation type is converted according to that type's dimension.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from fluxid_cli.config.settings import BoundarySeries, InitialState
from fluxid_cli.data.case_file import ExperimentEntry
from fluxid_cli.data.io import units
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.observation_types import get_dimension
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.errors import InputError
from fluxid_cli.model.units import Unit, Units

BaseUnits = dict[str, str]  # of t, x and c; empty where no file states one
BASE_ROLES = "t", "x", "c"


class _Dimension(NamedTuple):
    exponents: dict[str, int]  # of the base units
    formula: str  # for messages


# The values of an observation type with any other dimension are used as they are.
_DIMENSIONS = {
    "t": _Dimension({"t": 1}, "t"),
    "x": _Dimension({"x": 1}, "x"),
    "c": _Dimension({"c": 1}, "c"),
    "1/c": _Dimension({"c": -1}, "1 over c"),
    "flux": _Dimension({"c": 1, "x": 1, "t": -1}, "c times x over t"),
    "velocity": _Dimension({"x": 1, "t": -1}, "x over t"),
    "speed": _Dimension({"x": 1, "t": -1}, "x over t"),
    "amount": _Dimension({"c": 1, "x": 1}, "c times x"),
    "diffusion": _Dimension({"x": 2, "t": -1}, "x squared over t"),
    "source": _Dimension({"c": 1, "t": -1}, "c over t"),
}


def select_base_units(all_series: Sequence[MeasurementSeries]) -> BaseUnits:
    """Return the first unit that any series states for each of t, x and c."""
    base_units = {}
    for role in BASE_ROLES:
        with_role = [series for series in all_series if role in series.headings]
        stated = [unit for series in with_role if (unit := series.headings[role].unit)]
        unitless = [series for series in with_role if not series.headings[role].unit]
        if unitless and len({unit.lower() for unit in stated}) > 1:
            message = f"expected a unit for {role} in its header, as the other files' differ"
            raise InputError(f"{unitless[0].path}: {message}")
        base_units[role] = stated[0] if stated else ""
    return base_units


def find_stated_units(all_series: Sequence[MeasurementSeries], base_units: BaseUnits) -> Units:
    """Return the first unit stated for each derived dimension, such as veh/h for the flux."""
    stated: Units = {}

    def add_unit(dimension: str, name: str) -> None:
        is_new = dimension not in stated and dimension not in BASE_ROLES
        if is_new and (factor := _get_derived_factor(name, dimension, base_units)):
            stated[dimension] = Unit(name=name, factor=1 / factor)

    for series in all_series:
        for role, heading in series.headings.items():
            if role not in BASE_ROLES:
                add_unit(get_dimension(role), heading.unit)

    # Of veh/km, veh/h and km/h, any two give the third.
    count_unit, _, length_unit = base_units["c"].partition("/")
    implications = ("velocity", "flux", count_unit), ("flux", "velocity", length_unit)
    for known, implied, numerator in implications:
        if length_unit and known in stated:
            time_unit = units.expand_abbreviations(stated[known]["name"]).partition("/")[2]
            add_unit(implied, f"{numerator}/{time_unit}")
    return stated


def convert_record(record: ExperimentRecord, base_units: BaseUnits) -> ExperimentRecord:
    """Convert a record's series, and its entry's keys, which are in its first file's units."""
    usable_series = _select_convertible_series(record.series, base_units)
    factors = [_get_factors(series, base_units) for series in usable_series]
    entry_factors = factors[0]
    converted = []
    for series, series_factors in zip(usable_series, factors, strict=True):
        level = _scale_setting(series.front_definition.level, entry_factors["c"])
        series = replace(series, front_definition=series.front_definition._replace(level=level))
        converted.append(_convert_series(series, series_factors, base_units))
    entry = _convert_entry(record.entry, entry_factors)
    return replace(record, entry=entry, series=tuple(converted))


def _convert_entry(entry: ExperimentEntry, factors: dict[str, float]) -> ExperimentEntry:
    t_factor, x_factor, c_factor = (factors[role] for role in BASE_ROLES)
    flux_factor = c_factor * x_factor / t_factor

    def convert_boundary(setting: Any) -> Any:
        if not isinstance(setting, BoundarySeries):
            return _scale_setting(setting, c_factor)
        series = {
            key: _scale_setting(values, flux_factor if key == "flow" else c_factor)
            for key, values in setting.get_series().items()
        }
        return BoundarySeries(times=_scale_setting(setting.times, t_factor), **series)

    return structs.replace(
        entry,
        domain=_scale_setting(entry.domain, x_factor),
        initial_state=InitialState(
            _scale_setting(entry.initial_state.levels, c_factor),
            _scale_setting(entry.initial_state.edges, x_factor),
        ),
        boundary=structs.replace(
            entry.boundary,
            left=convert_boundary(entry.boundary.left),
            right=convert_boundary(entry.boundary.right),
        ),
        start=_scale_setting(entry.start, t_factor),
        train_until=_scale_setting(entry.train_until, t_factor),
        sigma=_scale_setting(entry.sigma, c_factor),
    )


def _scale_setting(value: Any, factor: float) -> Any:
    """Scale a number or a tuple of numbers. None and text pass through."""
    if value is None or isinstance(value, str):
        return value
    scaled = units.scale_values(np.array(value, float, ndmin=1), factor).tolist()
    return tuple(scaled) if isinstance(value, tuple) else scaled[0]


def _get_derived_dimension(role: str) -> _Dimension | None:
    return None if role in BASE_ROLES else _DIMENSIONS.get(get_dimension(role))


def _get_derived_factor(unit: str, dimension: str, base_units: BaseUnits) -> float | None:
    """Return the factor from `unit` to the model unit of `dimension`, or None if there is none."""
    if not unit or dimension not in _DIMENSIONS:
        return None
    exponents = _DIMENSIONS[dimension].exponents
    try:
        return units.get_product_conversion_factor(
            unit, [(base_units[role], exponent) for role, exponent in exponents.items()]
        )
    except units.IncompatibleUnitsError:
        return None


def _select_convertible_series(
    all_series: Sequence[MeasurementSeries], base_units: BaseUnits
) -> list[MeasurementSeries]:
    """Drop auto-detected columns whose unit does not convert, and reject stated ones."""
    selected: list[MeasurementSeries] = []
    for series in all_series:
        if series.is_auto_detected and series.role == "speed" and selected[-1].measures == "flow":
            continue  # c and the flow already determine it
        dimension = _get_derived_dimension(series.role)
        if dimension is None or _is_usable(series, dimension, base_units):
            selected.append(series)
            continue
        heading = series.headings[series.role]
        unit_list = ", ".join(base_units[role] for role in dimension.exponents)
        cause = f"its unit does not convert to that of {dimension.formula}, [{unit_list}]"
        if not series.is_auto_detected:
            raise InputError(f"{series.path}: cannot use '{heading}': {cause}")
        note = f"'{heading}' is not used: {cause}"
        selected[-1] = replace(selected[-1], notes=[*selected[-1].notes, note])
    return selected


def _is_usable(series: MeasurementSeries, dimension: _Dimension, base_units: BaseUnits) -> bool:
    unit = series.headings[series.role].unit
    has_model_unit = all(base_units[role] for role in dimension.exponents)
    if _get_derived_factor(unit, get_dimension(series.role), base_units):
        return True
    if series.is_auto_detected:
        return not unit and not has_model_unit
    return not (unit and has_model_unit)  # with either unknown, the user's choice is accepted


def _get_factors(series: MeasurementSeries, base_units: BaseUnits) -> dict[str, float]:
    """Return the factor to the model unit for t, x, c and each other role of its headings."""
    factors = dict.fromkeys(BASE_ROLES, 1.0)
    for role, (_, unit) in series.headings.items():
        if role not in BASE_ROLES:
            factors[role] = _get_derived_factor(unit, get_dimension(role), base_units) or 1.0
            continue
        try:
            factors[role] = units.get_conversion_factor(unit, base_units[role], role == "c")
        except units.IncompatibleUnitsError:
            raise InputError(
                f"{series.path}: {role} is in {unit}, which does not convert to another file's "
                f"{base_units[role]}"
            ) from None
    return factors


def _convert_series(
    series: MeasurementSeries, factors: dict[str, float], base_units: BaseUnits
) -> MeasurementSeries:
    notes = [
        f"{role} is converted from {heading.unit} to {base_units[role]}"
        for role, heading in series.headings.items()
        if role in BASE_ROLES and factors[role] != 1
    ]
    value_heading = series.headings[series.role]
    if (dimension := _get_derived_dimension(series.role)) and not _get_derived_factor(
        value_heading.unit, get_dimension(series.role), base_units
    ):
        notes.append(f"'{value_heading}' is taken to be in the unit of {dimension.formula}")
    value_factor = factors[series.role]
    return replace(
        series,
        t=units.scale_values(series.t, factors["t"]),
        x=units.scale_values(series.x, factors["x"]),
        c=units.scale_values(series.c, value_factor),
        sigma=units.scale_values(series.sigma, value_factor),
        unit_factor=value_factor,
        headings={
            role: heading._replace(unit=base_units.get(role, heading.unit))
            for role, heading in series.headings.items()
        },
        notes=[*series.notes, *notes],
    )
