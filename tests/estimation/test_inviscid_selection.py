"""The test of whether a fitted D is below the grid's resolution."""

from dataclasses import dataclass

import numpy as np
import pytest

from fluxid_cli.estimation.inviscid_selection import _has_subgrid_diffusion
from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import Coefficient, ConservationLaw, Term


@dataclass(frozen=True, eq=False)
class LinearTransport(Term):
    """A plug-in term that adds `speed` × c to f and `diffusion` to D."""

    name = "transport"
    coefficients = frozenset({Coefficient.FLUX, Coefficient.DIFFUSION})
    speed: float
    diffusion: float

    def compute_coefficients(self, nodes, x):
        return {
            Coefficient.FLUX: self.speed * nodes[None],
            Coefficient.DIFFUSION: np.full((1, nodes.size), self.diffusion),
        }


@pytest.mark.parametrize(
    ("speed", "diffusion", "expected"), [(0, 0.9e-3, True), (0, 1.1e-3, False), (1, 1.1e-3, True)]
)
def test_subgrid_diffusion_limit_counts_plugin_flux_and_diffusion(speed, diffusion, expected):
    # On 100 cells of a unit domain, the limit on D is 0.001 times the total wave speed.
    flux_model = GaussianProcessFlux(build_adaptive_process(17, 8), (0, 1), 1.0)
    scenario = Scenario((0, 1), (0, 1), PiecewiseConstant(np.ones(1)))
    data = ObservationTable.from_arrays(PointValue(), 1, 0.5)
    model = Model([Experiment("rig", scenario, data)], flux_model)
    law = ConservationLaw.from_tables(flux_model.nodes[None])
    law = law.set_term(LinearTransport(speed, diffusion))
    assert _has_subgrid_diffusion(model, law, ViscousSolver(100)) == expected
