"""Series, outliers and scores, on data with known answers."""

import numpy as np
import pytest

from fluxid_cli.forecasting.fit_scores import compute_fit_scores, flag_outliers
from fluxid_cli.inference.scores import CredibleInterval
from fluxid_cli.model.experiment import Experiment, concatenate_observations
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import FrontPosition, PointValue
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario

SCENARIO = Scenario((0, 2), (0, 1), PiecewiseConstant(np.zeros(1)))


def test_series_are_separate_by_type_and_experiment_at_equal_coordinates():
    data = ObservationTable.concatenate(
        ObservationTable.from_arrays(PointValue(), 1, 0.5),
        ObservationTable.from_arrays(FrontPosition("left", "above"), 1, 0.5),
    )
    all_data = concatenate_observations([Experiment("a", SCENARIO, data)] * 2)
    assert all_data.get_series_index().tolist() == [0, 1, 2, 3]


def test_held_out_reading_is_never_an_outlier():
    t = np.arange(6)
    values = [0, 6.1, -5.9, -6.1, 50, 0]
    data = ObservationTable.from_arrays(PointValue(), t, 1, values, held_out=t > 3)
    is_outlier = flag_outliers(data, predictions=np.zeros((2, 6)), noise_std=np.ones(6))
    assert np.flatnonzero(is_outlier).tolist() == [1, 3]


@pytest.mark.parametrize("bias", [1, 3])
def test_model_error_over_noise_equals_bias_for_unit_noise(bias):
    t = np.arange(4000.0)
    noise = np.random.default_rng(0).standard_normal(t.size)
    data = ObservationTable.from_arrays(PointValue(), t, 1, t + bias + noise)
    scores = compute_fit_scores([Experiment("", SCENARIO, data)], CredibleInterval(t, t - 1, t + 1))
    assert scores["model_error_over_noise"] == pytest.approx(bias, rel=0.05)
