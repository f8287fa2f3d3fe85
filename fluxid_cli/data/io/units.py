"""Recognition and conversion of units as they are written in data files.

Pint computes every conversion factor. It is loaded only when two units differ, because its
registry takes 350 ms of CPU time to load; units are recognised from the alias tables below.
"""

import re
from collections import Counter
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fluxid_cli.arrays import Floats

if TYPE_CHECKING:
    import pint


def _build_alias_table(**aliases: str) -> dict[str, str]:
    """Map each Pint name, and each of its space-separated lower-case aliases, to that name."""
    return {alias: name for name, words in aliases.items() for alias in (name, *words.split())}


_TIME_UNITS = _build_alias_table(
    millisecond="ms msec milliseconds",
    second="s sec secs seconds",
    minute="min mins minutes",
    hour="h hr hrs hours",
    day="d days",
    week="weeks",
    year="yr years",
)
_LENGTH_UNITS = _build_alias_table(
    micrometer="µm μm um",
    millimeter="mm",
    centimeter="cm",
    decimeter="dm",
    meter="m meters metre metres",
    kilometer="km",
    inch="in inches",
    foot="ft feet",
    mile="mi miles",
)
_AMOUNT_UNITS = _build_alias_table(
    percent="% pct vol% %vol",
    dimensionless="- – fraction frac v/v",
    liter="l litre",
    milliliter="ml cc",
    microgram="µg μg ug",
    milligram="mg",
    gram="g",
    kilogram="kg",
    mole="mol",
    millimole="mmol",
    ppm="",
    ppb="",
    vehicle="veh vehs vehicles",
    pedestrian="ped peds pedestrians",
    lane="ln",
)
_CORE_FLOOD_UNITS = _build_alias_table(
    millidarcy="md millidarcies",
    darcy="darcies",
    centipoise="cp",
    bar="bars bara barg",
    millibar="mbar",
    pascal="pa",
    kilopascal="kpa",
    psi="psia psid psig",
    atm="",
)
UNIT_ALIASES = _TIME_UNITS | _LENGTH_UNITS | _AMOUNT_UNITS | _CORE_FLOOD_UNITS

# Pint's own barrel is the US liquid barrel (119.24 L), not the oil barrel (158.99 L). In oilfield
# notation, M is a thousand and MM a million.
_BARREL_UNITS = _build_alias_table(
    oil_barrel="bbl bbls barrel barrels",
    kilooil_barrel="kbbl mbbl",
    megaoil_barrel="mmbbl",
)
_CASE_SENSITIVE_UNITS = {"Mg": "megagram", "D": "darcy", "MPa": "megapascal"}
_MOLAR_UNITS = {"M": "molar", "mM": "millimolar", "µM": "micromolar", "uM": "micromolar"}
_ABBREVIATIONS = {"mph": "mi/h", "kph": "km/h", "kmh": "km/h", "vph": "veh/h"}
# Further words that may occur in a unit.
_OTHER_UNIT_WORDS = {
    *_ABBREVIATIONS,
    *("per", "bbl", "pv", "mpa", "mv", "ntu", "ts", "rn", "ds", "µs", "μs", "us"),
}

_WORD = re.compile(r"[^\W\d_²³¹]+|%")
_TEMPERATURE = re.compile(r"(?:[°º]|deg\w*)? ?[ck]|[°º] ?f|deg ?f|celsius|kelvin", re.IGNORECASE)
_SENSOR_NAME = re.compile(r"[A-Zshdgl]\d+|m[014-9]")
# In a conductivity, S is siemens: in mS/cm or dS m-1, and in us/cm whatever the letter case.
_SIEMENS = re.compile(
    r"\b[µμumd]?S(?= ?/ ?[cm]?m\b|[ ·.*][cm]?m(?:\^?-1|⁻¹))|(?i:\b[µμum]s(?= ?/ ?cm\b))"
)
_SIEMENS_PREFIXES = {"": "", "d": "deci", "m": "milli", "µ": "micro", "μ": "micro", "u": "micro"}
# Any exponent but one digit on a unit. Pint would never finish evaluating 9^9^9.
_UNSAFE_EXPONENT = re.compile(r"\^(?!-?\d(?![\d^]))|\d\^")
_INVALID_EXPRESSION = "?"  # which Pint rejects
_MAX_UNIT_LENGTH = 40  # characters; heuristic
_FACTOR_DIGITS = 15  # significant digits, which drop the rounding errors of Pint's arithmetic
_VALUE_DIGITS = 13  # significant digits of a converted value: 0.07 km is then exactly 70 m

TIME_OR_LENGTH_PATTERN = "|".join(sorted(_TIME_UNITS | _LENGTH_UNITS, key=len, reverse=True))


class IncompatibleUnitsError(ValueError):
    """Two units differ in dimension, or one of them is unknown."""


def get_unit_axis(unit: str) -> str | None:
    """Return "t" for a unit of time, "x" for a unit of length, and otherwise None."""
    if unit.lower() in _TIME_UNITS:
        return "t"
    if unit.lower() in _LENGTH_UNITS:
        return "x"
    return None


def expand_abbreviations(unit: str) -> str:
    """Rewrite a unit such as `mph` or `veh per h` with a slash."""
    return _ABBREVIATIONS.get(unit.lower(), unit).replace(" per ", "/")


def is_temperature(unit: str) -> bool:
    return bool(_TEMPERATURE.fullmatch(unit))


def is_speed(unit: str) -> bool:
    numerator, _, denominator = expand_abbreviations(unit).partition("/")
    return get_unit_axis(numerator) == "x" and get_unit_axis(denominator) == "t"


def is_count_rate(unit: str) -> bool:
    """Return whether `unit` is vehicles or pedestrians per time, such as veh/h or veh/5 min."""
    numerator, _, denominators = expand_abbreviations(unit).lower().partition("/")
    time_unit = denominators.partition("/")[0].lstrip("0123456789 ")
    is_count = UNIT_ALIASES.get(numerator) in ("vehicle", "pedestrian")
    return is_count and get_unit_axis(time_unit) == "t"


def is_percent(unit: str) -> bool:
    return UNIT_ALIASES.get(unit.lower()) == "percent"


def is_minutes(unit: str) -> bool:
    return UNIT_ALIASES.get(unit.lower()) == "minute"


def looks_like_unit(text: str) -> bool:
    """Return whether `text` consists of unit words. `S2` names a sensor, and is not s²."""
    if text.lower() in UNIT_ALIASES or text.startswith("°"):
        return True
    words = _WORD.findall(text.lower())
    if not words or text[0].isdigit() or _SENSOR_NAME.fullmatch(text):
        return False
    return all(word in UNIT_ALIASES or word in _OTHER_UNIT_WORDS for word in words)


@cache
def get_conversion_factor(unit: str, target_unit: str, is_concentration: bool = False) -> float:
    """Return the factor that converts a value in `unit` to `target_unit`, or 1 if either is empty.

    If `is_concentration`, `M` and `mM` are molar concentrations rather than lengths.

    Raises:
        IncompatibleUnitsError: If there is no such factor.
    """
    if not unit or not target_unit or unit == target_unit:
        return 1.0
    expression = _build_pint_expression(unit, is_concentration)
    target_expression = _build_pint_expression(target_unit, is_concentration)
    if expression == target_expression:
        return 1.0
    return _compute_ratio(expression, target_expression)


def is_convertible(unit: str, target_unit: str) -> bool:
    """Return whether `unit` is non-empty and converts to `target_unit`."""
    try:
        return bool(unit and get_conversion_factor(unit, target_unit))
    except IncompatibleUnitsError:
        return False


def get_product_conversion_factor(unit: str, powers: list[tuple[str, int]]) -> float:
    """Return the factor from `unit` to a product of (unit, exponent) pairs, ignoring empty units.

    Raises:
        IncompatibleUnitsError: If there is no such factor.
    """
    powers = [(base, exponent) for base, exponent in powers if base]
    if _cancels_by_name([(unit, 1), *((base, -exponent) for base, exponent in powers)]):
        return 1.0
    product = " * ".join(
        f"({_build_pint_expression(base, is_concentration=True)}) ** {exponent}"
        for base, exponent in powers
    )
    return _compute_ratio(_build_pint_expression(unit, is_concentration=False), product or "1")


def scale_values(values: Floats, factor: float) -> Floats:
    """Multiply by `factor` and round, so that one position given in two units stays one value."""
    if factor == 1:
        return values
    distinct, index = np.unique(values, return_inverse=True)
    scaled = [float(f"{value * factor:.{_VALUE_DIGITS}g}") for value in distinct.tolist()]
    return np.array(scaled)[index]


def _cancels_by_name(powers: list[tuple[str, int]]) -> bool:
    """Return whether all names in a product of units cancel, in which case Pint is not needed."""
    exponents = Counter[str]()
    for unit, exponent in powers:
        numerator, *denominators = expand_abbreviations(unit).split("/")
        exponents[_get_pint_name(numerator)] += exponent
        for denominator in denominators:
            exponents[_get_pint_name(denominator)] -= exponent
    del exponents["dimensionless"]
    return not any(exponents.values())


def _build_pint_expression(unit: str, is_concentration: bool) -> str:
    """Translate a unit such as `Veh/5 min`, `g cm-3` or `m3/m3` into Pint's syntax.

    Everything after a slash is a denominator.
    """
    if is_concentration and unit in _MOLAR_UNITS:
        return _MOLAR_UNITS[unit]
    if len(unit) > _MAX_UNIT_LENGTH:
        return _INVALID_EXPRESSION
    if unit.lower() in UNIT_ALIASES:
        return _get_pint_name(unit)
    text = expand_abbreviations(unit).replace("−", "-").replace("**", "^")
    if _UNSAFE_EXPONENT.search(text):
        return _INVALID_EXPRESSION
    text = re.sub(r"(?<=Pa)[.·]?(?=s$)", " ", text)  # mPas -> mPa s
    text = _SIEMENS.sub(lambda match: _SIEMENS_PREFIXES[match[0][:-1].lower()] + "siemens", text)
    text = re.sub(r"(?<=[^\W\d_])(-?\d)\b", r"^\1", text)  # cm-3 -> cm^-3
    text = _WORD.sub(lambda match: _get_pint_name(match[0]), text)
    return "/".join(f"({part})" for part in text.split("/"))


def _get_pint_name(word: str) -> str:
    if word in _CASE_SENSITIVE_UNITS:
        return _CASE_SENSITIVE_UNITS[word]
    return UNIT_ALIASES.get(word.lower()) or _BARREL_UNITS.get(word.lower(), word)


def _compute_ratio(expression: str, target_expression: str) -> float:
    try:
        quotient = load_registry()(f"({expression}) / ({target_expression})")
        ratio = quotient.to("dimensionless").magnitude
    except Exception:  # Pint's parser raises errors of many types
        ratio = np.nan
    if not 0 < ratio < np.inf:
        raise IncompatibleUnitsError(f"cannot convert {expression} to {target_expression}")
    return float(f"{ratio:.{_FACTOR_DIGITS}g}")


@cache
def load_registry() -> "pint.UnitRegistry":
    """Return Pint's registry, extended by ppb and the counting units of traffic."""
    import pint

    registry: pint.UnitRegistry = pint.UnitRegistry()
    for name in ("vehicle", "pedestrian", "lane"):
        registry.define(f"{name} = [{name}]")
    registry.define("ppb = 1e-9")
    return registry
