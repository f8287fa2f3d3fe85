"""A core flood's production and pressure drop, against closed forms and a reference simulator."""

import flood_data
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fluxid_cli.applications.coreflood.capillarity import CapillaryPressurePrior
from fluxid_cli.applications.coreflood.data.schedules import apply_pump_schedule
from fluxid_cli.applications.coreflood.observations import PressureDrop, ProducedVolume
from fluxid_cli.applications.coreflood.relperm_model import (
    CoreProperties,
    RelativePermeabilityModel,
)
from fluxid_cli.applications.coreflood.two_phase import (
    TwoPhaseProperties,
    add_capillary_pressure,
    build_two_phase_law,
)
from fluxid_cli.inference.prior import Prior
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import UNIT_RATE, Scenario
from fluxid_cli.pde.solvers.viscous import ViscousSolver

C = np.linspace(0, 1, 201)
EXPLICIT_SOLVER = ViscousSolver(200, use_limiter=True)
IMPLICIT_SOLVER = ViscousSolver(200, implicit_steps=1200)
# The injected fluid's mobility, the displaced fluid's mobility and Pc, at C.
NO_CAPILLARITY = 2 * C, 1 - C, np.zeros(C.size)
LINEAR_CAPILLARITY = C, 1 - C, 2 * (0.4 - C)
CORE = CoreProperties(mobilities=(3.0, 0.5), capillary_table=None, leverett_scale=2.0)


def predict_flood(solver, tables, t, rate=UNIT_RATE, fraction=UNIT_RATE, nodes=C, length=1):
    """Return the pore volumes produced and the pressure drop, at the times `t`."""
    injected, displaced, pc = (table[None] for table in tables)
    law = add_capillary_pressure(build_two_phase_law(injected, displaced), nodes, pc)
    core = Scenario((0, length), (nodes[0], 1), PiecewiseConstant(nodes[:1]))
    data = ObservationTable.concatenate(
        ObservationTable.from_arrays(ProducedVolume(), t, 0),
        ObservationTable.from_arrays(PressureDrop(), t, 0),
    )
    experiment = Experiment("", apply_pump_schedule(core, rate, fraction), data)
    predictions = ForwardModel(solver, nodes, [experiment])(Ensemble(law, np.zeros(1)))[0]
    volume, asinh_drop = np.split(predictions, 2)
    return volume / length, np.sinh(asinh_drop)


@pytest.mark.parametrize("solver", [EXPLICIT_SOLVER, IMPLICIT_SOLVER])
def test_flood_without_capillarity_matches_welge_solution(solver):
    # f = 2c / (1 + c), so c = √(2 Q / x) - 1 after Q pore volumes, and 1 / λ = 1 / (1 + c).
    rate = PiecewiseConstant(np.array([1.0, 0, 4]), np.array([0.6, 1]))
    t = np.array([0.3, 0.6, 0.8, 1.2])
    volume, drop = predict_flood(solver, NO_CAPILLARITY, t, rate)

    injected = np.array([0.6, 0.6, 1.4])  # Q at the times after breakthrough
    assert_allclose(volume, [0.3, *(2 * np.sqrt(2 * injected) - injected - 1)], rtol=0.015)
    resistance = injected / 4 + 2 / 3 * (1 - (injected / 2) ** 1.5) / np.sqrt(2 * injected)
    assert_allclose(drop[1:], np.array([1, 0, 4]) * resistance, rtol=0.015)


@pytest.mark.parametrize("solver", [ViscousSolver(100), ViscousSolver(100, implicit_steps=300)])
def test_capillary_end_effect_retains_displaced_fluid(solver):
    # At steady state, the gradient of Pc balances the injected fluid's viscous drop: 2 c c_x = -q.
    rate = PiecewiseConstant(np.array([0.2]))
    volume, drop = predict_flood(solver, LINEAR_CAPILLARITY, np.array([150.0]), rate)
    assert volume == pytest.approx(2 / 3 * (0.6**3 - 0.4**3) / 0.2, rel=0.003)
    assert drop == pytest.approx(2 * (0.6 - 0.4), rel=0.01)


def test_no_breakthrough_until_capillary_pressure_is_zero_at_outlet():
    rate = PiecewiseConstant(np.array([0.01]))
    t = np.array([20.0, 35, 60])
    volume, _ = predict_flood(ViscousSolver(50), LINEAR_CAPILLARITY, t, rate)
    assert_allclose(volume[:2], [0.2, 0.35], rtol=1e-4)
    assert volume[2] < 0.41


def test_steady_state_flood_converges_to_injected_fractional_flow():
    fraction = PiecewiseConstant(np.array([0.4, 0.8]), np.array([20.0]))
    t = np.array([20.0, 40])
    volume, drop = predict_flood(IMPLICIT_SOLVER, NO_CAPILLARITY, t, fraction=fraction)
    assert_allclose(volume, [1 / 4, 2 / 3], rtol=1e-3)
    assert_allclose(drop, [4 / 5, 3 / 5], rtol=1e-3)


@pytest.mark.parametrize("pc_offset", [0, -1.2e5], ids=["imbibition", "drainage"])
def test_multirate_flood_with_capillarity_matches_reference_simulator(pc_offset):
    truth = flood_data.build_corey_truth((3, 2.2), (0.45, 0.9))
    truth = truth._replace(capillary=truth.capillary + pc_offset)
    hours, rates = flood_data.build_schedule([2, 60], [6, 7], 6)
    expected_cm3, expected_bar = flood_data.simulate_flood(truth, hours, rates)[2:]

    # The same flood in SI units.
    nodes = np.linspace(0.2, 1, 257)
    mobilities = flood_data.PERMEABILITY / flood_data.POROSITY / np.array(truth.viscosities)
    tables = [
        np.interp(nodes, flood_data.SATURATIONS, table)
        for table in (*(mobilities[:, None] * truth[:2]), truth.capillary)
    ]
    pore_area = flood_data.AREA * flood_data.POROSITY
    rate = PiecewiseConstant(np.array([2, 60]) / 3.6e9 / pore_area, np.array([6 * 3600.0]))
    volume, drop = predict_flood(
        IMPLICIT_SOLVER, tables, 3600 * hours, rate, nodes=nodes, length=flood_data.LENGTH
    )

    assert_allclose(1e6 * volume * flood_data.LENGTH * pore_area, expected_cm3, atol=0.06)
    assert_allclose(drop / 1e5, expected_bar, rtol=0.03)


@given(st.sampled_from(["free", "corey", "let"]), st.integers(0, 99), st.floats(0.3, 2.5))
def test_prior_draws_are_monotone_and_nonnegative(law_name, seed, latent_scale):
    flux_model = RelativePermeabilityModel(law_name, CORE, (0.15, 1))
    model = Model([], flux_model, components=[CapillaryPressurePrior(flux_model)])
    theta = latent_scale * model.prior.draw_samples(np.random.default_rng(seed), 20)
    ensemble = model.build_ensemble(theta)
    law = ensemble.law
    injected, displaced = flux_model.compute_relative_permeabilities(law, ensemble.parameters)

    assert np.diff(injected).min() > -1e-7
    assert np.diff(displaced).max() < 1e-7
    assert not injected[:, 0].any()
    assert not displaced[:, -1].any()
    assert displaced.min() == 0
    assert np.diff(law.require_term(TwoPhaseProperties).capillary_pressure).max() < 1e-9
    assert law.diffusion.min() >= 0


def test_reported_corey_parameters_reproduce_reported_curves():
    flux_model = RelativePermeabilityModel("corey", CORE, (0.15, 1))
    prior = Prior(flux_model.block)
    theta = 0.7 * prior.draw_samples(np.random.default_rng(0), 30)
    block_values = prior.split_blocks(theta)["flux"]
    parameters = flux_model.compute_parameter_values(block_values)
    law = flux_model.build_law(block_values)

    columns = {name: values[:, None] for name, values in parameters.items()}
    s = ((flux_model.grid - 0.15) / (0.85 - columns["residual"])).clip(0, 1)
    expected = [
        columns["injected_end_point"] * s ** columns["injected_exponent"],
        columns["displaced_end_point"] * (1 - s) ** columns["displaced_exponent"],
    ]
    actual = flux_model.compute_relative_permeabilities(law, parameters)
    assert abs(np.subtract(actual, expected)).mean() < 1e-4
