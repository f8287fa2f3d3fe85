"""Concluding a result: the sentence that states what was found, and the stored verdict."""

import numpy as np

from fluxid_cli.estimation.identifiability import find_intervals
from fluxid_cli.formatting import (
    format_count,
    format_distinct_numbers,
    format_estimate,
    format_intervals,
    format_quantity,
)
from fluxid_cli.inference.scores import compute_rms
from fluxid_cli.model.observations import iterate_operators
from fluxid_cli.model.units import get_unit
from fluxid_cli.results.result import Result
from fluxid_cli.results.scenario_text import format_coordinate
from fluxid_cli.results.serialization import deserialize_observations, deserialize_scenario
from fluxid_cli.results.summary import TRUTH_OUTSIDE_BAND_CODE, UNFINISHED_CODE
from fluxid_cli.verdict import Diagnostic, Severity

# Errors along c are correlated, so one calibrated 90% band often holds well under 90% of the truth.
_MIN_TRUTH_COVERAGE = 0.5
_ROUNDING_ERROR = 1e-9  # of the largest prediction; a smaller one is stated as 0


def conclude_result(result: Result) -> Result:
    """Return `result` with its outcome and its verdict stored."""
    if result.status == "complete":
        result = result.set_messages(outcome=result.messages.outcome or describe_outcome(result))
        result = result.add_diagnostics(_check_truth_coverage(result))
    else:
        cause = (result.messages.error or "it was interrupted").rstrip(".")
        advice = " Run it again." if result.status == "interrupted" else ""
        message = f"This {result.command} did not finish: {cause}.{advice}"
        unfinished = Diagnostic(UNFINISHED_CODE, Severity.ERROR, message)
        result = result.set_messages(diagnostics=(unfinished, *result.messages.diagnostics))
    trust, text = result.verdict
    return result.set_messages(trust=trust, verdict=text)


def describe_outcome(result: Result) -> str:
    """Describe a run, a fit or a forecast. The other commands state their own outcome."""
    if result.command == "run":
        return _describe_run(result)
    if result.command == "fit":
        return _describe_fit(result)
    if result.command == "predict" and "predictions" in result:
        return _describe_forecast(result)
    return ""


def get_score_unit(result: Result, score_name: str) -> str:
    """Return the unit of a score. An RMS error is that of the first type of data."""
    if "rmse" in score_name:
        groups = [noise["data"] for noise in result.metrics.noise or []] or ["readings"]
        dimension = next((o.dimension for o in iterate_operators() if o.noise_group in groups), "c")
    else:
        dimension = {"width": "flux", "final": "c"}.get(score_name.partition("_")[0], "")
    return get_unit(result.metrics.units, dimension)["name"]


def _check_truth_coverage(result: Result) -> list[Diagnostic]:
    if "truth" not in result or result.scores["coverage"] >= _MIN_TRUTH_COVERAGE:
        return []
    band, truth = result["band"], result["truth"]["flux"]
    low, high = (band[name] - band[name][0] for name in ("q05", "q95"))
    intervals = find_intervals(band["c"], (truth < low) | (truth > high))
    message = (
        f"The 90% band misses the true flux for c in {format_intervals(intervals)}. One run can by "
        "chance: fluxid calibrate with these keys tells whether it is too narrow."
    )
    return [Diagnostic(TRUTH_OUTSIDE_BAND_CODE, Severity.WARNING, message)]


def _describe_run(result: Result) -> str:
    error, coverage = result.scores.get("error"), result.scores.get("coverage")
    accuracy = "" if error is None else f"The flux is off by {error:.1%}. "
    return f"{accuracy}Its 90% band holds {coverage or 0:.0%} of the truth."


def _describe_fit(result: Result) -> str:
    metrics = result.metrics
    counts = {
        "miscalibrated sensor": sum(bool(sensor["disagrees"]) for sensor in metrics.sensors or []),
        "faulty data row": sum(len(outliers["rows"]) for outliers in metrics.outliers or []),
    }
    corrections = [format_count(count, noun) for noun, count in counts.items() if count]
    allowance = f", allowing for {' and '.join(corrections)}" if corrections else ""
    text = f"The fit matches {_describe_training_errors(result)} (root mean square){allowance}."
    if not metrics.identifiable_intervals:
        return text
    intervals = format_intervals(
        metrics.identifiable_intervals, get_unit(metrics.units, "c")["name"]
    )
    basis = "law" if metrics.law else "prior"
    elsewhere = f"; elsewhere it rests on the {basis}" if metrics.prior_only else ""
    return f"{text} The data determine the flux for c in {intervals}{elsewhere}."


def _describe_training_errors(result: Result) -> str:
    """State the training RMSE of each type of measured data, without outliers."""
    data, predictions = deserialize_observations(result["observed_data"]), result["predictions"]
    is_scored = data.is_measured & ~data.held_out & ~predictions["outlier"]
    residuals = data.value - predictions["mean"]
    groups = np.array([operator.noise_group for operator in data.operators])[data.operator_index]
    dimensions = {operator.noise_group: operator.dimension for operator in data.operators}
    errors = {}
    for group, dimension in dimensions.items():
        if (is_selected := is_scored & (groups == group)).any():
            unit = get_unit(result.metrics.units, dimension)["name"]
            errors[group] = format_quantity(compute_rms(residuals[is_selected]), unit, 2)
    if len(errors) == 1:
        (error,) = errors.values()
        return f"the readings to {error}"
    return " and ".join(f"the {group} to {error}" for group, error in errors.items())


def _describe_forecast(result: Result) -> str:
    data, band = deserialize_observations(result["observed_data"]), result["predictions"]
    is_last, units = data.t == data.t.max(), result.metrics.units

    def describe_datum(row: np.integer) -> str:
        operator = data.operators[data.operator_index[row]]
        values = np.array([band[name][row] for name in ("mean", "q05", "q95")])
        largest = abs(band["mean"][data.code == operator.code]).max()
        mean, low, high = np.where(abs(values) < _ROUNDING_ERROR * largest, 0.0, values)
        estimate = format_estimate(mean, low, high, get_unit(units, operator.dimension)["name"])
        label = operator.format_label(data.coordinate[row], units)
        return f"{estimate} at {label}" if operator.has_position else f"{label} {estimate}"

    sensor_rows = np.flatnonzero(is_last & data.is_sensor)
    means = band["mean"][sensor_rows]
    lowest = describe_datum(sensor_rows[means.argmin()])
    highest = describe_datum(sensor_rows[means.argmax()])
    spread = f"c is {lowest}" if lowest == highest else f"minimum c {lowest}; maximum c {highest}"
    others = "".join(f"; {describe_datum(r)}" for r in np.flatnonzero(is_last & ~data.has_position))
    start_time = deserialize_scenario(result["scenario_0"]).start_time
    _, end_time = format_distinct_numbers(start_time, data.t.max(), digits=5)
    return f"At {format_coordinate('t', end_time, units)}: {spread}{others}."
