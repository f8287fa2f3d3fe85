"""Parsing a config tree into typed settings, and validating them. Each error names its key."""

import math
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar, cast

import msgspec

from fluxid_cli.config.settings import (
    MAX_READINGS,
    BoundarySeries,
    InferenceSettings,
    InitialState,
    MethodSettings,
    PaperPrior,
    RunSettings,
    Section,
)
from fluxid_cli.errors import InputError, require
from fluxid_cli.registry import APPLICATIONS, OBSERVATION_OPERATORS, SAMPLERS, TERMS

S = TypeVar("S", bound=Section)

# Rewrites of msgspec's error messages, applied in order: a pattern and its replacement.
_MESSAGE_REPLACEMENTS = {
    r"`float` [<>]= -?1e\+?100": "a finite number",
    r"`float` >= 1e-100": "a number above 0",
    r"\bfloat\b": "a number",
    r"\bint\b": "an integer",
    r"\bstr\b": "text",
    r"\bbool\b": "true or false",
    r"\barray\b": "a list",
    r"\bobject\b": "a mapping",
    r" \| ": " or ",
    r", got .*|`": "",
}
# The valid values of enumerations, by a substring of the key. msgspec's message omits them.
_VALID_CHOICES = {
    "plots": "true, false, pdf or svg",
    "boundary.": "open, wall, measured, a value, {feed:1}, {flow:1} or {times:[...],values:[...]}",
    "water": "injected or displaced",
    "field.sign": "-1, 0 or 1",
    "diffusion": "auto, none, constant or free",
    "source_term": "auto or none",
    "prior.monotone": "increasing, decreasing or false",
    "prior.kernel": "gaussian, matern52 or matern32",
    "noise.applies_to": "data_vector or readings",
    "truth_solver": "same or exact",
    "table.decimal": "'.' or ','",
    "table.dates": "day_first, month_first or year_first",
    "table.clock": "hh:mm or mm:ss",
    "table.repeats": "keep",
    "design.fixed": "a list of sensors, levels or edges",
}
_INTERVAL_FIELDS = "domain", "c_range", "sensor_range", "edge_range", "focus"
_MAX_QUOTED_LENGTH = 80  # characters of an invalid value in a message


def parse_settings(tree: Any, settings_type: type[S]) -> S:
    """Convert nested dicts and lists to `settings_type`. Raises InputError if they are invalid."""
    if issubclass(settings_type, InferenceSettings):
        method = tree.get("method")
        name = method.get("name") if isinstance(method, dict) else None
        require(name in list(SAMPLERS), "method.name", f"one of {', '.join(SAMPLERS)}", name)
        settings_type = _specialize_method(settings_type, SAMPLERS[str(name)])
    try:
        settings = msgspec.convert(tree, settings_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(_rewrite_error_message(str(error), tree)) from None
    return validate_settings(settings)


def validate_settings(settings: S) -> S:
    """Check the rules that the types cannot express, such as those between keys."""
    _validate_section(settings, "")
    return settings


@cache
def _specialize_method(base: type[S], method_type: type[MethodSettings]) -> type[S]:
    """Return the subclass of `base` whose `method` has the keys of one sampler."""
    fields = [("method", method_type)]
    subclass = msgspec.defstruct(base.__name__, fields, bases=(base,), frozen=True, kw_only=True)
    return cast(type[S], subclass)


def _rewrite_error_message(message: str, tree: Any) -> str:
    """Turn msgspec's message about `tree` into the form `key: expected ..., got ...`."""
    problem, _, path = message.partition(" - at `$")
    key = path.strip(".`")
    if match := re.search(r"(unknown|missing required) field `(.*)`", problem):
        cause = "no such key" if match[1] == "unknown" else "missing"
        return f"{key}.{match[2]}: {cause}".lstrip(".")

    value = tree
    for part in re.findall(r"\w+", key):
        value = value[int(part) if isinstance(value, list | tuple) else part]
    for pattern, replacement in _MESSAGE_REPLACEMENTS.items():
        problem = re.sub(pattern, replacement, problem)
    if problem.startswith("Invalid"):
        choices = (text for substring, text in _VALID_CHOICES.items() if substring in key)
        problem = "expected " + next(choices, "the name that its config group sets")
    if isinstance(value, float) and math.isnan(value):
        problem = "expected a finite number"
    quoted_value = repr(value)[:_MAX_QUOTED_LENGTH]
    return f"{key or 'top level'}: {problem[0].lower()}{problem[1:]}, got {quoted_value}"


def _validate_section(section: Section, prefix: str) -> None:
    """Validate `section` and its subsections. `prefix` is its key with a final dot, or empty."""
    for name in section.__struct_fields__:
        value = getattr(section, name)
        key = prefix + name
        if isinstance(value, Section):
            _validate_section(value, key + ".")
        elif value and isinstance(value, tuple) and isinstance(value[0], Section):
            for index, item in enumerate(value):
                _validate_section(item, f"{key}[{index}].")
        elif name == "measures" and value is not None:
            expected = f"one of {', '.join(OBSERVATION_OPERATORS)}"
            require(value in OBSERVATION_OPERATORS, key, expected, repr(value))
        elif value and name in _INTERVAL_FIELDS:
            require(value[0] < value[1], key, "[low,high] with low < high", value)
    if isinstance(section, InitialState):
        _validate_initial_state(section, prefix)
    if isinstance(section, BoundarySeries):
        _validate_boundary_series(section, prefix)
    if isinstance(section, InferenceSettings):
        _validate_inference_settings(section)
    if isinstance(section, RunSettings):
        _validate_run_settings(section)


def _is_increasing(values: Sequence[float]) -> bool:
    return all(previous < current for previous, current in pairwise(values))


def _validate_initial_state(state: InitialState, prefix: str) -> None:
    if state.levels is None and not state.edges:
        return
    levels = state.levels or ()
    edges = state.edges or ()
    require(levels, prefix + "levels", "at least one level")
    edge_count = len(levels) - 1
    require(len(edges) == edge_count, prefix + "edges", f"{edge_count} edges", edges)
    require(_is_increasing(edges), prefix + "edges", "increasing positions", edges)


def _validate_boundary_series(boundary: BoundarySeries, prefix: str) -> None:
    series = boundary.get_series()
    times = boundary.times
    require(len(series) == 1, prefix.rstrip("."), "one of values, feed and flow")
    for name, values in series.items():
        require(times and len(values) == len(times), prefix + name, "one per time")
    require(_is_increasing(times), prefix + "times", "increasing times", times)


def _validate_inference_settings(settings: InferenceSettings) -> None:
    prior = settings.prior
    require(not (prior.concave and prior.convex), "prior.convex", "false with prior.concave")
    if isinstance(prior, PaperPrior):
        require(prior.gamma[0] <= prior.gamma[1], "prior.gamma", "[low,high]", prior.gamma)
    settings.method.build_sampler(settings.ensemble)  # validates the sampler's keys
    has_known_terms = all(term in TERMS for term in settings.field.terms or ())
    require(has_known_terms, "field.terms", f"some of {', '.join(TERMS)}")
    if settings.diffusion in ("constant", "free") and settings.field.terms is not None:
        expected = f"a list with diffusion, for diffusion={settings.diffusion}"
        require("diffusion" in settings.field.terms, "field.terms", expected)
    APPLICATIONS[settings.field.application_name]().validate_settings(settings)


def _validate_run_settings(settings: RunSettings) -> None:
    _validate_observations(settings)
    require(settings.initial_state.levels, "initial_state", "levels and edges to simulate from")
    require(settings.prior.speed, "prior.speed", "a typical wave speed")
    sigma = settings.noise.sigma
    relative_sigma = sigma / (settings.c_range[1] - settings.c_range[0])
    require(1e-6 <= relative_sigma <= 100, "noise.sigma", "1e-6 to 100 times the range of c", sigma)


def _validate_observations(settings: RunSettings) -> None:
    observations = settings.observations
    left, right = settings.domain

    sensors = observations.sensors
    is_inside = left <= min(sensors) and max(sensors) <= right
    require(is_inside, "observations.sensors", f"positions in [{left:g}, {right:g}]", sensors)
    width = observations.width
    require(width <= right - left, "observations.width", "at most the domain", width)
    has_weight = observations.sensor_weight or observations.mixing_zone_weight
    require(has_weight, "observations.sensor_weight", "above 0 when the mixing zone is unused")

    key = "observations.interval"
    interval = observations.interval
    max_interval = min(settings.train_until, observations.horizon)
    require(interval <= max_interval, key, f"at most {max_interval:g}", interval)
    series_count = len(sensors) + 2  # with the two edges of the mixing zone
    reading_count = observations.horizon / interval * series_count
    require(reading_count <= MAX_READINGS, key, f"at most {MAX_READINGS:,} readings")
