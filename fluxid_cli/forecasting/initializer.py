"""Initial states and model-error corrections for predictions that continue a fitted experiment."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.forecasting import forecast
from fluxid_cli.forecasting.residual_kriging import SensorRecord
from fluxid_cli.forecasting.state_estimate import StateEstimate
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario

_PROFILE_CELL_COUNT = 400  # of a forecast's initial state: finer than a solver's grid


@dataclass(frozen=True)
class ForecastInitializer:
    """A fitted experiment, from which hindcasts and restarted forecasts are made."""

    scenario: Scenario
    ensemble: Ensemble  # the experiment's input perturbation has index 0
    build_forward_model: Callable[[Experiment], ForwardModel]
    state: StateEstimate | None = None  # None unless the readings improve on the model

    def assimilate_readings(self, readings: ObservationTable) -> "ForecastInitializer":
        """Return a copy whose `state` is fitted to the residuals of `readings`."""
        forward_model = self.build_forward_model(Experiment("", self.scenario, readings))
        predicted = forecast.estimate_mean_prediction(forward_model, self.ensemble)
        record = SensorRecord.from_observations(readings, predicted)
        return replace(self, state=StateEstimate.from_record(record))

    def estimate_state(self, time: float) -> tuple[PiecewiseConstant, Floats]:
        """Estimate the profile of c at `time` from the model and the readings up to that time.

        The profile excludes the steady bias, which `correct_forecast` adds to the predictions.

        Returns:
            The mean profile, and each member's deviation from it, (members, cells).
        """
        x_min, x_max = self.scenario.domain
        x = x_min + (np.arange(_PROFILE_CELL_COUNT) + 0.5) * (x_max - x_min) / _PROFILE_CELL_COUNT
        probes = ObservationTable.from_arrays(PointValue(), time, x)
        forward_model = self.build_forward_model(Experiment("", self.scenario, probes))
        profiles = forward_model(self.ensemble)
        mean = np.nanmean(profiles, axis=0)
        deviations = np.nan_to_num(profiles - mean)
        if self.state:
            state = self.state.truncate_at(time)
            mean = (
                state.kriging.model_weight * mean
                + state.krige_residuals(np.array([time]), x)[0]
                - state.compute_steady_bias(x)
            )
        return PiecewiseConstant.from_samples(x, mean.clip(*self.scenario.c_range)), deviations

    def correct_hindcast(
        self, observations: ObservationTable, predictions: Floats, scale: Floats, noise_std: float
    ) -> None:
        """Correct, in place, the predicted point values of c in the fitted scenario.

        After the last reading, the kriged correction decays to the steady bias with the
        correlation time of the residuals.

        Args:
            observations: The predicted observations. Only the sensor rows are corrected.
            predictions: Draws, (members, observations). Modified in place.
            scale: Error scale of the uncorrected model, (observations,). Modified in place.
            noise_std: Standard deviation of the measurement noise alone, in the unit of c.
        """
        state = self.state
        rows = np.flatnonzero(observations.is_sensor)
        if not state or not rows.size:
            return
        t = observations.t[rows]
        x = observations.coordinate[rows]
        times, time_index = np.unique(t, return_inverse=True)
        positions, position_index = np.unique(x, return_inverse=True)
        lead_time = np.maximum(t - state.record.t[-1], 0)
        correlation = np.exp(-lead_time / state.estimate_correlation_time())

        model_weight = state.kriging.model_weight
        mean = predictions[:, rows].mean(axis=0)
        residuals = state.krige_residuals(times, positions)[time_index, position_index]
        kriged_mean = model_weight * mean + residuals
        debiased_mean = mean + state.compute_steady_bias(positions)[position_index]
        corrected_mean = debiased_mean + correlation * (kriged_mean - debiased_mean)
        deviations = (predictions[:, rows] - mean) * (1 + correlation * (model_weight - 1))
        predictions[:, rows] = corrected_mean + deviations
        scale[rows] = _compute_error_scale(state, x, correlation, scale[rows], noise_std)

    def correct_forecast(
        self,
        start: float,
        observations: ObservationTable,
        predictions: Floats,
        scale: Floats,
        noise_std: float,
    ) -> None:
        """Add, in place, the steady bias to a forecast from `estimate_state(start)`.

        The error scale grows with the time since `start`. The other arguments are those of
        `correct_hindcast`.
        """
        state = self.state
        rows = np.flatnonzero(observations.is_sensor)
        if not state or not rows.size:
            return
        x = observations.coordinate[rows]
        predictions[:, rows] += state.truncate_at(start).compute_steady_bias(x)
        correlation = np.exp(-(observations.t[rows] - start) / state.estimate_correlation_time())
        scale[rows] = _compute_error_scale(state, x, correlation, scale[rows], noise_std)


def _compute_error_scale(
    state: StateEstimate, x: Floats, correlation: Floats, model_scale: Floats, noise_std: float
) -> Floats:
    """Add to the noise and kriging variances the model error that the readings do not explain."""
    analysis_variance = noise_std**2 + state.compute_variance(x)
    return np.sqrt(analysis_variance + (1 - correlation**2) * model_scale**2)
