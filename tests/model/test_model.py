"""A model built from plain objects: its observations, its noise groups and its extension points."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluxid_cli.estimation.history import IterationHistory
from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.inference.prior import ParameterBlock, build_log_normal
from fluxid_cli.inference.samplers.smc import SmcSampler
from fluxid_cli.model.components.sensors import SensorWidth
from fluxid_cli.model.dataset import get_physical_limits
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import (
    Experiment,
    compute_observation_scales,
    concatenate_observations,
)
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.model import Model
from fluxid_cli.model.noise import get_group_indices, list_noise_groups
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import FrontPosition, PointValue, TimeDerivative
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.terms import ConservationLaw, Flux
from fluxid_cli.pipeline import build_sampling_problem
from fluxid_cli.progress import ProgressCallback
from fluxid_cli.results.serialization import deserialize_observations, serialize_experiments
from fluxid_cli.variables import Group

# With f = c² / 4, this jump becomes the rarefaction fan c = 2 (x - 1) / t.
FAN = Scenario((0, 4), (0, 2), PiecewiseConstant(np.array([0.0, 2]), np.array([1.0])))
NODES = np.linspace(0, 2, 201)
SOLVER = FrontTrackingSolver(smooth_fans=True)
TIMES = np.array([1.0, 1.5, 2.5])


def build_flux_model():
    return GaussianProcessFlux(build_adaptive_process(33, 12), (0, 2), 1.0)


def predict_fan(data):
    truth = Ensemble(ConservationLaw.from_tables(NODES[None] ** 2 / 4), np.zeros(1))
    return ForwardModel(SOLVER, NODES, [Experiment("fan", FAN, data)])(truth)[0]


def build_mixed_observations():
    front_speed = TimeDerivative(FrontPosition("left", "above"), tuple(TIMES))
    value_rate = TimeDerivative(PointValue(), tuple(TIMES))
    return ObservationTable.concatenate(
        ObservationTable.from_arrays(front_speed, 1.5, 0.5),
        ObservationTable.from_arrays(PointValue(), TIMES, 1.6),
        ObservationTable.from_arrays(FrontPosition("right", "below"), 1.0, 1.2),
        ObservationTable.from_arrays(value_rate, 1.5, 1.6),
    )


def test_values_fronts_and_time_derivatives_match_closed_form():
    expected = [0.25, 1.2, 0.8, 0.48, 1.6, (0.48 - 1.2) / 1.5]
    assert_allclose(predict_fan(build_mixed_observations()), expected, atol=1e-3)


def test_each_observation_type_has_scale_noise_group_and_label():
    experiment = Experiment("fan", FAN, build_mixed_observations())
    assert compute_observation_scales([experiment], 1).tolist() == [4, 2, 2, 2, 4, 2]

    groups = list_noise_groups([experiment, experiment])
    names = ["rates of positions", "readings", "positions", "rates of readings"]
    assert groups == [(index, name) for index in (0, 1) for name in names]
    group_indices = get_group_indices([experiment, experiment], groups)
    assert group_indices.tolist() == [0, 1, 1, 1, 2, 3, 4, 5, 5, 5, 6, 7]

    labels = [operator.format_label(0.5) for operator in experiment.observations.operators[:3]]
    assert labels == [
        "rate of lower front position (c = 0.5)",
        "x = 0.5",
        "upper front position (c = 0.5)",
    ]


def test_observation_type_without_training_data_uses_first_noise_group_of_its_experiment():
    experiment = Experiment("fan", FAN, build_mixed_observations())
    sensors_only = experiment.select_rows(experiment.observations.is_sensor)
    groups = list_noise_groups([experiment, sensors_only])
    assert get_group_indices([experiment, experiment], groups)[6:].tolist() == [4] * 6


def test_observations_survive_serialization():
    data = build_mixed_observations()
    stored = Group(serialize_experiments([Experiment("fan", FAN, data)])["observed_data"])
    assert stored["kind"].tolist() == [1, 0, 0, 0, 4, 0]
    assert_array_equal(predict_fan(deserialize_observations(stored)), predict_fan(data))


def test_custom_observation_operator_needs_only_its_class():
    @dataclass(frozen=True)
    class Difference(PointValue):
        def build_probes(self, request):
            shifted_request = request._replace(coordinate=request.coordinate + 0.2)
            return super().build_probes(request) + super().build_probes(shifted_request)

        def compute_values(self, request, ensemble, left_c, right_c):
            return right_c - left_c

    actual = predict_fan(ObservationTable.from_arrays(Difference(), TIMES, 1.5))
    assert_allclose(actual, 0.4 / TIMES, atol=1e-3)


def test_custom_component_needs_only_its_class():
    class Speedup:
        block = ParameterBlock("speedup", (build_log_normal("speedup", 3, 1),))

        def apply_to(self, block_values, ensemble):
            factor = block_values.hyperparameters["speedup"]
            scaled_flux = Flux(ensemble.law.flux * factor[:, None])
            return ensemble.set_term(scaled_flux).add_parameters({"speedup": factor})

    experiments = [Experiment("fan", FAN, build_mixed_observations())]
    base_model = Model(experiments, build_flux_model(), SOLVER, [SensorWidth(0.3)])
    components = [Speedup(), SensorWidth.from_domain_length(4)]
    extended_model = Model(experiments, build_flux_model(), SOLVER, components)
    theta = base_model.prior.draw_samples(np.random.default_rng(0), 2)
    column = extended_model.prior.labels.index("speedup_score")

    ensemble = extended_model.build_ensemble(np.insert(theta, [column, column], [0, 1], axis=1))

    assert_allclose(ensemble.law.flux, 3 * base_model.compute_fluxes(theta))
    assert_allclose(ensemble.sensor_width, 0.04 * np.exp(1.5))
    assert ensemble.take(np.array([1])).parameters["speedup"].tolist() == [3]
    assert base_model.build_ensemble(theta).sensor_width.tolist() == [0.3, 0.3]


def test_sampling_recovers_flux_without_settings_or_files():
    times = np.linspace(0.5, 3, 20)[:, None]
    data = ObservationTable.from_arrays(PointValue(), times, [1.2, 1.6, 2.2], sigma=0.02)
    rng = np.random.default_rng(0)
    readings = predict_fan(data) + 0.02 * rng.standard_normal(len(data))
    experiment = Experiment("fan", FAN, replace(data, value=readings))
    model = Model([experiment], build_flux_model(), SOLVER)
    problem = build_sampling_problem(model, estimate=None)
    history = IterationHistory(problem, ProgressCallback())

    sampler = SmcSampler(size=200, moves=15)
    samples = sampler.draw_samples(problem.posterior, rng, history.record_iterate)

    mean_flux = model.compute_fluxes(samples.pooled).mean(axis=0)
    assert_allclose(mean_flux, model.flux_model.nodes**2 / 4, atol=0.02)
    assert history.iterations[-1].misfit == pytest.approx(1, abs=0.35)


def test_time_neighbors_belong_to_same_sensor_and_experiment():
    data = ObservationTable.from_arrays(PointValue(), np.array([[3.0], [1], [2]]), [1.0, 2])
    both_experiments = concatenate_observations([Experiment("fan", FAN, data)] * 2)
    previous_rows, next_rows = both_experiments.find_time_neighbors()
    assert previous_rows.tolist() == [4, 5, 2, 3, 2, 3, 10, 11, 8, 9, 8, 9]
    assert next_rows.tolist() == [0, 1, 4, 5, 0, 1, 6, 7, 10, 11, 6, 7]


@pytest.mark.parametrize(
    ("c_range", "is_stated", "expected"),
    [
        ((2, 5), True, (2, 5)),
        ((2, 5), False, (0, None)),
        ((-0.1, 5), False, (0, None)),
        ((-3, 5), False, (None, None)),
    ],
)
def test_physical_limits_are_stated_range_or_nonnegativity(c_range, is_stated, expected):
    assert get_physical_limits(c_range, is_stated) == expected
