"""Removing readings that are not measurements from a record, and listing their file rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Mask
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.data.preprocessing.missing_values import (
    detect_outages,
    detect_sentinels,
    detect_stuck_values,
)
from fluxid_cli.data.preprocessing.spike_detection import detect_spikes
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.formatting import format_count

# Significant enough for any sentinel, and coarse enough to undo a unit conversion's rounding.
_SENTINEL_DECIMALS = 6


class Screen(NamedTuple):
    """One test for faulty readings."""

    noun: str  # singular; names a reading that it removes
    detect: Callable[[MeasurementSeries], Mask]
    qualifier: str = ""  # follows the noun in messages

    def describe_readings(self, count: int) -> str:
        return f"{format_count(count, self.noun)} {self.qualifier}".rstrip()


OUTAGE_SCREEN = Screen(
    "reading",
    lambda series: detect_outages(series.t, series.x, series.c),
    "in an outage (constant value)",
)
STUCK_SENSOR_SCREEN = Screen(
    "reading", lambda series: detect_stuck_values(series.t, series.x, series.c), "of a stuck sensor"
)
SPIKE_SCREEN = Screen(
    "reading", lambda series: detect_spikes(series.t, series.x, series.c), "far from all neighbours"
)


def build_sentinel_screen(valid_values: Sequence[float] = ()) -> Screen:
    """Return a screen for missing-value codes such as -9999.

    Args:
        valid_values: Nothing between the least and the greatest of these is a sentinel.
    """

    def find_sentinels(series: MeasurementSeries) -> Mask:
        file_values = series.c
        if series.unit_factor != 1:
            file_values = (series.c / series.unit_factor).round(_SENTINEL_DECIMALS)
        is_sentinel = detect_sentinels(series.t, series.x, file_values)
        if valid_values:
            is_sentinel &= (series.c < min(valid_values)) | (series.c > max(valid_values))
        return is_sentinel

    return Screen("missing-value code", find_sentinels)


def apply_screens(
    record: ExperimentRecord, select_screens: Callable[[MeasurementSeries], Sequence[Screen]]
) -> ExperimentRecord:
    """Apply to each series, in order, the screens that `select_screens` returns for it.

    Each series' notes name the rows that were removed, and so does `screened_rows`. Whether a
    training reading is removed never depends on a held-out reading.
    """
    screened_rows = dict(record.screened_rows)
    screened_series = []
    for series in record.series:
        for screen in select_screens(series):
            is_faulty = _detect_faults(screen, series, record.train_until)
            if is_faulty.any():
                rows = {*screened_rows.get(series.measures, ()), *series.rows[is_faulty].tolist()}
                screened_rows[series.measures] = tuple(sorted(rows))
                series = series.drop(is_faulty, screen.describe_readings(is_faulty.sum()))
        screened_series.append(series)
    return replace(record, series=tuple(screened_series), screened_rows=screened_rows)


def screen_colocated_readings(record: ExperimentRecord) -> ExperimentRecord:
    """Remove the flows and speeds that share a file row with a removed reading of c."""
    sensors = record.sensors
    faulty_rows = record.screened_rows.get("value")
    if not (sensors and faulty_rows):
        return record
    screen = Screen(
        "reading", lambda series: np.isin(series.rows, faulty_rows), "colocated with a faulty c"
    )

    def select_screens(series: MeasurementSeries) -> list[Screen]:
        is_colocated = series.path == sensors.path and series.measures not in ("value", "front")
        return [screen] if is_colocated else []

    return apply_screens(record, select_screens)


def _detect_faults(screen: Screen, series: MeasurementSeries, train_until: float) -> Mask:
    is_faulty = screen.detect(series)
    is_training = series.t <= train_until
    if is_training.any() and not is_training.all():
        is_faulty[is_training] = screen.detect(series.take(is_training))
    if is_faulty.all() or (is_training.any() and is_faulty[is_training].all()):
        description = screen.describe_readings(is_faulty.sum())
        raise series.make_error(is_faulty, f"there is nothing to fit but {description}")
    return is_faulty
