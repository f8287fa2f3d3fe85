"""`fluxid predict`: the state between sensors, or a forecast, from a stored posterior."""

from dataclasses import replace
from functools import partial

import numpy as np

from fluxid_cli.application import get_result_application
from fluxid_cli.arrays import Floats
from fluxid_cli.commands.forecast_inputs import (
    build_forecast_scenario,
    build_requested_observations,
    list_stated_values,
)
from fluxid_cli.config.settings import PredictSettings
from fluxid_cli.diagnostics.forecast_checks import (
    check_boundary_records,
    check_stated_values,
    inherit_diagnostics,
)
from fluxid_cli.estimation.work_limits import check_time_limit
from fluxid_cli.forecasting import forecast
from fluxid_cli.forecasting.boundary_extrapolation import extrapolate_boundaries
from fluxid_cli.forecasting.initializer import ForecastInitializer
from fluxid_cli.gridding import estimate_noise_std
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.perturbations import INPUT_NAMES, get_input_function
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.random_streams import RandomStream, create_rng
from fluxid_cli.results.result import Result
from fluxid_cli.results.running_job import Job
from fluxid_cli.results.serialization import serialize_experiments, serialize_forecast
from fluxid_cli.results.stored_fit import StoredFit
from fluxid_cli.results.unit_conversion import add_converted
from fluxid_cli.verdict import Diagnostic, Severity

_MIN_MODEL_ERROR_OVER_NOISE = 0.25  # about what chance gives; below it, kriging adds nothing
_KRIGING_NOTE = Diagnostic(
    "residuals_kriged", Severity.NOTE, "The fit's residuals were interpolated between the sensors."
)
_EXTRAPOLATION_NOTE = Diagnostic(
    "boundary_extrapolated",
    Severity.NOTE,
    "After its last reading, a measured boundary is extrapolated from its own history.",
)


def run_command(settings: PredictSettings, job: Job) -> Result:
    source = StoredFit.from_directory(settings.source, settings.like)
    scenario = build_forecast_scenario(settings, source)
    data = build_requested_observations(settings, source, scenario)
    experiment = Experiment("forecast", scenario, data)
    seconds_per_draw = _build_forward_model(source, experiment).seconds_per_member
    check_time_limit(forecast.NOISE_QUANTILE_COUNT * seconds_per_draw, "observations.horizon")
    job.start()

    is_restart = (
        scenario.start_time > source.scenario.start_time and not settings.initial_state.levels
    )
    experiment, predictions, noise_std, notes = _simulate_forecast(source, experiment, is_restart)
    result = _add_forecast(job.result, source, experiment, predictions, noise_std, settings.seed)
    boundary_key = get_result_application(source.result).boundary_key
    stated_c = list_stated_values(settings, experiment.scenario)
    return result.add_diagnostics(
        [
            *inherit_diagnostics(source.result),
            *check_stated_values(source.result, stated_c, experiment.scenario.initial.values),
            *check_boundary_records(source, experiment, boundary_key),
            *notes,
        ]
    )


def _simulate_forecast(
    source: StoredFit, experiment: Experiment, is_restart: bool
) -> tuple[Experiment, Floats, Floats, list[Diagnostic]]:
    """Return the experiment as solved, predictions (draws, data), their noise (data,), and notes.

    A restart begins from the estimated state at its start time.
    """
    scenario, data, last_time = experiment.scenario, experiment.observations, source.times[-1]
    ensemble = _select_input_errors(source, scenario)
    initializer = ForecastInitializer(
        source.scenario, source.ensemble, partial(_build_forward_model, source)
    )
    is_fitted_scenario = all(
        getattr(scenario, name) is getattr(source.scenario, name)
        for name in ("domain", *INPUT_NAMES)
    )
    if (is_restart or is_fitted_scenario) and _has_model_error(source):
        initializer = initializer.assimilate_readings(source.readings)

    notes = []
    if initializer.state and data.t.max() > last_time:
        scenario, ensemble = extrapolate_boundaries(scenario, ensemble, last_time)
        notes.append(_EXTRAPOLATION_NOTE)
    if is_restart:
        initial, deviations = initializer.estimate_state(scenario.start_time)
        scenario = replace(scenario, initial=initial)
        offsets = ensemble.get_perturbation(0).offsets | {"initial": deviations}
        ensemble = ensemble.replace_perturbation(0, offsets=offsets)
    experiment = replace(experiment, scenario=scenario)

    predictions = forecast.simulate_draws(
        _build_forward_model(source, experiment), ensemble, len(data)
    )
    noise_std = data.sigma.copy()
    if initializer.state:
        readings = source.readings
        sensor_noise = estimate_noise_std(readings.t, readings.coordinate, readings.value)
        if is_restart:
            initializer.correct_forecast(
                scenario.start_time, data, predictions, noise_std, sensor_noise
            )
        else:
            initializer.correct_hindcast(data, predictions, noise_std, sensor_noise)
        notes.append(_KRIGING_NOTE)
    return experiment, predictions, noise_std, notes


def _build_forward_model(source: StoredFit, experiment: Experiment) -> ForwardModel:
    return ForwardModel(source.select_solver(experiment), source.nodes, [experiment])


def _has_model_error(source: StoredFit) -> bool:
    ratio = source.result.scores.get("model_error_over_noise") or 0
    is_measured = "truth" not in source.result
    return is_measured and len(source.readings) > 0 and ratio > _MIN_MODEL_ERROR_OVER_NOISE


def _select_input_errors(source: StoredFit, scenario: Scenario) -> Ensemble:
    """Return the posterior, with the errors of the measured inputs that `scenario` keeps."""
    kept_inputs = [
        name
        for name in INPUT_NAMES
        if get_input_function(scenario, name) is get_input_function(source.scenario, name)
    ]
    perturbation = source.ensemble.get_perturbation(0).select_inputs(kept_inputs)
    return replace(source.ensemble, perturbations={0: perturbation} if perturbation.offsets else {})


def _add_forecast(
    result: Result,
    source: StoredFit,
    experiment: Experiment,
    predictions: Floats,
    noise_std: Floats,
    seed: int,
) -> Result:
    fit, data = source.result, experiment.observations
    rng = create_rng(seed, RandomStream.NOISE)
    noisy = forecast.add_noise(predictions, noise_std, fit["residuals"]["quantile"], rng)
    noisy = forecast.clip_to_limits(noisy, source.limits, data.is_sensor)
    noisy = forecast.clip_flow_sign(noisy, (fit.metrics.field or {}).get("sign", 0), data)
    mean, low, high = np.array(noisy.interval)[:, data.is_sensor & (data.t == data.t.max())]
    result = result.set_metrics(
        law=fit.metrics.law,
        scores={
            "final_least": mean.min(),
            "final_most": mean.max(),
            "final_width": (high - low).mean(),
        },
        solves=len(predictions),
        units=fit.metrics.units,
        identifiable_intervals=fit.metrics.identifiable_intervals,
        prior_only=fit.metrics.prior_only,
    ).set_messages(labels=fit.messages.labels, experiments=[experiment.name])
    result = add_converted(result, serialize_experiments([experiment]))
    result = add_converted(result, serialize_forecast(noisy))
    return result.add_variables({"band": fit["band"].variables})
