"""Properties of an experiment that can be inferred from the positions of a front."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from msgspec import structs

from fluxid_cli.arrays import Mask
from fluxid_cli.config.builders import build_boundary_condition
from fluxid_cli.data.io.series import FrontDefinition, MeasurementSeries
from fluxid_cli.data.records import ExperimentRecord
from fluxid_cli.errors import InputError

# The constants of this module are heuristic.
_MIN_LINEAR_READINGS = 3  # of a settling curve, to extrapolate to t = 0
_LINEAR_FRACTION = 0.4  # of a settling curve's total fall, over which it is taken as straight
_MAX_OUTLIER_COUNT = 2  # mistyped readings that the estimates tolerate
_OUTLIER_THRESHOLD = 7  # median absolute residuals
_MAX_ROUNDING_ERROR = 3  # standard errors by which a height may move to a round value
_BED_PEAK_TO_MEAN = 1.5  # c at the bottom of a bed over its mean, at most
_MIN_BED_FRACTION = 0.01  # of the column's height

Side = Literal["left", "right"]


def compute_displacement(front: MeasurementSeries) -> float:
    """Return the median position of the last fifth of the readings minus that of the first."""
    count = max(front.x.size // 5, 1)
    return float(np.median(front.x[-count:]) - np.median(front.x[:count]))


def infer_column_domains(records: Sequence[ExperimentRecord]) -> list[ExperimentRecord]:
    """Give batch settling curves without a stated domain the domain [0, initial height].

    All curves from one file share the height.
    """
    completed = []
    for record in records:
        if _is_settling_test(record) and not record.entry.domain:
            first, *others = record.series
            curves = [other.series[0] for other in records if other.series[0].path == first.path]
            entry = structs.replace(record.entry, domain=(0.0, estimate_column_height(curves)))
            note = "the column's height is where the curves start; if you know it, set domain"
            first = replace(first, notes=[*first.notes, note])
            record = replace(record, entry=entry, series=(first, *others))
        completed.append(record)
    return completed


def estimate_column_height(curves: Sequence[MeasurementSeries]) -> float:
    """Return the common height of falling interfaces at t = 0, to four digits.

    Without a reading at t = 0, the model x = height + slope_k t is fitted to the straight part of
    each curve k by least squares, dropping the worst outliers one at a time.
    """
    t = np.concatenate([curve.t for curve in curves])
    x = np.concatenate([curve.x for curve in curves])
    if (t <= 0).any():
        return float(f"{np.median(x[t <= 0]):.4g}")

    is_linear = np.concatenate([_select_linear_part(curve) for curve in curves])
    curve_indicators = np.eye(len(curves)).repeat([curve.t.size for curve in curves], axis=0)
    design_matrix = np.column_stack([np.ones(t.size), curve_indicators * t[:, None]])[is_linear]
    x = x[is_linear]
    for _ in range(_MAX_OUTLIER_COUNT + 1):
        pseudoinverse = np.linalg.pinv(design_matrix)
        height = pseudoinverse[0] @ x
        residuals = x - design_matrix @ pseudoinverse @ x
        errors = abs(residuals)
        is_inlier = (errors < errors.max()) | (errors <= _OUTLIER_THRESHOLD * np.median(errors))
        design_matrix = design_matrix[is_inlier]
        x = x[is_inlier]
    degrees_of_freedom = max(residuals.size - len(pseudoinverse), 1)
    residual_std = np.sqrt(residuals @ residuals / degrees_of_freedom)
    standard_error = np.linalg.norm(pseudoinverse[0]) * residual_std

    # Columns are usually filled to a round height, such as 0.35 or 1.
    step = 10 ** np.floor(np.log10(abs(height) or 1)) / 2
    round_height = step * round(height / step)
    if abs(round_height - height) < _MAX_ROUNDING_ERROR * standard_error:
        height = round_height
    return float(f"{height:.4g}")


def estimate_max_bed_concentration(
    front: MeasurementSeries, domain: tuple[float, float], initial_value: float
) -> float:
    """Return an upper bound on c in the bed that forms beyond a front in a closed column.

    By mass balance, the bed's mean is `initial_value` times the column's height over the bed's.
    """
    column_height = np.ptp(domain)
    bed_heights = front.x - domain[0] if compute_displacement(front) < 0 else domain[1] - front.x
    outlier_count = min(bed_heights.size // 6, _MAX_OUTLIER_COUNT)
    bed_height = max(np.sort(bed_heights)[outlier_count], _MIN_BED_FRACTION * column_height)
    return _BED_PEAK_TO_MEAN * initial_value * column_height / bed_height


def complete_front_definitions(record: ExperimentRecord) -> ExperimentRecord:
    """Give each front the edge, side and level that the case does not state.

    By default it is the front between the initial state and the state that enters behind it, at
    the mean of the two.
    """
    series = (
        replace(series, front_definition=_infer_front_definition(series, record))
        if series.measures == "front"
        else series
        for series in record.series
    )
    return replace(record, series=tuple(series))


def _infer_front_definition(front: MeasurementSeries, record: ExperimentRecord) -> FrontDefinition:
    stated = front.front_definition
    if stated.edge and stated.side:
        return stated
    levels = record.entry.initial_state.levels
    if not levels:
        raise InputError(
            f"{front.path}: it holds a front's positions; expected initial_state.levels=[...], "
            "or in a case its edge and a level that c is above or below"
        )
    training_part = front.take(front.t <= max(record.train_until, front.t[0]))
    moves_right = compute_displacement(training_part) > 0
    upstream: Side = "left" if moves_right else "right"
    downstream: Side = "right" if moves_right else "left"
    upstream_value = levels[0] if moves_right else levels[-1]
    downstream_value = levels[-1] if moves_right else levels[0]

    # The front is an edge of the interval in which c is near `inner_value`.
    boundary = getattr(record.entry.boundary, upstream)
    if boundary == "wall":  # nothing enters, so c = 0 behind the front
        edge = upstream
        inner_value = upstream_value
        outer_value = 0.0
    else:
        inflow_values = (
            ()
            if isinstance(boundary, str)
            else build_boundary_condition(boundary, upstream).c_values
        )
        edge = downstream
        inner_value = next((c for c in inflow_values if c != downstream_value), upstream_value)
        outer_value = downstream_value
    if inner_value == outer_value:
        raise InputError(
            f"{front.path}: nothing starts this front; expected field=settling, boundary=wall, "
            f"a value at boundary.{upstream}, or two initial_state.levels"
        )
    level = (inner_value + outer_value) / 2 if stated.level is None else stated.level
    side: Literal["above", "below"] = "above" if inner_value > outer_value else "below"
    return FrontDefinition(stated.edge or edge, stated.side or side, level)


def _is_settling_test(record: ExperimentRecord) -> bool:
    return record.entry.boundary.right == "wall" and all(
        series.measures == "front" and compute_displacement(series) < 0 for series in record.series
    )


def _select_linear_part(curve: MeasurementSeries) -> Mask:
    initial_height = np.median(curve.x[:_MIN_LINEAR_READINGS])
    count = np.sum(curve.x > initial_height + _LINEAR_FRACTION * compute_displacement(curve))
    return np.arange(curve.x.size) < max(int(count), _MIN_LINEAR_READINGS)
