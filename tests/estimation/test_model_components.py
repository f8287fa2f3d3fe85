"""Sensor errors, the sensor width and the flux discrepancy, as the MAP search relies on them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli.inference.flux_constraints import FluxConstraints
from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.inference.prior import BlockValues
from fluxid_cli.model.components.flux_discrepancy import FluxDiscrepancy
from fluxid_cli.model.components.sensors import SensorErrors, SensorWidth
from fluxid_cli.model.components.source import SourcePrior
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.model.perturbations import InputUncertainty
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import ConservationLaw

FLUX_MODEL = GaussianProcessFlux(build_adaptive_process(65, 24, degree=4), (0, 1), 1.0)
EXPERIMENT = Experiment(
    "rig",
    Scenario((0, 1), (0, 1), PiecewiseConstant(np.ones(1))),
    ObservationTable.from_arrays(PointValue(), 1, np.arange(9) / 8),
)


def build_sensor_model(measured_inputs):
    """Return a model whose θ ends in the offsets, the gains and the shifts of nine sensors."""
    uncertainties = dict.fromkeys(measured_inputs, InputUncertainty(np.zeros((1, 1)), 0.1))
    sensor_errors = SensorErrors(0, replace(EXPERIMENT, input_uncertainties=uncertainties), 9)
    return Model([EXPERIMENT], FLUX_MODEL, nuisances=[sensor_errors])


@pytest.mark.parametrize(("measured_inputs", "common_offset"), [(["initial"], 0), ([], 0.012)])
def test_common_sensor_offset_is_removed_if_initial_condition_is_measured(
    measured_inputs, common_offset
):
    model = build_sensor_model(measured_inputs)
    theta = np.zeros((1, len(model.prior.labels)))
    theta[0, -27:-18] = [3] * 8 + [103]  # in units of 0.004
    offsets = model.build_ensemble(theta).perturbations[0].sensors.offset[0]
    assert offsets == pytest.approx(common_offset + np.array([0] * 8 + [0.4]), abs=1e-3)


def test_linear_trend_of_sensor_shifts_is_removed_if_all_inputs_are_measured():
    model = build_sensor_model(["initial", "left", "right"])
    theta = np.zeros((1, len(model.prior.labels)))
    theta[0, -8:-1] = np.arange(7) + np.array([0, 0, 0, 5, 0, 0, 0])  # in units of 0.002
    shifts = model.build_ensemble(theta).perturbations[0].sensors.shift[0]
    assert shifts / 0.002 == pytest.approx([0, 3, 3, 3, 8, 3, 3, 3, 0])


def test_sensor_width_is_preserved_when_embedded_in_model_with_nuisances():
    components = [SensorWidth.from_domain_length(1)]
    reduced_model = Model([EXPERIMENT], FLUX_MODEL, components=components)
    nuisances = [SourcePrior(FLUX_MODEL, (0, 1)), SensorErrors(0, EXPERIMENT, 9)]
    full_model = replace(reduced_model, nuisances=nuisances)
    reduced_theta = reduced_model.prior.get_initial_point() - 2
    theta = full_model.prior.embed_parameters(reduced_model.prior, reduced_theta, fill_value=0)
    assert full_model.build_ensemble(theta[None]).sensor_width == pytest.approx(0.01 * np.exp(-3))


@pytest.mark.parametrize("fixed_values", [(), ((2.0, 0.0),)], ids=["free", "fixed upper end"])
def test_flux_discrepancy_changes_wave_speeds_only_where_not_identifiable(fixed_values):
    constraints = FluxConstraints(fixed_values)
    flux_model = GaussianProcessFlux(build_adaptive_process(41, 8), (0, 2), 1.0, constraints)
    is_unidentifiable = (flux_model.grid > 0.5) & (flux_model.grid < 1)
    discrepancy = FluxDiscrepancy(flux_model, 3 * flux_model.nodes, is_unidentifiable)
    z = np.random.default_rng(0).standard_normal((4000, discrepancy.block.mode_count))
    block_values = BlockValues({"hidden": np.full(4000, 0.5)}, z)
    zero_fluxes = Ensemble(ConservationLaw.from_tables(np.zeros((4000, 41))), np.zeros(4000))

    changes = discrepancy.apply_to(block_values, zero_fluxes).law.flux

    assert abs(changes[:, [0, -1] if fixed_values else 0]).max() < 1e-9
    if not fixed_values:
        wave_speed_std = np.diff(changes).std(axis=0) / 0.05
        assert_allclose(wave_speed_std, np.repeat([0, 1.5, 0], [10, 10, 20]), atol=0.08)
