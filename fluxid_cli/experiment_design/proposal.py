"""Proposes a layout, without access to any true flux.

1. Search: minimise the estimated width of the band, which gives a few finalists.
2. Selection: simulate fits for each finalist, and take the one with the lowest flux error.
3. Evaluation: simulate fits for that layout and for the baseline, which gives the error ratio.

Each stage has separate flux samples, so that selection bias does not carry over to the next.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.experiment_design.band_estimator import (
    BAND_WIDTH_IN_STDS,
    ENSEMBLE_SIZE,
    BandEstimator,
)
from fluxid_cli.experiment_design.flux_samples import FluxSamples, compute_geometric_mean_rms
from fluxid_cli.experiment_design.layouts import Layout, LayoutSpace, PositionConstraints
from fluxid_cli.experiment_design.preposterior import ErrorRatio, SimulatedFits, simulate_fits
from fluxid_cli.experiment_design.problem import DesignProblem
from fluxid_cli.experiment_design.search import find_minima
from fluxid_cli.experiment_design.simulator import (
    build_forward_model,
    build_simulator,
    stack_tables,
)
from fluxid_cli.formatting import format_count
from fluxid_cli.inference.flux_constraints import build_interpolation_matrix
from fluxid_cli.progress import ProgressCallback

# All heuristic.
_MAX_FINALISTS = 6
_MIN_CANDIDATES_PER_FINALIST = 100
_FULL_BUDGET_CANDIDATES = 400  # with fewer candidates, the sample counts shrink in proportion
_MIN_SAMPLE_COUNT = 16  # flux samples per stage, below which they do not shrink
_SELECTION_STEPS = 400  # per chain: enough to rank layouts
_EVALUATION_STEPS = 1600  # per chain: enough to approach the full width of a band
_EXTRA_SENSOR_COUNT = 3  # enough to show diminishing returns
_EXTRA_SENSOR_GRID_SIZE = 21  # positions that are tried for each


class _Budget(NamedTuple):
    """The number of flux samples in each stage, and the iterations of the band estimate."""

    search_samples: int
    selection_samples: int
    evaluation_samples: int
    iteration_count: int

    @classmethod
    def from_problem(cls, problem: DesignProblem, candidate_count: int) -> Self:
        full = _VISCOUS_BUDGET if len(problem.law.terms) > 1 else _INVISCID_BUDGET
        fraction = min(1, candidate_count / _FULL_BUDGET_CANDIDATES)

        def scale_count(count: int) -> int:
            return max(min(count, _MIN_SAMPLE_COUNT), int(fraction * count))

        return cls(
            scale_count(full.search_samples),
            scale_count(full.selection_samples),
            scale_count(full.evaluation_samples),
            full.iteration_count,
        )


# Heuristic. Diffusion makes the data nearly linear in f, so that the samples differ less, and it
# makes each solve more expensive.
_INVISCID_BUDGET = _Budget(32, 128, 256, iteration_count=2)
_VISCOUS_BUDGET = _Budget(8, 24, 64, iteration_count=1)


class Proposal(NamedTuple):
    """A layout and its expected performance. Widths are of the 90% band, in model units of f."""

    layout: Layout
    error_ratio: ErrorRatio  # of a repeat of the baseline, over `layout`
    trial_count: int  # simulated fits per layout behind `error_ratio`
    prior_widths: Floats  # (trials, grid): before the experiment
    baseline_widths: Floats  # (trials, grid): after a repeat of the baseline
    proposed_widths: Floats  # (trials, grid): after `layout`
    extra_sensor_positions: Floats  # (additions,): the best further sensors, in order
    extra_sensor_widths: Floats  # (additions,): the mean width after each addition


def estimate_search_seconds(
    problem: DesignProblem, space: LayoutSpace, candidate_count: int
) -> float:
    """Estimate the run time of `propose_layout`, from the cost of a solve at the cube's centre."""
    layout = space.decode_layout(np.full(space.dimension_count, 0.5))
    forward_model = build_forward_model(problem, layout.build_experiment(problem.settings))
    budget = _Budget.from_problem(problem, candidate_count)
    solve_count = (
        candidate_count * budget.search_samples * budget.iteration_count * ENSEMBLE_SIZE
        + _MAX_FINALISTS * budget.selection_samples * _SELECTION_STEPS
        + 2 * budget.evaluation_samples * _EVALUATION_STEPS
    )
    return solve_count * forward_model.seconds_per_member


def propose_layout(
    problem: DesignProblem,
    space: LayoutSpace,
    grid: Floats,
    candidate_count: int,
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> Proposal:
    """Find the layout with the lowest expected flux error, and compare it with the baseline.

    Args:
        problem: The flux draws, and the settings that every layout has in common.
        space: The feasible layouts.
        grid: (points,): the values of c at which the error and the band are measured.
        candidate_count: The number of layouts that the search evaluates.
        rng: The source of all random numbers.
        progress: Receives the name of the stage.
    """
    budget = _Budget.from_problem(problem, candidate_count)
    search_samples, selection_samples, evaluation_samples = _draw_stage_samples(
        problem, budget, grid, rng
    )
    estimator = BandEstimator(search_samples, budget.iteration_count, rng)
    # Layouts that are compared with each other use common random numbers.
    selection_seed, evaluation_seed = rng.integers(2**32, size=2)

    def estimate_width(layout: Layout) -> float:
        widths = estimator.estimate_widths(build_simulator(problem, layout))
        return compute_geometric_mean_rms(widths)

    def compute_selection_error(layout: Layout) -> float:
        fits = _fit_layout(problem, layout, selection_samples, _SELECTION_STEPS, selection_seed)
        return compute_geometric_mean_rms(fits.errors[:, None])

    finalists = _search_finalists(space, estimate_width, candidate_count, rng, progress)
    progress.update_progress(f"simulating fits for {format_count(len(finalists), 'layout')}", 1)
    best = min(finalists, key=compute_selection_error) if len(finalists) > 1 else finalists[0]
    baseline_fits, proposed_fits = (
        _fit_layout(problem, layout, evaluation_samples, _EVALUATION_STEPS, evaluation_seed)
        for layout in (problem.baseline, best)
    )

    extra_positions, extra_widths = _select_extra_sensors(best, space.sensors, estimate_width)
    # The estimator gives the relative change, and the simulated fits give the level.
    proposed_width = compute_geometric_mean_rms(proposed_fits.widths)
    return Proposal(
        layout=best,
        error_ratio=ErrorRatio.from_errors(baseline_fits.errors, proposed_fits.errors),
        trial_count=budget.evaluation_samples,
        prior_widths=_compute_prior_widths(evaluation_samples),
        baseline_widths=baseline_fits.widths,
        proposed_widths=proposed_fits.widths,
        extra_sensor_positions=extra_positions,
        extra_sensor_widths=extra_widths / estimate_width(best) * proposed_width,
    )


def _draw_stage_samples(
    problem: DesignProblem, budget: _Budget, grid: Floats, rng: np.random.Generator
) -> list[FluxSamples]:
    """Return the samples of the three stages, which overlap only if there are too few draws."""
    tables = stack_tables(problem.law)
    diffusion_size = tables.shape[1] - problem.nodes.size
    interpolation_matrix = build_interpolation_matrix(problem.nodes, grid)
    grid_matrix = np.pad(interpolation_matrix, ((0, diffusion_size), (0, 0)))
    counts = budget.search_samples, budget.selection_samples, budget.evaluation_samples
    shuffled = np.resize(rng.permutation(problem.target_indices), sum(counts))
    return [
        FluxSamples.from_prior_draws(
            tables[indices], tables[problem.select_prior_indices(indices)], grid_matrix
        )
        for indices in np.split(shuffled, np.cumsum(counts[:2]))
    ]


def _search_finalists(
    space: LayoutSpace,
    estimate_width: Callable[[Layout], float],
    candidate_count: int,
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> list[Layout]:
    evaluation_counter = itertools.count(1)

    def compute_cost(point: Floats) -> float:
        fraction = next(evaluation_counter) / candidate_count
        progress.update_progress(f"searching, {int(fraction * 10) * 10}%", fraction)
        return estimate_width(space.decode_layout(point))

    finalist_count = min(max(candidate_count // _MIN_CANDIDATES_PER_FINALIST, 1), _MAX_FINALISTS)
    points = find_minima(compute_cost, space.dimension_count, candidate_count, finalist_count, rng)
    return [space.decode_layout(point) for point in points]


def _fit_layout(
    problem: DesignProblem, layout: Layout, samples: FluxSamples, step_count: int, seed: int
) -> SimulatedFits:
    simulate = build_simulator(problem, layout)
    return simulate_fits(samples, simulate, step_count, np.random.default_rng(seed))


def _compute_prior_widths(samples: FluxSamples) -> Floats:
    variance = (samples.grid_modes**2).sum(axis=1) + samples.truncated_variance
    return BAND_WIDTH_IN_STDS * np.sqrt(variance)


def _select_extra_sensors(
    layout: Layout, constraints: PositionConstraints, estimate_width: Callable[[Layout], float]
) -> tuple[Floats, Floats]:
    """Add sensors greedily. Return their positions, and the estimated width after each."""
    grid = np.linspace(constraints.low, constraints.high, _EXTRA_SENSOR_GRID_SIZE).tolist()
    positions = []
    widths = []
    for _ in range(_EXTRA_SENSOR_COUNT):
        candidates = [
            layout._replace(sensors=(*layout.sensors, position))
            for position in grid
            if abs(np.subtract(layout.sensors, position)).min() >= constraints.min_gap
        ]
        if not candidates:
            break
        width, layout = min((estimate_width(candidate), candidate) for candidate in candidates)
        positions.append(layout.sensors[-1])
        widths.append(width)
    return np.array(positions), np.array(widths)
