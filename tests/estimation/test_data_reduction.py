"""The reduction of densely sampled readings to a limited number of averages."""

import numpy as np
import pytest

from fluxid_cli.estimation.data_reduction import reduce_observations
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario

SCENARIO = Scenario((0, 2), (10, 20), PiecewiseConstant(np.array([12.0])))


def reduce_sine_wave(frequency):
    """Reduce 30,000 noisy readings of sin(frequency t + x), and check the result's size and σ."""
    t = np.linspace(0, 1, 10_000)[:, None]
    x = np.array([0.5, 1, 1.5])
    c = np.sin(frequency * t + x) + 0.1 * np.random.default_rng(0).standard_normal((t.size, 3))
    readings = ObservationTable.from_arrays(PointValue(), t, x, c, sigma=0.1)
    experiment = Experiment("dense", SCENARIO, readings)

    data = reduce_observations([experiment], np.random.default_rng(0))[0].observations

    assert len(data) <= 2000
    assert np.unique(data.coordinate).tolist() == [0.5, 1, 1.5]
    errors = data.value - np.sin(frequency * data.t + data.coordinate)
    assert np.std(errors / data.sigma) < 1.15
    return data


def test_averaging_preserves_total_precision_of_slow_signal():
    total_precision = (reduce_sine_wave(10).sigma ** -2).sum()
    assert total_precision == pytest.approx(30_000 / 0.1**2, rel=0.02)


def test_fast_signal_is_not_averaged():
    assert reduce_sine_wave(6000).sigma.min() > 0.05
