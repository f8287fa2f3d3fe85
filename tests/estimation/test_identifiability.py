"""The sensitivity test that tells at which c the data determine the flux."""

from dataclasses import replace

import numpy as np

from fluxid_cli.estimation.identifiability import compute_identifiable_mask
from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.inference.prior import ParameterBlock
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.terms import ConservationLaw

FLUX_MODEL = GaussianProcessFlux(build_adaptive_process(81, 8), (0, 1), 1.0)


class NearlyLinearFlux:
    """Replaces every member's flux by c + 0.01 c (1 - c)."""

    block = ParameterBlock("known", ())

    def apply_to(self, block_values, ensemble):
        c = FLUX_MODEL.nodes
        fluxes = np.tile(c + 0.01 * c * (1 - c), (len(ensemble), 1))
        return replace(ensemble, law=ConservationLaw.from_tables(fluxes))


def test_interval_sensitive_to_one_sign_of_perturbation_is_not_identifiable():
    # The flux lies just above the shock's chord. A negative bump splits the shock, and a positive
    # one changes no prediction.
    scenario = Scenario((0, 4), (0, 1), PiecewiseConstant(np.array([0.0, 1]), np.array([1.0])))
    data = ObservationTable.from_arrays(PointValue(), np.linspace(0.5, 2.5, 200), 2.5, sigma=0.01)
    solver = FrontTrackingSolver()
    model = Model([Experiment("shock", scenario, data)], FLUX_MODEL, solver, [NearlyLinearFlux()])
    theta = model.prior.draw_samples(np.random.default_rng(0), 5)

    mask = compute_identifiable_mask(model, solver, theta, model.build_posterior(solver).likelihood)

    assert mask[0] and mask[-1]
    assert not mask[30:171].any()
