"""The engineering quantities of each application, for fluxes with known answers."""

import numpy as np
import pytest

from fluxid_cli.applications.displacement.application import Displacement
from fluxid_cli.applications.settling.application import Settling
from fluxid_cli.applications.traffic.application import Traffic
from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.flux.parametric import ParametricFlux
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import FlowRate, PointValue
from fluxid_cli.model.quantities import FluxPosterior, compute_law_parameters
from fluxid_cli.pde.boundary_conditions import OPEN_BOUNDARY, BoundaryCondition, BoundaryType
from fluxid_cli.pde.flux_laws import FLUX_LAWS
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import ConservationLaw

FREE_FLUX = GaussianProcessFlux(build_adaptive_process(401, 8), (0, 4), 1.0)
C = FREE_FLUX.nodes
GREENSHIELDS = ParametricFlux(FLUX_LAWS["greenshields"], C / 4, (0, 4), 2.0)


def build_posterior(
    flux,
    initial_values=(1,),
    identifiable_range=(0, 4),
    operator_type=PointValue,
    boundaries=(OPEN_BOUNDARY, OPEN_BOUNDARY),
):
    """Return three identical draws of `flux`, with one experiment per uniform initial value."""
    data = ObservationTable.from_arrays(operator_type(), 11.0, 1.0)
    experiments = []
    for c in initial_values:
        initial = PiecewiseConstant(np.array([c], float))
        scenario = Scenario((0, 6), (0, 4), initial, *boundaries, start_time=10)
        experiments.append(Experiment("", scenario, data))
    ensemble = Ensemble(ConservationLaw.from_tables(np.tile(flux, (3, 1))), np.zeros(3))
    c_min, c_max = identifiable_range
    identifiable_mask = (FREE_FLUX.grid >= c_min) & (FREE_FLUX.grid <= c_max)
    return FluxPosterior(FREE_FLUX, ensemble, identifiable_mask, experiments)


def build_greenshields_posterior(parameters):
    fluxes = GREENSHIELDS.evaluate_law(C, parameters)
    law = ConservationLaw.from_tables(fluxes)
    ensemble = Ensemble(law, np.zeros(len(law)), parameters=parameters)
    return FluxPosterior(GREENSHIELDS, ensemble, GREENSHIELDS.grid > 0, [])


def compute_quantities(application_type, posterior):
    return application_type().compute_quantities(posterior, list(application_type.quantities))


def get_first_draws(quantities):
    return {name: quantity.draws[0] for name, quantity in quantities.items()}


def list_unidentifiable(quantities):
    return {name for name, quantity in quantities.items() if not quantity.is_identifiable}


def test_triangular_diagram_gives_its_parameters_with_extrapolated_jam_density():
    quantities = compute_quantities(Traffic, build_posterior(np.minimum(8 * C, 2 * (5 - C))))
    expected = {
        "free_speed": 8,
        "capacity": 8,
        "critical_density": 1,
        "jam_density": 5,
        "wave_speed": -2,
    }
    assert get_first_draws(quantities) == pytest.approx(expected, rel=0.01)
    assert list_unidentifiable(quantities) == {"jam_density"}


@pytest.mark.parametrize(
    ("min_density", "operator_type", "expected"),
    [
        (2, PointValue, {"free_speed", "capacity", "critical_density", "jam_density"}),
        (0.8, PointValue, {"free_speed", "capacity", "jam_density"}),
        (0.8, FlowRate, {"free_speed"}),
    ],
)
def test_identifiability_depends_on_observed_densities_and_flows(
    min_density, operator_type, expected
):
    flux = np.minimum(4 * C, 4 / 3 * (4 - C))
    posterior = build_posterior(
        flux, identifiable_range=(min_density, 4), operator_type=operator_type
    )
    assert list_unidentifiable(compute_quantities(Traffic, posterior)) == expected


def test_traffic_law_is_evaluated_beyond_range_of_c_up_to_its_jam_density():
    parameters = {"free_speed": np.full(3, 2.0), "jam_density": np.full(3, 12.0)}
    posterior = build_greenshields_posterior(parameters)
    draws = get_first_draws(compute_quantities(Traffic, posterior))
    assert draws["critical_density"] == pytest.approx(6, rel=0.01)
    assert draws["capacity"] == pytest.approx(6)
    assert posterior.c[-1] == 4


def test_settling_velocities_and_max_flux_match_vesilind_law():
    posterior = build_posterior(-3 * C * np.exp(-C / 2), initial_values=(3, 0.5))
    expected = {f"settling_velocity_at_{c}": 3 * np.exp(-c / 2) for c in (0.5, 3)}
    expected["max_flux"] = 6 / np.e
    actual = get_first_draws(compute_quantities(Settling, posterior))
    assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("trace_flux", [0, 0.1])
def test_front_matches_welge_tangent_despite_fast_trace(direction, trace_flux):
    s = C / 4
    trace = trace_flux * np.interp(C, [0, 0.02, 1], [0, 1, 0])
    flux = direction * (4 * s**2 / (s**2 + (1 - s) ** 2) + trace)
    inlet = BoundaryCondition.from_series(BoundaryType.DANCKWERTS, 4)
    boundaries = (inlet, OPEN_BOUNDARY)[::direction]
    posterior = build_posterior(flux, initial_values=[0], boundaries=boundaries)

    speed = (1 + np.sqrt(2)) / 2
    expected = {
        "front_value": 4 / np.sqrt(2),
        "front_speed": direction * speed,
        "breakthrough_time": 10 + 6 / speed,
    }
    actual = get_first_draws(compute_quantities(Displacement, posterior))
    assert actual == pytest.approx(expected, rel=0.025)


def test_front_value_is_resolved_between_nodes_of_coarse_table():
    flux_model = GaussianProcessFlux(build_adaptive_process(41, 8), (0, 1), 1.0)
    s = flux_model.nodes
    viscosity_ratios = np.array([1.0, 1.03, 1.06])
    fluxes = s**2 / (s**2 + viscosity_ratios[:, None] * (1 - s) ** 2)
    ensemble = Ensemble(ConservationLaw.from_tables(fluxes), np.zeros(3))
    inlet = BoundaryCondition.from_series(BoundaryType.DANCKWERTS, 1)
    scenario = Scenario((0, 1), (0, 1), PiecewiseConstant(np.zeros(1)), inlet)
    experiment = Experiment("", scenario, ObservationTable.from_arrays(PointValue(), 1, 1))
    posterior = FluxPosterior(flux_model, ensemble, flux_model.grid >= 0, [experiment])

    actual = compute_quantities(Displacement, posterior)["front_value"].draws
    assert actual == pytest.approx(np.sqrt(viscosity_ratios / (1 + viscosity_ratios)), abs=1e-3)


def test_law_parameter_with_nearly_prior_std_is_not_identifiable():
    latents = np.random.default_rng(0).standard_normal((500, 2)) * [0.3, 0.8]
    priors = GREENSHIELDS.law.parameters
    parameters = {
        "free_speed": 2 * priors["free_speed"].transform(latents[:, 0]),
        "jam_density": 4 * priors["jam_density"].transform(latents[:, 1]),
    }
    quantities = compute_law_parameters(build_greenshields_posterior(parameters))
    assert list(quantities) == ["free_speed", "jam_density"]
    assert list_unidentifiable(quantities) == {"jam_density"}
