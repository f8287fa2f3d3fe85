"""The effect of sensor errors and input offsets on predictions, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import FrontPosition, PointValue
from fluxid_cli.model.perturbations import InputPerturbation, SensorCalibration
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.terms import ConservationLaw

X = np.linspace(0, 2, 2001)
NODES = np.linspace(10, 20, 5)
SENSOR_POSITIONS = np.array([0.0, 1, 2])
POINT_VALUE = PointValue()
# With f = c, the solution is c = 12 + 2 (x - t) downstream of x = t, and 15 upstream.
RAMP = Scenario(
    (0, 2),
    (10, 20),
    PiecewiseConstant.from_samples(X, 12 + 2 * X),
    BoundaryCondition.from_series(BoundaryType.DIRICHLET, 15),
)


def predict_ramp(perturbation, t, x, operator=POINT_VALUE):
    experiment = Experiment("ramp", RAMP, ObservationTable.from_arrays(operator, t, x))
    ensemble = Ensemble(ConservationLaw.from_tables(NODES[None]), np.zeros(1), {0: perturbation})
    return ForwardModel(FrontTrackingSolver(), NODES, [experiment])(ensemble)[0]


def build_calibration(offset=(0, 0, 0), gain=(0, 0, 0), shift=(0, 0, 0)):
    return SensorCalibration(SENSOR_POSITIONS, *np.array([offset, gain, shift], float)[:, None])


def replace_left_series(values):
    left = BoundaryCondition.from_series(BoundaryType.DIRICHLET, values, range(len(values)))
    return replace(RAMP, left=left)


def test_offset_gain_and_shift_affect_point_values_but_not_fronts():
    calibration = build_calibration(offset=(0, 0.3, 0), gain=(0, 0.1, 0), shift=(0, 0.2, 0))
    perturbation = InputPerturbation(sensors=calibration)
    shifted_c = 12 + 2 * (1.2 - 0.5)
    expected = [shifted_c + 0.3 + 0.1 * (shifted_c - 10), 15]
    assert_allclose(predict_ramp(perturbation, 0.5, [1, 2]), expected, atol=2e-3)
    front_position = predict_ramp(perturbation, 0.5, 14, FrontPosition("right", "below"))
    assert front_position == pytest.approx(1.5, abs=2e-3)


def test_sensor_errors_are_subtracted_from_measured_inputs():
    offsets = {"left": np.zeros((1, 1)), "initial": np.zeros((1, X.size))}
    inlet_error = build_calibration(offset=(0.5, 0, 0), gain=(0.1, 0, 0))
    reading = predict_ramp(InputPerturbation(offsets, inlet_error), 1.5, 1)
    assert reading == pytest.approx(15 - 0.5 - 0.1 * 5)

    # At the initial time, the errors cancel: each sensor is predicted to read its measured value.
    interior_errors = build_calibration(offset=(0, 0.3, 0.3), shift=(0, 0.05, 0.05))
    perturbation = InputPerturbation(offsets, interior_errors)
    assert predict_ramp(perturbation, 0, 1) == pytest.approx(14, abs=0.01)
    true_initial_c = perturbation.apply_to_scenario(RAMP).initial(np.array([1.0]))
    assert true_initial_c == pytest.approx(14 - 0.3 - 0.1, abs=3e-3)


def test_offsets_are_clipped_and_leave_held_out_values_unchanged():
    perturbation = InputPerturbation({"left": np.array([[1, 99.0]])})
    scenario = perturbation.apply_to_scenario(replace_left_series([11, 12, 13]))
    assert scenario.left.series.values.tolist() == [12, 20, 13]


def test_deadband_removes_small_oscillations_and_keeps_jumps():
    measured = replace_left_series([12, 12.1, 11.9, 12, 18, 18.1, 17.9, 18])
    perturbation = InputPerturbation({"left": np.zeros((1, 8))})
    scenario = perturbation.apply_to_scenario(measured, deadbands={"left": 0.5})
    assert_allclose(scenario.left.series.values, np.repeat([12.25, 17.75], 4), atol=0.051)


def test_each_member_and_experiment_gets_its_own_offsets():
    experiment = Experiment("ramp", RAMP, ObservationTable.from_arrays(PointValue(), 1.5, 1))
    perturbations = {
        0: InputPerturbation({"left": np.array([[0.0], [1], [0], [0]])}),
        1: InputPerturbation({"left": np.array([[0.0], [0], [2], [0]])}),
    }
    law = ConservationLaw.from_tables(np.outer([1, 1, 1, 0], NODES))
    forward_model = ForwardModel(FrontTrackingSolver(), NODES, [experiment, experiment])
    actual = forward_model(Ensemble(law, np.zeros(4), perturbations))
    assert_allclose(actual, [[15, 15], [16, 15], [15, 17], [14, 14]])
