"""The checks of a fit. Each yields diagnostics, from which `verdict.py` computes the verdict.

They work in model units and see no truth. Samplers, loaders and applications add their own.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.fitted_model import FittedModel
from fluxid_cli.formatting import (
    format_distinct_numbers,
    format_intervals,
    format_quantity,
    format_row_ranges,
)
from fluxid_cli.inference.scores import CredibleInterval
from fluxid_cli.model.observations import FlowRate
from fluxid_cli.model.quantities import compute_law_parameters
from fluxid_cli.model.units import get_unit
from fluxid_cli.pde.terms import Source
from fluxid_cli.verdict import Diagnostic, Severity

_MAX_MISFIT = 4.0  # residuals of twice the stated noise
_MAX_MISFIT_AT_FITTED_NOISE = 1.5  # beyond chance for 100 data or more
_MIN_EXPLAINED_FRACTION = 0.1  # below this, the fit is hardly better than each sensor's mean
_MAX_SYSTEMATIC_FRACTION = 0.5  # above this, it misses more of the real variation than it explains
_MIN_HELD_OUT_COVERAGE = 0.6  # of a 90% band; heuristic, below what correlated errors give
_MAX_MODEL_ERROR_OVER_NOISE = 1.5  # above this, model error is most of the residual
_NEGLIGIBLE_RMSE = 0.003  # of an observation's scale: what the grid and the flux's table can leave
_MIN_IDENTIFIABLE_FRACTION = 0.1  # of the range of c: less than the two states of one shock give
_MIN_DISTANCE_TO_BOUND = 0.1  # of the band's width; a half-normal's band ends 0.03 from its peak
_RESIDUAL_BULK = np.array([0.1, 0.9])  # quantiles in time of a series' squared residuals
_RIG_ADVICE = "Check the sensor positions and the initial and boundary conditions against the rig."


def check_fit(fit: FittedModel) -> list[Diagnostic]:
    """Run every check. Among diagnostics of one severity, the verdict quotes the first."""
    return [diagnostic for check in _CHECKS for diagnostic in check(fit)]


def check_misfit(fit: FittedModel) -> Iterator[Diagnostic]:
    """Compare the final χ² per datum with 1, which the noise alone would give."""
    if not fit.model.infers_noise:
        if not fit.misfit <= _MAX_MISFIT:
            message = (
                f"The final misfit is {fit.misfit:.3g}, far above the 1 that the stated noise "
                f"would give. The flux does not fit the data: do not trust its band."
                f"{describe_largest_residuals(fit)} Check the noise. {fit.sampler.tuning_advice}"
            )
            yield Diagnostic("misfit_above_noise", Severity.ERROR, message)
    elif not fit.sampler.checks_convergence and not fit.misfit <= _MAX_MISFIT_AT_FITTED_NOISE:
        message = (
            f"The final misfit is {fit.misfit:.3g}, against 1 at the MAP estimate: this sampler "
            "has not reached the posterior. Do not trust its band; use method=smc."
        )
        yield Diagnostic("misfit_above_map", Severity.ERROR, message)


def check_explained_variance(fit: FittedModel) -> Iterator[Diagnostic]:
    if _explains_data(fit):
        return
    message = (
        "A conservation law does not describe these data: the fit explains "
        f"{max(fit.scores['explained'], 0):.0%} of their variance over time."
        f"{describe_largest_residuals(fit)}"
    )
    if any(
        isinstance(operator, FlowRate)
        for operator, _ in fit.model.training_data.group_by_operator()
    ):
        advice = "The flux rests on the flows alone: use it as their average, not to forecast."
        yield Diagnostic("dynamics_not_explained", Severity.WARNING, f"{message} {advice}")
    else:
        advice = f"Do not trust this flux. {_RIG_ADVICE}"
        yield Diagnostic("data_not_explained", Severity.ERROR, f"{message} {advice}")


def check_held_out_coverage(fit: FittedModel) -> Iterator[Diagnostic]:
    coverage = fit.scores.get("held_out_coverage", 1)
    if fit.model.noise_model.model_error and coverage < _MIN_HELD_OUT_COVERAGE:
        message = (
            f"Only {coverage:.0%} of the held-out readings lie in their 90% band: the fit does not "
            "extend to later times. Look for a change in the rig after train_until, or fit the "
            "whole record."
        )
        yield Diagnostic("low_held_out_coverage", Severity.WARNING, message)


def check_identifiability(fit: FittedModel) -> Iterator[Diagnostic]:
    """A law is exempt: each of its parameters is marked if it rests on the prior."""
    flux_model, intervals = fit.model.flux_model, fit.identifiable_intervals
    fraction = sum(high - low for low, high in intervals) / np.ptp(flux_model.c_range)
    if flux_model.get_parameters() or fraction >= _MIN_IDENTIFIABLE_FRACTION:
        return
    if intervals:
        interval_text = format_intervals(intervals, _get_unit_name(fit, "c"))
        finding = f"on only {fraction:.0%} of the range of c, {interval_text}. Elsewhere its"
    else:
        finding = "on no interval of c: its"
    message = (
        f"The data determine the flux {finding} shape is the prior's. Name a law, or add an "
        "experiment: fluxid design proposes one."
    )
    yield Diagnostic("flux_not_identifiable", Severity.WARNING, message)


def check_sampler_suits_law(fit: FittedModel) -> Iterator[Diagnostic]:
    if fit.model.flux_model.get_parameters() and not fit.sampler.is_asymptotically_exact:
        message = "This sampler often makes a law's bands far too narrow; use method=smc."
        yield Diagnostic("approximate_sampler_for_law", Severity.WARNING, message)


def check_parameter_bounds(fit: FittedModel) -> Iterator[Diagnostic]:
    """Find parameters that the data push against a user's bound. A bound of 0 is physical."""
    estimates = compute_law_parameters(fit.posterior)
    for name, parameter in fit.model.flux_model.get_parameters().items():
        if not (parameter.bounds and estimates[name].is_identifiable):
            continue
        _, q05, q95 = CredibleInterval.from_draws(estimates[name].draws)
        for quantile, bound in zip((q05, q95), parameter.bounds, strict=True):
            if bound and abs(bound - quantile) < _MIN_DISTANCE_TO_BOUND * (q95 - q05):
                message = (
                    f"{name} is at its bound of {bound:g}, so neither it nor the flux can be "
                    f"trusted. Widen parameters[{name!r}], or try another law."
                )
                yield Diagnostic("parameter_at_bound", Severity.ERROR, message)


def check_systematic_residuals(fit: FittedModel) -> Iterator[Diagnostic]:
    """Find smooth residuals in measured data, unless `check_explained_variance` has reported."""
    if not (fit.dataset.is_measured and _explains_data(fit)):
        return
    ratio = fit.scores["model_error_over_noise"]
    data = fit.model.training_data
    scale = np.median(fit.model.observation_scales[data.code == data.code.min()])
    if (
        ratio > _MAX_MODEL_ERROR_OVER_NOISE
        and fit.scores["training_rmse"] > _NEGLIGIBLE_RMSE * scale
    ):
        message = (
            f"The residuals are systematic, at {ratio:.1f} times the noise."
            f"{describe_largest_residuals(fit)} The band allows for them, but the model lacks some "
            f"physics, such as a flux that changes along x. {_RIG_ADVICE}"
        )
        yield Diagnostic("systematic_residuals", Severity.WARNING, message)


def note_source(fit: FittedModel) -> Iterator[Diagnostic]:
    source = fit.posterior.ensemble.law.get_term(Source)
    if source and source.is_detected:
        mean = source.values.mean(axis=0)
        peak = abs(mean).argmax()
        position = format_quantity(source.knots[peak], _get_unit_name(fit, "x"), 4)
        kind = "source" if mean[peak] > 0 else "sink"
        message = f"The data show a steady {kind}, strongest near x = {position}."
        yield Diagnostic("source_detected", Severity.NOTE, message)


def note_sensor_errors(fit: FittedModel) -> Iterator[Diagnostic]:
    x_unit, c_unit = _get_unit_name(fit, "x"), _get_unit_name(fit, "c")
    for sensor in fit.sensors:
        if sensor["disagrees"]:
            message = (
                f"{sensor['experiment']}: the sensor at x = "
                f"{format_quantity(sensor['x'], x_unit, 12)} disagrees with the others, and was "
                f"corrected: offset {format_quantity(sensor['offset'], c_unit, 2)}, gain "
                f"{sensor['gain']:+.1%}, shift {format_quantity(sensor['shift'], x_unit, 2)}."
            )
            yield Diagnostic("sensor_corrected", Severity.NOTE, message)


def note_outliers(fit: FittedModel) -> Iterator[Diagnostic]:
    for outliers in fit.outliers:
        name, rows = outliers.get("file", outliers["experiment"]), outliers["rows"]
        message = (
            f"{name}: outliers and missing values were removed or down-weighted "
            f"({len(rows)} in all): {format_row_ranges(rows)}"
        )
        yield Diagnostic("outliers", Severity.NOTE, message)


def describe_largest_residuals(fit: FittedModel) -> str:
    """Return a sentence, after a space, that names the worst series and when it is worst."""
    data, forecast = fit.observations, fit.predictive.forecast
    is_counted = data.is_measured & ~data.held_out & ~forecast.is_outlier
    residuals = (data.value - forecast.interval.mean) / forecast.scale
    squares = np.where(is_counted, residuals**2, 0)
    series = data.get_series_index()
    if fit.model.infers_noise:
        # Each type's fitted noise has absorbed its systematic error, so compare with white noise.
        for code in np.unique(data.code[is_counted]):
            rows = np.flatnonzero(is_counted & (data.code == code))
            rows = rows[np.lexsort((data.t[rows], series[rows]))]
            squares[rows] /= _estimate_white_variance(residuals[rows], series[rows])
    rows = np.flatnonzero(series == np.bincount(series, squares).argmax())
    rows = rows[data.t[rows].argsort()]
    cumulative = squares[rows].cumsum()
    bulk_times = data.t[rows[cumulative.searchsorted(_RESIDUAL_BULK * cumulative[-1])]]
    first, last = format_distinct_numbers(*bulk_times, digits=3)

    operator = data.operators[data.operator_index[rows[0]]]
    label = operator.format_label(data.coordinate[rows[0]], fit.dataset.units)
    location_text = f"at {label}" if operator.has_position else f"in the {label}"
    if len(experiments := fit.dataset.experiments) > 1:
        location_text += f" of {experiments[data.experiment[rows[0]]].name}"
    time_text = f"at t = {first}" if first == last else f"from t = {first} to {last}"
    time_text = f"{time_text} {_get_unit_name(fit, 't')}".rstrip()
    return f" The residuals are largest {location_text}, {time_text}."


def _estimate_white_variance(residuals: Floats, series: Integers) -> float:
    """Return half the mean squared difference of successive residuals within a series, or 1."""
    differences = np.diff(residuals)[np.diff(series) == 0]
    return float(np.mean(differences**2) / 2) if differences.any() else 1.0


def _explains_data(fit: FittedModel) -> bool:
    """With stated noise and no model error, `check_misfit` decides this instead."""
    if not fit.model.noise_model.model_error:
        return True
    is_systematic = fit.scores["systematic_error"] > _MAX_SYSTEMATIC_FRACTION
    return fit.scores["explained"] >= _MIN_EXPLAINED_FRACTION and not is_systematic


def _get_unit_name(fit: FittedModel, dimension: str) -> str:
    return get_unit(fit.dataset.units, dimension)["name"]


_CHECKS: tuple[Callable[[FittedModel], Iterator[Diagnostic]], ...] = (
    check_misfit,
    check_explained_variance,
    check_held_out_coverage,
    check_identifiability,
    check_sampler_suits_law,
    check_parameter_bounds,
    check_systematic_residuals,
    note_source,
    note_sensor_errors,
    note_outliers,
)
