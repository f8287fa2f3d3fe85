"""Recognition of numbers, dates, clock times and missing values in a single cell."""

import re
from collections.abc import Iterable

from fluxid_cli.data.io.units import looks_like_unit

# Characters. A longer cell is treated as free text. Heuristic.
_MAX_VALUE_LENGTH = 100

_MISSING_MARKERS = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "#n/a", "n.a.", "<na>", "nan", "nat"}
    | {"null", "none", "missing"}
)
_GROUP_SEPARATORS = "'’ \u00a0\u202f"  # apostrophes and spaces between groups of thousands

# Pattern fragments, from which other modules compose their expressions.
EXPONENT = r"(?:[eEdD][-+−]?\d+)?"
NUMBER = rf"[-+−]?(?:\d[\d.,]*(?:[{_GROUP_SEPARATORS}]\d{{3}}(?!\d)[\d.,]*)*|[.,]\d+){EXPONENT}"
CLOCK = r"\d+:\d\d?(?::\d\d?)?(?:[.,]\d+)?(?: ?[AaPp]\.?[Mm]\.?)?"  # 10:30, 1:02:03.5 PM
DATE = (
    r"(?:\d{4}[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d\d?"  # 2024-03-13, 2024-Mar-13
    r"|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"  # 13.03.2024, 3/13/24
    r"|\d\d?\.?[- /]?[A-Za-z]{3,9}\.?[- /]?(?:\d{4}|\d\d)"  # 13-Mar-2024
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4})"  # March 13, 2024
)
COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"  # YYYYMMDD
COMPACT_CLOCK = r"(?:[01]\d|2[0-4])(?:[0-5]\d){0,2}"  # hh, hhmm or hhmmss
# An abbreviation such as CST is ambiguous, so it is not captured and the time counts as local.
_TIME_ZONE = r" ?(?:(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)|[A-Z]{2,3}T)"

TIMESTAMP = re.compile(
    rf"(?P<date>{DATE}|{COMPACT_DATE})"
    rf"(?:[T ,_-]*?(?P<clock>(?<=\D){CLOCK}|{COMPACT_CLOCK})(?:{_TIME_ZONE})?)?(?:\.0)?"
)
DURATION = re.compile(rf"(?:(?P<days>\d+) days?,? )?(?P<clock>{CLOCK})")

_NUMBER = re.compile(NUMBER)
_DATE = re.compile(DATE)
_QUANTITY = re.compile(rf"(?P<number>{NUMBER})\s*(?P<unit>(?:[^\W\d_]|[%°‰]).*)?")
# For each mark, a number in which it can only be the decimal mark: 0,125 or 1.234,5, not 1,234.
_DEFINITE_DECIMAL = {
    mark: re.compile(
        rf"^[-+−]?(?:(?![1-9]\d{{0,2}}\{mark}\d{{3}}(?![\deE]))\d*"
        rf"|\d+[{_GROUP_SEPARATORS}{other_mark}][\d{_GROUP_SEPARATORS}{other_mark}]*)"
        rf"\{mark}\d+(?![\d.,:/])",
        re.MULTILINE,
    )
    for mark, other_mark in (".,", ",.")
}
# For each mark, an integer in which it groups thousands: 1,234,567.
_GROUPED_INTEGER = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+") for mark in ".,"}
# Replaces the Unicode minus and Fortran's exponent letter, and deletes group separators.
_TO_FLOAT_SYNTAX = str.maketrans("−dD", "-ee", _GROUP_SEPARATORS)


def is_clock_text(cell: str) -> bool:
    """Return whether `cell` is a date, a clock time or a duration, and not a plain number."""
    if _NUMBER.fullmatch(cell):
        return bool(_DATE.fullmatch(cell))
    return bool(DURATION.fullmatch(cell) or TIMESTAMP.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number with an optional unit, a date, a time or a duration."""
    if not cell or len(cell) > _MAX_VALUE_LENGTH:
        return False
    match = _QUANTITY.fullmatch(cell)
    if match and (not match["unit"] or looks_like_unit(match["unit"])):
        return True
    return is_clock_text(cell)


def is_missing(cell: str) -> bool:
    """Return whether `cell` is blank or a standard missing-value marker, such as `NaN`."""
    return cell.lower() in _MISSING_MARKERS


def parse_quantity(cell: str, decimal: str) -> tuple[float, str] | None:
    """Parse a number and the unit that follows it, such as `1.234,5 mg/L`.

    Args:
        cell: The text to parse.
        decimal: The decimal mark, "." or ",". The other of the two may group thousands.

    Returns:
        The number and its unit, which may be empty; or None if `cell` is not a quantity.
    """
    if len(cell) > _MAX_VALUE_LENGTH or not (match := _QUANTITY.fullmatch(cell)):
        return None
    integer_part, mark, fraction = match["number"].translate(_TO_FLOAT_SYNTAX).partition(decimal)
    group_mark = "," if decimal == "." else "."
    if group_mark in integer_part:
        if not _GROUPED_INTEGER[group_mark].fullmatch(integer_part):
            return None
        integer_part = integer_part.replace(group_mark, "")
    try:
        number = float(f"{integer_part}.{fraction}" if mark else integer_part)
    except ValueError:
        return None
    return number, match["unit"] or ""


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that most cells require, or None if all are ambiguous, as 1,200 is."""
    text = "\n".join(cells)
    votes = {mark: len(_DEFINITE_DECIMAL[mark].findall(text)) for mark in ".," if mark in text}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def may_group_thousands(cell: str, mark: str) -> bool:
    """Return whether the number in `cell` is a valid integer with `mark` between thousands."""
    match = _QUANTITY.fullmatch(cell[:_MAX_VALUE_LENGTH])
    return bool(match and _GROUPED_INTEGER[mark].fullmatch(match["number"].replace("−", "-")))
