"""Restarts of the MAP search, and the mixture of draws over its local optima."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli.estimation import grid_continuation
from fluxid_cli.estimation.grid_continuation import LocalOptimum, find_local_optima
from fluxid_cli.estimation.mode_mixture import shift_draws_to_modes
from fluxid_cli.estimation.multistart import smooth_start_point
from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.model.components.base import FixedTerm
from fluxid_cli.model.components.diffusion import DiffusionPrior
from fluxid_cli.model.components.sensors import SensorErrors
from fluxid_cli.model.components.source import SourcePrior
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import Coefficient, Source, Term, declare_member_array

FLUX_MODEL = GaussianProcessFlux(build_adaptive_process(65, 24, degree=4), (0, 1), 1.0)
EXPERIMENT = Experiment(
    "rig",
    Scenario((0, 1), (0, 1), PiecewiseConstant(np.ones(1))),
    ObservationTable.from_arrays(PointValue(), 1, np.arange(9) / 8),
)
NUISANCES = [SourcePrior(FLUX_MODEL, (0, 1)), SensorErrors(0, EXPERIMENT, 9)]
MODEL = Model([EXPERIMENT], FLUX_MODEL, nuisances=NUISANCES)


@dataclass(frozen=True, eq=False)
class Dispersion(Term):
    """A plug-in term that adds a constant to D."""

    name = "dispersion"
    coefficients = frozenset({Coefficient.DIFFUSION})
    level: np.ndarray = declare_member_array("dispersion")

    def compute_coefficients(self, nodes, x):
        return {Coefficient.DIFFUSION: np.outer(self.level, np.ones(nodes.size))}


def run_stubbed_search(monkeypatch, model, theta, log_evidences):
    """Return the optima's log evidences, when successive optimisations reach `log_evidences`."""
    fits = (SimpleNamespace(theta=theta, log_evidence=value) for value in log_evidences)
    monkeypatch.setattr(
        grid_continuation, "optimize_coarse_to_fine", lambda *_: LocalOptimum(next(fits), None)
    )
    return [optimum.laplace.log_evidence for optimum in find_local_optima(model, [theta])]


def test_smoothed_start_point_keeps_flux_range_and_removes_kink():
    theta = MODEL.prior.get_initial_point()
    theta[MODEL.prior.labels.index("z0")] = 1
    theta[-1] = 2  # a sensor error
    smooth_flux = MODEL.compute_fluxes(theta[None])[0]
    theta[MODEL.prior.labels.index("kink_score")] = 1.3

    kept_start = smooth_start_point(MODEL, theta, keep_other_parameters=True)
    reset_start = smooth_start_point(MODEL, theta, keep_other_parameters=False)

    kinked_flux, start_flux = MODEL.compute_fluxes(np.array([theta, kept_start]))
    assert abs(np.diff(start_flux, 2)).max() < abs(np.diff(kinked_flux, 2)).max() / 10
    assert np.ptp(start_flux) == pytest.approx(np.ptp(smooth_flux), rel=0.1)
    assert (kept_start[-1], reset_start[-1]) == (2, 0)


@pytest.mark.parametrize(
    ("diffusion_latent", "log_evidences", "expected"),
    [
        pytest.param(-1, [0, 5, 3, 99, 99], [5, 3, 0], id="no gain"),
        pytest.param(-1, [0, -9, 30, 31, 99], [31, 30, 0, -9], id="gain in second restart"),
        pytest.param(1, [0, 99], [0], id="diffusive"),
    ],
)
def test_search_with_shocks_restarts_while_evidence_increases(
    monkeypatch, diffusion_latent, log_evidences, expected
):
    model = replace(MODEL, components=[DiffusionPrior("constant", FLUX_MODEL, 1)])
    theta = model.prior.get_initial_point() + 0.1
    theta[model.prior.labels.index("diffusion_score")] = diffusion_latent
    assert run_stubbed_search(monkeypatch, model, theta, log_evidences) == expected


@pytest.mark.parametrize(("level", "expected"), [(0.1, [0]), (0.001, [5, 3, 0])])
def test_diffusion_of_plugin_term_decides_whether_search_restarts(monkeypatch, level, expected):
    model = replace(MODEL, components=[FixedTerm(Dispersion(np.array([level])))])
    theta = model.prior.get_initial_point() + 0.1
    assert run_stubbed_search(monkeypatch, model, theta, [0, 5, 3]) == expected


def test_draws_are_shifted_to_optima_with_their_nuisances_by_tempered_evidence():
    rng = np.random.default_rng(0)
    theta = MODEL.prior.draw_samples(rng, 3)
    log_evidences = 100 - 20 * np.log([1, 3, 1e9])
    fits = [
        SimpleNamespace(theta=point, log_evidence=log_evidence)
        for point, log_evidence in zip(theta, log_evidences, strict=True)
    ]
    optima = MODEL.build_ensemble(theta)

    draws = shift_draws_to_modes(optima.take(np.zeros(2000, int)), MODEL, fits, rng)

    mode_index = abs(draws.law.flux[:, None] - optima.law.flux).sum(axis=2).argmin(axis=1)
    assert np.bincount(mode_index, minlength=3) / 2000 == pytest.approx([0.75, 0.25, 0], abs=0.03)
    expected = optima.take(mode_index)
    assert_allclose(draws.law.require_term(Source).values, expected.law.require_term(Source).values)
    assert_allclose(draws.perturbations[0].sensors.gain, expected.perturbations[0].sensors.gain)
