"""Flows, speeds, integrals and numerically diffused fronts, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import (
    CumulativeFlux,
    DomainMean,
    FlowRate,
    FrontPosition,
    MeanSpeed,
)
from fluxid_cli.model.observations.flow import RELIABILITY_RATIO
from fluxid_cli.pde.boundary_conditions import WALL_BOUNDARY, BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import ConservationLaw, Source

NODES = np.linspace(0, 2, 201)
TIMES = np.array([1.0, 1.5, 2.5])
ZERO_TABLE = np.zeros((1, NODES.size))
# With f = c² / 4, this jump becomes the rarefaction fan c = 2 (x - 1) / t.
BURGERS = ConservationLaw.from_tables(NODES[None] ** 2 / 4)
FAN = Scenario((0, 4), (0, 2), PiecewiseConstant(np.array([0.0, 2]), np.array([1.0])))
FINE_SOLVER = ViscousSolver(800, use_limiter=True)


def predict_observations(data, law=BURGERS, scenario=FAN, solver=FINE_SOLVER, parameters=None):
    ensemble = Ensemble(law, np.zeros(1), parameters=parameters or {})
    return ForwardModel(solver, NODES, [Experiment("", scenario, data)])(ensemble)[0]


def build_uniform_scenario(c, *boundaries, **options):
    return Scenario((0, 4), (0, 2), PiecewiseConstant(np.array([c])), *boundaries, **options)


@pytest.mark.parametrize("flux_offset", [0, 0.3])
def test_flows_and_integrals_match_closed_form_in_fan(flux_offset):
    law = ConservationLaw.from_tables(BURGERS.flux + flux_offset)
    c = 1.2 / TIMES
    expected_by_operator = {
        FlowRate(): c**2 / 4 + flux_offset,
        MeanSpeed(): c / 4 + flux_offset / c,
        CumulativeFlux(): 0.6 + 0.36 * (1 / 0.6 - 1 / TIMES) + flux_offset * TIMES,
        DomainMean(): (6 - TIMES) / 4,
    }
    for operator, expected in expected_by_operator.items():
        data = ObservationTable.from_arrays(operator, TIMES, 1.6)
        assert_allclose(predict_observations(data, law), expected, rtol=0.01)


@pytest.mark.parametrize("ratio", [0, 0.25, 1])
def test_reliability_ratio_interpolates_between_model_and_colocated_reading(ratio):
    data = ObservationTable.from_arrays(FlowRate(), 1.0, [1.6, 1.6], colocated_c=[0.4, np.nan])
    actual = predict_observations(data, parameters={RELIABILITY_RATIO: np.array([ratio])})
    assert_allclose(actual, np.array([1.2 - 0.8 * ratio, 1.2]) ** 2 / 4, rtol=0.01)


def test_flow_includes_diffusive_flux_of_steady_gradient():
    left = BoundaryCondition.from_series(BoundaryType.DIRICHLET, 2.0)
    right = BoundaryCondition.from_series(BoundaryType.DIRICHLET, 0.0)
    scenario = build_uniform_scenario(1.0, left, right)
    law = ConservationLaw.from_tables(ZERO_TABLE, diffusion=ZERO_TABLE + 3)
    data = ObservationTable.from_arrays(FlowRate(), 30.0, [1, 3])
    assert_allclose(predict_observations(data, law, scenario, ViscousSolver(64)), 1.5, rtol=1e-3)


@pytest.mark.parametrize("implicit_steps", [0, 200])
def test_cumulative_flux_follows_rate_and_excludes_source(implicit_steps):
    inlet = BoundaryCondition.from_series(BoundaryType.DANCKWERTS, 1)
    rate = PiecewiseConstant(np.array([1.0, 3]), np.array([1.0]))
    scenario = build_uniform_scenario(1.0, inlet, rate=rate)
    solver = ViscousSolver(64, implicit_steps=implicit_steps)
    data = ObservationTable.from_arrays(CumulativeFlux(), TIMES, 2.0)

    actual = predict_observations(data, BURGERS, scenario, solver)
    assert_allclose(actual, np.array([1, 2.5, 5.5]) / 4, rtol=1e-4)

    source = Source((0, 4), np.full((1, 2), 0.1))
    source_only = ConservationLaw.from_tables(ZERO_TABLE, source=source)
    assert_allclose(predict_observations(data, source_only, scenario, solver), 0, atol=1e-4)


def test_coarse_grid_locates_settling_front_within_tenth_of_cell():
    column = build_uniform_scenario(0.5, WALL_BOUNDARY, WALL_BOUNDARY)
    law = ConservationLaw.from_tables(-NODES[None] * (1 - NODES / 2))
    t = np.linspace(0.6, 2.5, 20)
    data = ObservationTable.from_arrays(FrontPosition("right", "above"), t, 0.05)
    actual = predict_observations(data, law, column, ViscousSolver(32, use_limiter=True))
    assert_allclose(actual, 4 - 0.75 * t, atol=0.1 * 4 / 32)
