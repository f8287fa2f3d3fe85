"""Parsing of one column's header: its name, unit and role, and any position or time in it."""

import re
from functools import lru_cache
from typing import NamedTuple

from fluxid_cli.data.io.tables.cell_parsing import EXPONENT, NUMBER, is_clock_text
from fluxid_cli.data.io.units import (
    TIME_OR_LENGTH_PATTERN,
    get_unit_axis,
    is_speed,
    is_temperature,
    looks_like_unit,
)

# Characters of a header that are parsed. Heuristic.
_MAX_HEADER_LENGTH = 80
# Headers per cache. Each header of a wide matrix is parsed many times. Heuristic.
_CACHE_SIZE = 2**15

# Words that indicate a role anywhere in a name. The order of the roles is their precedence.
_ROLE_KEYWORDS = {
    "flag": "flag code status quality qc",
    "sigma": "sigma std stdev stddev sd noise error err uncertainty σ",
    "t": "time times timestamp datetime date clock elapsed duration epoch",
    "x": "position pos location distance depth height elevation postmile milepost chainage",
    "c": "concentration conc saturation density fraction occupancy value reading moisture",
    "run": "run experiment test trial",
    "sensor": "sensor probe channel station detector",
}
# Symbols and ambiguous words, which indicate a role only as the first word of a name.
_ROLE_SYMBOLS = {
    "sigma": "cv rsd",
    "t": "t seconds minutes hours days",
    "x": "x y z h xloc",
    "c": "c u s sw so sg sat phi rho φ ρ theta θ vwc swc",
    "run": "exp",
}

_CLOCK_FORMAT = r"(?:h+:)?m+(?:in)?:s+(?:ec)?(?:\.\w+)?|h+:m+(?:in)?"  # hh:mm:ss, min:sec, h:mm
_UNIT_DELIMITER = re.compile(r"(?<=[^\W_])(?:,? in |, ?|[_/ ]|(?=%))")
_TRAILING_REMARK = re.compile(r" ?\([^()]*: [^()]*\)$")  # such as `(S/N: 71)`
_EMBEDDED_NUMBER = rf"[-+−]?(?:\d+(?:[.,]\d+)*|[.,]\d+){EXPONENT}"
# In order of preference. Each captures a number, and a unit that may be absent.
_COORDINATE_PATTERNS = (
    re.compile(rf"\A({NUMBER}) ?({TIME_OR_LENGTH_PATTERN})?\Z", re.IGNORECASE),
    re.compile(
        rf"({_EMBEDDED_NUMBER})[ _]?({TIME_OR_LENGTH_PATTERN})(?![^\W_]|[/^])", re.IGNORECASE
    ),
    re.compile(f"({_EMBEDDED_NUMBER})()"),
)
# Searched in "prefix|number". A hyphen or point may only join words (`c-10cm`), and preceding
# digits may belong to the same number (`0_5m`, `0p5m`).
_AMBIGUOUS_NUMBER_START = re.compile(r"[^\W_]\|[-.,]|(?:\b|_)\d+[_ ]\||\dp\|")


class Heading(NamedTuple):
    """A quantity's name and unit. The unit is "" if not given, and "-" if dimensionless."""

    name: str
    unit: str

    def __str__(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit not in ("", "-") else self.name


class Label(NamedTuple):
    """A header that contains a number, such as `0.1`, `x=-2`, `VWC_10cm`, `10:30` or `Sat3`.

    Attributes:
        stem: The header without the number, which sensors of one type have in common.
        text: The number, with its unit.
        axis: "t" or "x" for a time or a position, "either" for a bare number, or None if the
            number may only be an identifier.
        unit: Unit of the column's values.
    """

    stem: str
    text: str
    axis: str | None
    unit: str


@lru_cache(_CACHE_SIZE)
def parse_heading(header: str) -> Heading:
    """Split a header into a name and a unit.

    Accepted forms include `z [m]`, `Flow (veh/5 min)`, `t / s`, `Time, s`, `t_s` and
    `density_veh_per_ft`.
    """
    header = _clean_header(header)
    if match := re.fullmatch(r"(.*?) ?[(\[](.*)[)\]]|(.*?) / (.*)", header):
        name, unit = (part for part in match.groups() if part is not None)
        unit = unit.removeprefix("in ").strip()
        is_dimensionless = unit == "–" or header.endswith("[1]")
        return Heading(name, "-" if is_dimensionless else unit)
    if match := re.fullmatch(rf"(.*?)[ _,]*\b({_CLOCK_FORMAT})", header, re.IGNORECASE):
        return Heading(match[1] or "t", match[2])
    for delimiter in _UNIT_DELIMITER.finditer(header):
        name = header[: delimiter.start()]
        unit = header[delimiter.end() :].replace("_per_", "/").replace("_", " ")
        is_coordinate = delimiter[0] == " " and name[-1].isdigit()  # as in `10 cm`
        is_compound_unit = delimiter[0] == "/" and looks_like_unit(name)  # as in `g/L`
        if looks_like_unit(unit) and unit != "in" and not (is_coordinate or is_compound_unit):
            return Heading(name, unit)
    if len(header) > 1 and looks_like_unit(header) and header.lower() != "fraction":
        return Heading("", header)
    return Heading(header, "")


def get_named_roles(header: str) -> list[str]:
    """Return the roles that a header's name indicates, in order of precedence."""
    return list(_match_roles(header))


def detect_role(header: str) -> str | None:
    """Return the role that a header's name indicates, or else the axis of its unit."""
    return next(iter(_match_roles(header)), None) or get_unit_axis(parse_heading(header).unit)


def is_unambiguous_name(header: str) -> bool:
    """Return whether the name is a single keyword, as `time` is and `T` or `travel time` is not."""
    is_one_word = parse_heading(header).name.isalpha()
    is_keyword = next(iter(_match_roles(header).values()), False)
    return is_one_word and is_keyword


@lru_cache(_CACHE_SIZE)
def parse_label(header: str) -> Label | None:
    """Extract the number or clock time in a header, or return None if it has none."""
    header = _clean_header(header).replace("–", "-")
    match = re.fullmatch(rf"([A-Za-z]{{3,}}) ({_EMBEDDED_NUMBER})", header)
    if match and get_unit_axis(match[1]) == "t":
        header = f"{match[2]} {match[1]}"  # `Day 3` means `3 Day`
    name, value_unit = parse_heading(header)
    if re.match(r"[-+−.]?\d", value_unit) or "=" in value_unit:  # as in `c (10 cm)`
        name, value_unit = header, ""

    before_equals, _, after_equals = name.rpartition("=")
    if is_clock_text(after_equals.strip()):
        return Label(before_equals.strip().lower(), after_equals.strip(), "t", value_unit)
    match = _find_coordinate(name)
    if not match:
        return None

    number = match[1]
    coordinate_unit = match[2] or ""
    prefix = name[: match.start()]
    prefix_heading = parse_heading(prefix.rstrip(" =:_"))
    stem = re.sub(r"[\W\d_]+", " ", prefix + name[match.end() :]).strip().lower()

    last_word = re.split(r"[\W_]+", prefix_heading.name)[-1]
    is_location = prefix.rstrip().endswith("@") or last_word == "at"
    prefix_role = "x" if is_location else detect_role(last_word)
    # `x=1`, `x 1` and `x0.5` are coordinates, whereas `x1` may be an identifier.
    is_delimited = "=" in name or re.search(r"[\W_]$", prefix) or re.search(r"[.,]", number)
    axis = None if stem else "either"
    if prefix_role in ("t", "x") and is_delimited:
        axis = prefix_role

    if axis and not coordinate_unit:
        if get_unit_axis(value_unit):  # as in `0.5 [m]`
            coordinate_unit, value_unit = value_unit, ""
        else:  # as in `x [m] = 0.5`
            coordinate_unit = prefix_heading.unit
    axis = get_unit_axis(coordinate_unit) or axis
    if _AMBIGUOUS_NUMBER_START.search(f"{prefix}|{number}"):
        axis = None
    return Label(stem, f"{number} {coordinate_unit}".strip(), axis, value_unit)


def _clean_header(header: str) -> str:
    return _TRAILING_REMARK.sub("", " ".join(header.split()))[:_MAX_HEADER_LENGTH]


@lru_cache(_CACHE_SIZE)
def _match_roles(header: str) -> dict[str, bool]:
    """Map each role that the name indicates to whether a keyword, not just a symbol, matched."""
    name, unit = parse_heading(header)
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name)  # splits camel case
    words = re.findall(r"[^\W\d_]+", spaced_name.lower())
    excluded_roles = _get_excluded_roles(unit)
    roles = {}
    for role, keywords in _ROLE_KEYWORDS.items():
        has_keyword = not set(words).isdisjoint(keywords.split())
        has_symbol = bool(words) and words[0] in _ROLE_SYMBOLS.get(role, "").split()
        if (has_keyword or has_symbol) and role not in excluded_roles:
            roles[role] = has_keyword
    return roles


def _get_excluded_roles(unit: str) -> tuple[str, ...]:
    """Return the roles that a column in `unit` cannot have."""
    if is_speed(unit):
        return ("t", "x", "c")
    if is_temperature(unit):
        return ("t", "x")
    return {"t": ("x", "c"), "x": ("t",)}.get(get_unit_axis(unit) or "", ())


def _find_coordinate(name: str) -> re.Match[str] | None:
    """Return the last match of the first coordinate pattern that occurs in `name`."""
    for pattern in _COORDINATE_PATTERNS:
        if matches := list(pattern.finditer(name)):
            return matches[-1]
    return None
