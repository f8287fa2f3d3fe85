"""Residuals are kriged along waves that the model does not contain."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from fluxid_cli.forecasting import kriging
from fluxid_cli.forecasting.boundary_extrapolation import extrapolate_boundaries
from fluxid_cli.forecasting.held_out import (
    compute_boundary_correction,
    predict_by_interpolation,
    predict_by_persistence,
)
from fluxid_cli.forecasting.residual_kriging import SensorRecord
from fluxid_cli.forecasting.state_estimate import StateEstimate, compute_pooled_autocovariance
from fluxid_cli.inference.scores import compute_rms
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.model.perturbations import InputPerturbation
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import ConservationLaw

T = np.arange(400.0)
X = np.linspace(0, 100, 6)
FREQUENCIES, PHASES = np.random.default_rng(0).uniform(0.03, [[0.4], [7]], (2, 12))


def evaluate_wave(t, x):
    """Return a wave that travels at speed -4, on a mean that rises with x."""
    return 9 + x / 50 + np.sin(np.multiply.outer(t + x / 4, FREQUENCIES) + PHASES).sum(axis=-1) / 3


def build_readings(x, held_out=False):
    noise = 0.02 * np.random.default_rng(1).standard_normal((T.size, len(x)))
    return ObservationTable.from_arrays(
        PointValue(), T[:, None], x, evaluate_wave(T[:, None], x) + noise, held_out=held_out
    )


@pytest.fixture(scope="module")
def state():
    """The state estimate for a model that predicts zero everywhere."""
    readings = build_readings(X)
    record = SensorRecord.from_observations(readings, np.zeros(len(readings)))
    return StateEstimate.from_record(record)


def test_leave_one_out_error_equals_error_of_kriging_from_other_sensors():
    field = evaluate_wave(T[:, None], X) - 10
    latents = np.linspace(-1, 1, kriging.KRIGING_PARAMETER_COUNT)
    estimate = kriging.krige_series(
        latents, np.delete(X, 2) / 100, np.delete(field, 2, 1), X[2:3] / 100
    )
    errors = kriging.compute_leave_one_out_errors(latents, X / 100, field)
    np.testing.assert_allclose(errors[:, 2], field[:, 2] - estimate[:, 0], atol=1e-7)


def test_state_between_sensors_follows_wave(state):
    x = np.array([10.0, 55])
    assert compute_rms(state.krige_residuals(T, x) - evaluate_wave(T[:, None], x)) < 0.08
    at_sensor, near_sensor, midway = state.compute_variance(np.array([X[2], 55, 10]))
    assert at_sensor == 0 < near_sensor < midway


def test_white_noise_residuals_give_no_state_estimate():
    readings = build_readings(X)
    predicted = evaluate_wave(readings.t, readings.coordinate)
    assert StateEstimate.from_record(SensorRecord.from_observations(readings, predicted)) is None


def test_truncated_state_excludes_later_readings(state):
    assert state.truncate_at(200).record.t[-1] == 200


def test_pooled_autocovariance_agrees_with_scipy():
    series = np.random.default_rng(0).standard_normal((51, 3))
    expected = sum(signal.correlate(column, column)[50:] for column in series.T)
    np.testing.assert_allclose(compute_pooled_autocovariance(series), expected, atol=1e-10)


def test_boundary_correction_predicts_held_out_readings_without_reading_them():
    held_out = T[:, None] >= 280
    interior = build_readings(X[1:-1], held_out)
    boundary = build_readings(X[[0, -1]], held_out)
    masked = replace(interior, value=np.where(interior.held_out, 1e6, interior.value))
    correction = compute_boundary_correction(
        masked, np.zeros(len(interior)), boundary, np.zeros(len(boundary))
    )
    errors = (correction.offset - interior.value)[interior.held_out & (interior.t < 370)]
    assert compute_rms(errors) < 0.1
    assert 0.02 < np.nanmean(correction.scale) < 0.15
    assert not correction.offset[~interior.held_out].any()


def test_baselines_interpolate_between_boundaries_and_repeat_last_reading():
    held_out = np.array([False, False, True, True])
    observations = ObservationTable.from_arrays(
        PointValue(), [1, 2, 3, 3], [1, 1, 1, 3], [5, 6, 7, 8], held_out=held_out
    )
    boundary = ObservationTable.from_arrays(PointValue(), [1, 3, 1, 3], [0, 0, 4, 4], [0, 2, 8, 10])
    experiment = Experiment(
        "",
        Scenario((0, 4), (0, 10), PiecewiseConstant(np.ones(1))),
        observations,
        input_uncertainties={"left": None, "right": None},
        forcing_data=boundary,
    )
    np.testing.assert_allclose(predict_by_interpolation(experiment), [2, 3, 4, 8])
    np.testing.assert_allclose(predict_by_persistence(observations), [6, 6, 6, np.nan])


def test_extrapolated_boundary_has_mean_and_std_of_its_ar1_process():
    rng = np.random.default_rng(0)
    anomalies = np.zeros(1000)
    for i in range(1, 1000):
        anomalies[i] = 0.8 * anomalies[i - 1] + 0.6 * rng.standard_normal()
    anomalies[-1] = 3
    boundary = BoundaryCondition.from_series(
        BoundaryType.DIRICHLET, 10 + anomalies, np.arange(1000) - 0.5
    )
    scenario = Scenario((0, 1), (0, 20), PiecewiseConstant(np.ones(1)), boundary)
    perturbations = {0: InputPerturbation({"left": np.zeros((300, 1000))})}
    ensemble = Ensemble(
        ConservationLaw.from_tables(np.zeros((300, 2))), np.zeros(300), perturbations
    )
    scenario, ensemble = extrapolate_boundaries(scenario, ensemble, 999)
    mean = scenario.left.series(np.array([999.0, 1000, 1002, 1100]))
    assert mean == pytest.approx([13, 12.4, 11.5, 10], abs=0.3)
    std = ensemble.get_perturbation(0).offsets["left"].std(axis=0)
    assert std[[999, 1000, 1100]] == pytest.approx([0, 0.6, 1], abs=0.12)
