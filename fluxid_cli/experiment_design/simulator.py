"""The forward model of a layout, as a function of tables of f and D."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.experiment_design.flux_samples import Simulator
from fluxid_cli.experiment_design.layouts import Layout
from fluxid_cli.experiment_design.problem import DesignProblem
from fluxid_cli.inference.scores import compute_rms
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.grid_selection import select_forecast_grid
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.terms import ConservationLaw, Diffusion, Flux

# Cell updates per viscous solve. Heuristic: a design takes some hundred thousand solves.
_MAX_SOLVE_COST = 3e4


def stack_tables(law: ConservationLaw) -> Floats:
    """Return f and then any D, (draws, entries).

    D is scaled to the RMS of f, so that the principal components include its uncertainty.
    """
    if law.diffusion is None:
        return law.flux
    return np.hstack([law.flux, law.diffusion * _compute_diffusion_scale(law)])


def build_forward_model(problem: DesignProblem, experiment: Experiment) -> ForwardModel:
    """Use front tracking if it supports the problem, and otherwise a coarse viscous grid."""
    solver: Solver = FrontTrackingSolver(smooth_fans=True)
    if not solver.supports_problem(problem.nodes, problem.law, experiment.scenario):
        speed = problem.settings.prior.speed or 1
        solver = select_forecast_grid(
            problem.law, problem.nodes, experiment, speed, _MAX_SOLVE_COST
        )
    return ForwardModel(solver, problem.nodes, [experiment])


def build_simulator(problem: DesignProblem, layout: Layout) -> Simulator:
    """Return the map from rows like those of `stack_tables` to the whitened data of `layout`.

    Terms other than the flux and the diffusion are fixed at their means.
    """
    experiment = layout.build_experiment(problem.settings)
    forward_model = build_forward_model(problem, experiment)
    sensor_width = problem.settings.observations.width
    diffusion_scale = _compute_diffusion_scale(problem.law)
    noise_std = experiment.observations.sigma * problem.noise_inflation
    fixed_terms = [
        term.compute_mean() for term in problem.law.terms if not isinstance(term, Flux | Diffusion)
    ]

    def simulate_data(tables: Floats) -> Floats:
        rows = tables.reshape(-1, tables.shape[-1])
        flux, scaled_diffusion = np.split(rows, [problem.nodes.size], axis=1)
        diffusion = scaled_diffusion.clip(0) / diffusion_scale if scaled_diffusion.size else None
        law = ConservationLaw.from_tables(flux, diffusion)
        for term in fixed_terms:
            law = law.set_term(term.take(np.zeros(len(rows), int)))
        data = forward_model(Ensemble(law, np.full(len(rows), sensor_width)))
        data /= noise_std
        return data.reshape(*tables.shape[:-1], -1)

    return simulate_data


def _compute_diffusion_scale(law: ConservationLaw) -> float:
    if law.diffusion is None:
        return 1.0
    return compute_rms(law.flux) / compute_rms(law.diffusion)
