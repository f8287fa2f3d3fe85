"""Start points for the optimiser: a multistart search, restarts, and a pilot sampler."""

from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.estimation.data_reduction import subsample_observations
from fluxid_cli.estimation.noise_estimation import NoiseEstimator
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.inference.optimizer import LaplaceApproximation, MapOptimizer
from fluxid_cli.inference.prior import Prior
from fluxid_cli.inference.samplers.smc import SmcSampler
from fluxid_cli.model.components.sensors import SensorErrors
from fluxid_cli.model.components.source import SourcePrior
from fluxid_cli.model.grid_selection import select_affordable_grid
from fluxid_cli.model.model import Model
from fluxid_cli.pde.solvers.viscous import ViscousSolver

# All constants of this module are heuristic.

# Observations. A random sample of this size is enough to tell the optima apart.
_SUBSAMPLE_SIZE = 600
# On a grid this coarse, the cost has few local minima.
_MAX_COARSE_CELLS = 32
# Random fluxes that are ranked before any optimisation: about 40 for each one that is optimised.
_MAX_INITIAL_DRAWS = 300
_INITIAL_DRAWS_PER_PARAMETER = 50
# The relative L2 distance above which two drawn fluxes, or two optimised ones, count as distinct.
_MIN_DRAW_DISTANCE = 0.5
_MIN_OPTIMUM_DISTANCE = 0.2
# For each round: the number of candidates, and the maximum number of optimiser steps for each.
_HALVING_SCHEDULE = ((8, 1), (6, 2), (4, 5))
# The gain in log density below which the optimiser stops.
_HALVING_TOLERANCE = 1.0
# In log evidence. Fitting the nuisances can make up for this much.
_MAX_EVIDENCE_DEFICIT = 40
_MAX_START_POINTS = 2
# In units of the data's scale. It limits an absolute residual, or replaces that of a failed solve.
_MAX_RESIDUAL = 1

# The noise under which a flux is refitted, as a fraction of its range. It removes oscillations.
_SMOOTHING_NOISE_FRACTION = 0.1
_MAX_SMOOTHING_STEPS = 10
_SMOOTHING_TOLERANCE = 0.1  # in log density
_PERTURBATION_COUNT = 100
# The smallest and the largest standard deviation of a perturbation, in latent units.
_PERTURBATION_STD_RANGE = (0.05, 0.5)

# Independent observations in a pilot run's likelihood: enough to single out a good flux.
_MAX_PILOT_EFFECTIVE_COUNT = 400
# A pilot run has to find one good flux, not a credible interval, so it can be small.
QUICK_PILOT = SmcSampler(size=160, moves=10)
THOROUGH_PILOT = SmcSampler(size=240, moves=30)


def find_start_points(model: Model, rng: np.random.Generator) -> list[Floats]:
    """Return a few distinct optima of a cheap version of `model`, as θ of `model`, best first.

    The cheap version has a subsample of the data, no nuisances and a coarse grid. Random fluxes
    are ranked by their mean absolute residual, and the best are optimised by successive halving.
    """
    reduced_model = _build_reduced_model(model, rng)
    ranked_draws = _rank_draws(reduced_model, _draw_initial_points(reduced_model, rng))
    candidate_count = _HALVING_SCHEDULE[0][0]
    candidates = _select_distinct(reduced_model, ranked_draws, candidate_count, _MIN_DRAW_DISTANCE)
    fits = _run_successive_halving(reduced_model, candidates)

    min_log_evidence = fits[0].log_evidence - _MAX_EVIDENCE_DEFICIT
    competitive = np.array([fit.theta for fit in fits if fit.log_evidence > min_log_evidence])
    optima = _select_distinct(reduced_model, competitive, _MAX_START_POINTS, _MIN_OPTIMUM_DISTANCE)
    start_points = [model.prior.embed_parameters(reduced_model.prior, theta) for theta in optima]
    return _separate_source_from_sensors(model, start_points)


def smooth_start_point(model: Model, theta: Floats, keep_other_parameters: bool) -> Floats:
    """Return a restart point whose nonparametric flux has only the overall shape of `theta`'s.

    The flux prior is fitted to that flux under large noise. The other parameters come from `theta`
    if `keep_other_parameters`, and otherwise from the prior's initial point.
    """
    flux_model = model.flux_model
    flux_prior = Prior(flux_model.block)
    flux = model.compute_fluxes(theta[None])[0]

    def compute_centred_fluxes(flux_theta: Floats) -> Floats:
        block_values = flux_prior.split_blocks(flux_theta)[flux_model.block.name]
        fluxes = flux_model.evaluate_at_nodes(block_values)
        return fluxes - fluxes.mean(axis=1, keepdims=True)

    likelihood = Likelihood(np.full(flux.size, _SMOOTHING_NOISE_FRACTION * np.ptp(flux) or 1))
    optimizer = MapOptimizer(
        flux_prior, compute_centred_fluxes, flux - flux.mean(), lambda *_: likelihood
    )
    smooth_fit = optimizer.minimize_cost(
        flux_prior.get_initial_point(), _MAX_SMOOTHING_STEPS, _SMOOTHING_TOLERANCE
    )
    start = theta.copy() if keep_other_parameters else model.prior.get_initial_point()
    start[get_flux_columns(model)] = smooth_fit.theta
    return start


def perturb_start_point(model: Model, theta: Floats, keep_other_parameters: bool) -> Floats:
    """Return a restart point for a parametric flux: the best of many perturbations of `theta`'s.

    `keep_other_parameters` is as in `smooth_start_point`.
    """
    flux_columns = get_flux_columns(model)
    template = theta if keep_other_parameters else model.prior.get_initial_point()
    draws = np.tile(template, (_PERTURBATION_COUNT, 1))
    normals = np.random.default_rng(0).standard_normal((len(draws), flux_columns.size))
    stds = np.geomspace(*_PERTURBATION_STD_RANGE, len(draws))
    draws[:, flux_columns] = theta[flux_columns] + normals * stds[:, None]

    posterior = model.build_posterior(_select_coarse_grid(model, theta))
    errors = abs(posterior.predict_observations(draws) - posterior.observations)
    return draws[np.nan_to_num(errors, nan=_MAX_RESIDUAL).mean(axis=1).argmin()]


def run_pilot_sampler(
    model: Model, sigma: Floats, sampler: SmcSampler, rng: np.random.Generator
) -> Floats:
    """Return the θ of highest likelihood from a short SMC run with the model's stated solver.

    Data with sharp fronts have optima, such as a flux with a kink, that the optimiser cannot reach
    on a smoothing grid. The run uses a subsample of the data, whose noise is the median of the
    dimensionless `sigma` (data,). The nuisances are zero.
    """
    assert model.solver
    reduced_model = _build_reduced_model(model, rng)
    data_count = len(reduced_model.training_data)
    weight = min(1, _MAX_PILOT_EFFECTIVE_COUNT / data_count)
    likelihood = Likelihood(np.full(data_count, np.median(sigma)), weight, heavy_tails=True)
    posterior = replace(reduced_model.build_posterior(model.solver), likelihood=likelihood)
    draws = sampler.draw_samples(posterior, rng, lambda _: None).pooled
    best_draw = draws[posterior.compute_log_likelihood(draws).argmax()]
    return model.prior.embed_parameters(reduced_model.prior, best_draw, fill_value=0)


def get_flux_columns(model: Model) -> Integers:
    """Return the indices in θ of the flux model's parameters."""
    return model.prior.get_columns([model.flux_model.block])


def _build_reduced_model(model: Model, rng: np.random.Generator) -> Model:
    """Return the model of a subsample of the training data, without nuisances."""
    experiments = subsample_observations(model.training_experiments, _SUBSAMPLE_SIZE, rng)
    return replace(model, experiments=experiments, nuisances=())


def _select_coarse_grid(model: Model, theta: Floats) -> ViscousSolver:
    return select_affordable_grid(model, model.build_ensemble(theta[None]), _MAX_COARSE_CELLS)


def _draw_initial_points(model: Model, rng: np.random.Generator) -> Floats:
    """Return θ (draws, parameters) with simple random fluxes, and all else at its initial value."""
    flux_model = model.flux_model
    count = min(_MAX_INITIAL_DRAWS, _INITIAL_DRAWS_PER_PARAMETER * flux_model.block.mode_count)
    draws = np.tile(model.prior.get_initial_point(), (count, 1))
    draws[:, get_flux_columns(model)] = flux_model.draw_start_points(rng, count)
    return draws


def _rank_draws(model: Model, draws: Floats) -> Floats:
    """Sort `draws` by their mean absolute residual, with failed solves last."""
    posterior = model.build_posterior(_select_coarse_grid(model, draws[0]))
    errors = abs(posterior.predict_observations(draws) - posterior.observations)
    return draws[errors.clip(max=_MAX_RESIDUAL).mean(axis=1).argsort()]


def _run_successive_halving(model: Model, candidates: Floats) -> list[LaplaceApproximation]:
    """Give ever fewer `candidates` ever more optimiser steps. Both lists are sorted best first."""
    for count, max_steps in _HALVING_SCHEDULE:
        # The grid follows the best candidate, whose D may have become stiff.
        optimizer = NoiseEstimator(model).build_optimizer(_select_coarse_grid(model, candidates[0]))
        fits = [
            optimizer.minimize_cost(theta, max_steps, _HALVING_TOLERANCE)
            for theta in candidates[:count]
        ]
        fits.sort(key=lambda fit: -fit.log_evidence)
        candidates = np.array([fit.theta for fit in fits])
    return fits


def _select_distinct(model: Model, theta: Floats, max_count: int, min_distance: float) -> Floats:
    """Select rows of `theta` in order, skipping any whose flux is close to a selected one.

    `min_distance` is relative to the L2 norm of the selected flux.
    """
    fluxes = model.compute_fluxes(theta)
    selected = [0]
    for index, flux in enumerate(fluxes):
        if len(selected) == max_count:
            break
        distances = np.linalg.norm(fluxes[selected] - flux, axis=1)
        if (distances > min_distance * np.linalg.norm(fluxes[selected], axis=1)).all():
            selected.append(index)
    return theta[selected]


def _separate_source_from_sensors(model: Model, start_points: list[Floats]) -> list[Floats]:
    """Zero the sensor errors in each start point, and add one with the source zeroed instead.

    A source and sensor offsets can explain the same data, and whichever starts larger would win.
    """

    def get_nuisance_columns(component_type: type) -> Integers:
        matching = [
            nuisance.block for nuisance in model.nuisances if isinstance(nuisance, component_type)
        ]
        return model.prior.get_columns(matching)

    source_columns = get_nuisance_columns(SourcePrior)
    sensor_columns = get_nuisance_columns(SensorErrors)
    if not (source_columns.size and sensor_columns.size):
        return start_points
    separated = np.array([*start_points, start_points[0]])
    separated[:-1, sensor_columns] = 0
    separated[-1, source_columns] = 0
    return list(separated)
