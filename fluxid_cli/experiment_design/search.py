"""An evolution strategy on the unit cube, for a cost that is cheap, non-smooth and multimodal."""

from collections.abc import Callable

import numpy as np

from fluxid_cli.arrays import Floats

# All heuristic. A schedule is (initial, final): the search explores first, and refines last.
_UNIFORM_FRACTION = 0.2  # of the evaluations, at uniformly random points
_PARENT_COUNT_SCHEDULE = (16, 2)  # a parent is drawn from this many of the best points
_MUTATION_SCALE_SCHEDULE = (0.15, 0.01)  # in sides of the cube
_MUTATION_PROBABILITY = 0.3  # per coordinate: a layout is improved a few parts at a time
_MUTATION_DEGREES_OF_FREEDOM = 2  # of Student's t: heavy tails let a coordinate change basin
_MIN_SEPARATION = 0.1  # between two returned points, in the maximum norm


# Not SciPy's differential_evolution: at 400 evaluations, its bands averaged 16% to 26% wider.
def find_minima(
    compute_cost: Callable[[Floats], float],
    dimension_count: int,
    evaluation_count: int,
    max_point_count: int,
    rng: np.random.Generator,
) -> list[Floats]:
    """Return well-separated points of the unit cube with the lowest costs, best first.

    Args:
        compute_cost: The function to minimise, of a point (dimension_count,).
        dimension_count: The dimension of the cube.
        evaluation_count: The exact number of calls of `compute_cost`.
        max_point_count: The maximum number of points to return.
        rng: The source of the initial points and the mutations.
    """
    points = rng.random((evaluation_count, dimension_count))
    costs = np.full(evaluation_count, np.inf)
    uniform_count = max(int(_UNIFORM_FRACTION * evaluation_count), 1)
    for index in range(evaluation_count):
        if index >= uniform_count:
            progress = (index - uniform_count) / (evaluation_count - uniform_count)
            points[index] = _draw_offspring(points[:index], costs[:index], progress, rng)
        costs[index] = compute_cost(points[index])
    return _select_separated_points(points[costs.argsort()], max_point_count)


def _draw_offspring(
    points: Floats, costs: Floats, progress: float, rng: np.random.Generator
) -> Floats:
    """Mutate one of the best `points`. `progress`, from 0 to 1, indexes the schedules."""
    parent_count = min(round(_interpolate_schedule(_PARENT_COUNT_SCHEDULE, progress)), len(points))
    parent: Floats = points[rng.choice(np.argpartition(costs, parent_count - 1)[:parent_count])]
    is_mutated = rng.random(parent.size) < _MUTATION_PROBABILITY
    is_mutated[rng.integers(parent.size)] = True
    scale = _interpolate_schedule(_MUTATION_SCALE_SCHEDULE, progress)
    mutation = scale * rng.standard_t(_MUTATION_DEGREES_OF_FREEDOM, parent.size)
    offspring = np.where(is_mutated, parent + mutation, parent)
    return 1 - abs(offspring % 2 - 1)  # reflected at the faces of the cube


def _interpolate_schedule(schedule: tuple[float, float], progress: float) -> float:
    initial, final = schedule
    return initial * (final / initial) ** progress


def _select_separated_points(ranked_points: Floats, max_count: int) -> list[Floats]:
    selected: list[Floats] = []
    for point in ranked_points:
        if len(selected) == max_count:
            break
        if all(abs(point - other).max() > _MIN_SEPARATION for other in selected):
            selected.append(point)
    return selected
