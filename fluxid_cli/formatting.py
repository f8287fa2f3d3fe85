"""Formats numbers, quantities and intervals for messages."""

import math
from collections.abc import Sequence
from itertools import groupby

_MAX_ROW_RANGES = 8  # listed in one message; heuristic, so that they fit on a line
_MAX_DIGITS = 15  # significant decimal digits that a float64 always holds
_MIN_RELATIVE_WIDTH = 1e-9  # of an interval; heuristic: a narrower one is rounding error
# The magnitudes of an estimate that are printed in fixed-point notation; heuristic.
_MIN_FIXED_POINT = 1e-4
_MAX_FIXED_POINT = 1e7


def format_row_ranges(rows: Sequence[int]) -> str:
    """Format increasing row numbers, as in `rows 3, 7-9`."""
    ranges = []
    # Within a run of consecutive rows, the row number minus its index is constant.
    for _, pairs in groupby(enumerate(rows), lambda pair: pair[1] - pair[0]):
        run = [row for _, row in pairs]
        ranges.append(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}")
    if len(ranges) > _MAX_ROW_RANGES:
        ranges[_MAX_ROW_RANGES - 1 : -1] = ["..."]
    noun = "rows" if len(rows) > 1 else "row"
    return f"{noun} {', '.join(ranges)}"


def format_distinct_numbers(*numbers: float, digits: int = 4) -> list[str]:
    """Format `numbers` precisely enough to show about `digits` digits of their span."""
    magnitude = max(map(abs, numbers))
    span = max(numbers) - min(numbers)
    while digits < _MAX_DIGITS and 0 < span < magnitude / 10:
        digits += 1
        span *= 10
    return [format_number(number, digits) for number in numbers]


def format_number(number: float, digits: int = 3) -> str:
    """Round `number` to `digits` significant digits, writing 1300 rather than 1.3e+03."""
    rounded = float(f"{number:.{digits}g}")
    return f"{rounded:.{max(digits, 6)}g}"


def format_quantity(number: float, unit: str, digits: int = 3) -> str:
    """Format `number` to `digits` significant digits, followed by `unit` unless that is empty."""
    return _append_unit(format_number(number, digits), unit)


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in `1 job` or `1,200 jobs`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_interval_numbers(mean: float, low: float, high: float) -> list[str]:
    """Format `mean`, `low` and `high`, rounded to the second digit of the interval's width."""
    numbers = (mean, low, high)
    magnitude = max(map(abs, numbers))
    width = max(mean, high) - min(mean, low)
    if not _MIN_RELATIVE_WIDTH * magnitude < width < math.inf:
        return [format_number(number, 4) for number in numbers]
    decimals = 1 - math.floor(math.log10(width))
    rounded = [round(number, decimals) + 0.0 for number in numbers]  # + 0.0 turns -0.0 into 0.0
    if _MIN_FIXED_POINT <= magnitude < _MAX_FIXED_POINT:
        return [f"{number:.{max(decimals, 0)}f}" for number in rounded]
    return [f"{number:.12g}" for number in rounded]


def format_estimate(mean: float, low: float, high: float, unit: str = "") -> str:
    """Format a mean and its 90% credible interval, as in `51 veh/km (90% band 43 to 58 veh/km)`."""
    mean_text, low_text, high_text = format_interval_numbers(mean, low, high)
    interval = _append_unit(f"{low_text} to {high_text}", unit)
    return f"{_append_unit(mean_text, unit)} (90% band {interval})"


def format_intervals(intervals: Sequence[tuple[float, float]], unit: str = "") -> str:
    """Format `(low, high)` pairs, as in `[0, 1.3], [171, 173] veh/km`, or return `none`."""
    if not intervals:
        return "none"
    bounds = format_distinct_numbers(*(bound for pair in intervals for bound in pair), digits=3)
    pairs = zip(bounds[::2], bounds[1::2], strict=True)
    return _append_unit(", ".join(f"[{low}, {high}]" for low, high in pairs), unit)


def _append_unit(text: str, unit: str) -> str:
    return f"{text} {unit}".strip()
