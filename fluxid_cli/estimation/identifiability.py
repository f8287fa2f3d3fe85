"""The values of c at which the data determine the flux, by a local sensitivity test.

A narrow credible interval does not show this, because a smooth prior also narrows it across gaps
in the data. The test adds a bump function to the flux on each interval of c, and then subtracts it.
The interval is identifiable only if both changes move the predictions significantly. Between the
two states of a shock, at most one of them does.
"""

from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.inference.likelihood import Likelihood
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.model import Model
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver

# Independent observations per interval of c, since few data resolve only wide ones. Heuristic.
_OBSERVATIONS_PER_INTERVAL = 3
_MIN_INTERVAL_COUNT = 8  # heuristic
_MAX_INTERVAL_COUNT = 20  # an interval is then as wide as the prior's shortest wavelength
_COARSE_INTERVAL_COUNT = 4  # resolves a slope, a curvature and little more
# In node spacings. A bump must reach a node on either side of its centre.
_MIN_BUMP_HALF_WIDTH = 1.5
# Posterior draws that are tested: enough for a median.
_DRAW_COUNT = 5
# In noise standard deviations. No single datum counts for more than an outlier would. Heuristic.
_MAX_STANDARDIZED_CHANGE = 5
# The increase in χ² that is significant: two standard deviations.
_MIN_CHI_SQUARED = 4.0
# Flows with a colocated c that determine the flux directly, in the narrowest interval. Heuristic.
_MIN_COLOCATED_COUNT = 10
# In points of the reporting grid. Heuristic.
_MAX_GAP_WIDTH = 2


def compute_identifiable_mask(
    model: Model, solver: Solver, theta: Floats, likelihood: Likelihood
) -> Mask:
    """Return where the data determine f, for each c of `model.flux_model.grid`.

    Args:
        theta: Posterior draws (draws, parameters), of which a few are tested.
        likelihood: That of the model's dimensionless training data.
    """
    # Front tracking replaces Rusanov's scheme, whose numerical diffusion is no evidence of f.
    test_solver = FrontTrackingSolver(smooth_fans=True) if solver.is_inviscid else solver
    forward_model = ForwardModel(test_solver, model.flux_model.nodes, model.training_experiments)
    draw_rows = np.unique(np.arange(_DRAW_COUNT) * len(theta) // _DRAW_COUNT)
    draws = model.build_ensemble(theta[draw_rows])
    resolvable_count = likelihood.weights.sum() / _OBSERVATIONS_PER_INTERVAL
    interval_count = int(np.clip(resolvable_count, _MIN_INTERVAL_COUNT, _MAX_INTERVAL_COUNT))

    mask = _compute_sensitive_mask(model, forward_model, draws, likelihood, interval_count)
    if not solver.is_inviscid and not mask.any():
        # Diffusion can hide a narrow bump while the overall shape is still determined.
        mask = _compute_sensitive_mask(
            model, forward_model, draws, likelihood, _COARSE_INTERVAL_COUNT
        )
    return _fill_gaps(mask | _compute_colocated_mask(model))


def find_intervals(c: Floats, mask: Mask) -> list[tuple[float, float]]:
    """Return the intervals of `c` in which `mask` is true, with limits midway between points."""
    transitions = np.flatnonzero(np.diff(np.concatenate([[0], mask, [0]])))
    edges = np.concatenate([c[:1], (c[1:] + c[:-1]) / 2, c[-1:]])
    return list(map(tuple, edges[transitions].reshape(-1, 2).tolist()))


def _compute_sensitive_mask(
    model: Model,
    forward_model: ForwardModel,
    draws: Ensemble,
    likelihood: Likelihood,
    interval_count: int,
) -> Mask:
    """Return where every perturbation by the nearest bump is significant, in the median draw."""
    flux_model, nodes = model.flux_model, model.flux_model.nodes
    centres = np.linspace(*flux_model.c_range, interval_count + 1)
    half_width = max(centres[1] - centres[0], _MIN_BUMP_HALF_WIDTH * (nodes[1] - nodes[0]))
    bumps = np.maximum(1 - ((nodes - centres[:, None]) / half_width) ** 2, 0) ** 2

    chi_squared = []
    for index in range(len(draws)):
        # The first member of `laws` is the unperturbed draw.
        laws = flux_model.perturb_law(draws.law.take(np.array([index])), bumps)
        predictions = forward_model(replace(draws.take(np.full(len(laws), index)), law=laws))
        changes = np.nan_to_num(predictions[1:] - predictions[0]) / model.observation_scales
        standardized = likelihood.remove_correlation(changes) / likelihood.sigma
        clipped = standardized.clip(-_MAX_STANDARDIZED_CHANGE, _MAX_STANDARDIZED_CHANGE)
        chi_squared.append(clipped**2 @ likelihood.weights)

    min_chi_squared = np.median(chi_squared, axis=0).reshape(-1, centres.size).min(axis=0)
    is_significant = (min_chi_squared > _MIN_CHI_SQUARED).astype(float)
    # A point midway between two centres counts if either does, whatever the rounding.
    return np.interp(flux_model.grid, centres, is_significant) > 0.5 - 1e-9


def _compute_colocated_mask(model: Model) -> Mask:
    """Return where enough flows were measured together with their c."""
    grid = model.flux_model.grid
    sorted_c = np.sort(model.training_data.colocated_c)
    half_width = np.ptp(model.flux_model.c_range) / _MAX_INTERVAL_COUNT / 2
    counts = sorted_c.searchsorted(grid + half_width) - sorted_c.searchsorted(grid - half_width)
    return counts >= _MIN_COLOCATED_COUNT


def _fill_gaps(mask: Mask) -> Mask:
    """Fill the narrow gaps that remain where the intervals of the two criteria nearly meet."""
    padded = np.pad(mask, _MAX_GAP_WIDTH)
    return mask | (padded[: -2 * _MAX_GAP_WIDTH] & padded[2 * _MAX_GAP_WIDTH :])
