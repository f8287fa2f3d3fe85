"""Marginalising nuisance parameters that are exactly linear must match the closed forms.

Every case observes the uniform state c = 1, which no flux changes.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from fluxid_cli.estimation import marginalization
from fluxid_cli.estimation.map_estimate import estimate_map
from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.inference.prior import ParameterBlock
from fluxid_cli.model.components.measured_inputs import build_input_nuisances
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.model.perturbations import InputUncertainty, SensorCalibration
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.progress import ProgressCallback

C_SPAN = 2  # divides the data to make them dimensionless
UNIFORM_SCENARIO = Scenario((0, 2), (0, C_SPAN), PiecewiseConstant(np.ones(1)))
FLUX_MODEL = GaussianProcessFlux(build_adaptive_process(17, 8), (0, C_SPAN), 1.0)

# Three sensors with two readings each, and three nuisance modes with similar effects on them.
SENSOR_POSITIONS = np.array([0.5, 1.0, 1.5])
SENSOR_INDEX = np.array([0, 1, 2, 0, 1, 2])
OFFSET_MODES = np.array([[0.20, 0.15, 0.10], [0.15, 0.20, 0.10], [0.10, 0.05, -0.05]])
READINGS = np.array([1.30, 1.10, 0.95, 1.24, 1.16, 0.99])
READING_STD = np.array([0.04, 0.05, 0.06, 0.06, 0.04, 0.05])
# Of the readings on the standard normal nuisances, (modes, data).
EFFECTS = marginalization.NUISANCE_SCALE_INFLATION * OFFSET_MODES[:, SENSOR_INDEX]


class LinearOffsets:
    """Sensor offsets z @ modes, for standard normal z and `modes` of shape (modes, sensors)."""

    def __init__(self, positions, modes):
        self.positions = positions
        self.modes = modes
        self.block = ParameterBlock("offset", (), len(modes))

    def apply_to(self, block_values, ensemble):
        offsets = block_values.z @ self.modes
        zeros = np.zeros_like(offsets)
        calibration = SensorCalibration(self.positions, offsets, zeros, zeros)
        return ensemble.replace_perturbation(0, sensors=calibration)


def marginalize_model(model, rng):
    return marginalization.marginalize_nuisances(estimate_map(model, rng, ProgressCallback()))


@pytest.fixture(scope="module")
def correlated_problem():
    times, positions = np.repeat([1, 2], 3), SENSOR_POSITIONS[SENSOR_INDEX]
    data = ObservationTable.from_arrays(PointValue(), times, positions, READINGS, READING_STD)
    nuisance = LinearOffsets(SENSOR_POSITIONS, OFFSET_MODES)
    model = Model([Experiment("uniform", UNIFORM_SCENARIO, data)], FLUX_MODEL, nuisances=[nuisance])
    return marginalize_model(model, np.random.default_rng(0))


def test_single_offset_has_closed_form_posterior_and_likelihood(monkeypatch):
    monkeypatch.setattr(marginalization, "NUISANCE_SCALE_INFLATION", 2.0)
    rng = np.random.default_rng(0)
    data = ObservationTable.from_arrays(PointValue(), np.arange(1, 5), 1.0, 1.3, sigma=0.4)
    nuisance = LinearOffsets(np.ones(1), np.array([[0.1]]))
    model = Model([Experiment("uniform", UNIFORM_SCENARIO, data)], FLUX_MODEL, nuisances=[nuisance])
    problem = marginalize_model(model, rng)

    theta = 0.1 * problem.sampled_model.prior.draw_samples(rng, 4000)
    ensemble = problem.full_model.build_ensemble(problem.sample_nuisance_parameters(theta, rng))
    offsets = ensemble.perturbations[0].sensors.offset
    # The inflated prior and the mean of the four readings both have a standard deviation of 0.2.
    assert (offsets.mean(), offsets.std()) == pytest.approx((0.15, 0.2 / np.sqrt(2)), rel=0.05)

    covariance = (0.4**2 * np.eye(4) + 0.2**2) / C_SPAN**2
    expected = multivariate_normal(cov=covariance).logpdf(np.full(4, 0.3 / C_SPAN))
    assert problem.posterior.compute_log_likelihood(theta[:1]) == pytest.approx(expected, abs=1e-3)


def test_correlated_nuisance_draws_have_closed_form_mean_and_covariance(correlated_problem):
    # Conditioning the joint Gaussian on the data needs no Cholesky factor of the precision.
    data_covariance = np.diag(READING_STD**2) + EFFECTS.T @ EFFECTS
    gain = EFFECTS @ np.linalg.inv(data_covariance)
    expected_mean = gain @ (READINGS - 1)
    expected_covariance = np.eye(3) - gain @ EFFECTS.T
    expected_std = np.sqrt(expected_covariance.diagonal())
    expected_correlation = expected_covariance / np.outer(expected_std, expected_std)
    assert abs(expected_correlation[0, 1]) > 0.8

    rng = np.random.default_rng(1)
    theta = 0.1 * correlated_problem.sampled_model.prior.draw_samples(rng, 8000)
    full_theta = correlated_problem.sample_nuisance_parameters(theta, rng)
    draws = full_theta[:, -3:] / marginalization.NUISANCE_SCALE_INFLATION

    # In whitened coordinates, every direction is tested to about four standard errors.
    whitened = np.linalg.solve(np.linalg.cholesky(expected_covariance), (draws - expected_mean).T)
    assert_allclose(whitened.mean(axis=1), 0, atol=0.05)
    assert_allclose(np.cov(whitened), np.eye(3), atol=0.06)


def test_marginal_likelihood_has_closed_form_covariance(correlated_problem):
    covariance = (np.diag(READING_STD**2) + EFFECTS.T @ EFFECTS) / C_SPAN**2
    distribution = multivariate_normal(cov=covariance)
    posterior = correlated_problem.posterior
    # 50 values of the quadratic form determine all 21 entries of the covariance.
    residuals = 0.05 * np.random.default_rng(2).standard_normal((50, READINGS.size))
    log_likelihood = posterior.likelihood.compute_log_likelihood(residuals)
    assert_allclose(log_likelihood, distribution.logpdf(residuals), atol=1e-3)

    theta = posterior.prior.get_initial_point()[None]
    expected = distribution.logpdf((READINGS - 1) / C_SPAN)
    assert posterior.compute_log_likelihood(theta) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("solver", "expected_std"), [(FrontTrackingSolver(), 0.4), (None, 0)])
def test_measured_initial_level_is_sampled_only_with_front_tracking(solver, expected_std):
    rng = np.random.default_rng(0)
    data = ObservationTable.from_arrays(PointValue(), np.arange(1, 5), 1.0, 1.1, sigma=0.4)
    uncertainties = {"initial": InputUncertainty(np.full((1, 1), 0.1), 0)}
    experiments = [Experiment("uniform", UNIFORM_SCENARIO, data, input_uncertainties=uncertainties)]
    nuisances = build_input_nuisances(experiments, False)
    model = Model(experiments, FLUX_MODEL, solver, nuisances=nuisances)

    sampled_model = marginalize_model(model, rng).sampled_model
    ensemble = sampled_model.build_ensemble(sampled_model.prior.draw_samples(rng, 4000))
    offsets = ensemble.get_perturbation(0).offsets
    assert np.std(offsets.get("initial", 0)) == pytest.approx(expected_std, rel=0.05)
