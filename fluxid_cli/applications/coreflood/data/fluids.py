"""Recognising which fluid a column header refers to."""

import re

_WATER_PATTERN = re.compile(r"water|brine|aqueous|\b[sf]?w\b")
_OTHER_FLUID_PATTERN = re.compile(r"oil|gas|decane|\bco2\b|\b[sf][og]\b")


def is_water_header(header: str) -> bool | None:
    """Return whether the first fluid that `header` names is water, or None if it names none."""
    text = header.lower().replace("_", " ")
    water = _WATER_PATTERN.search(text)
    other_fluid = _OTHER_FLUID_PATTERN.search(text)
    if water and other_fluid:
        return water.start() < other_fluid.start()
    if water or other_fluid:
        return bool(water)
    return None


def is_displaced_fluid_header(header: str, water: str) -> bool:
    """Return whether `header` names the displaced fluid; `water` is `injected` or `displaced`."""
    return is_water_header(header) == (water == "displaced")
