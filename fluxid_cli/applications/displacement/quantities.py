"""The front of a displacement, by Welge's (1952) tangent construction."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.model.quantities import EVALUATION_POINT_COUNT, DerivedQuantity, FluxPosterior
from fluxid_cli.pde.boundary_conditions import BoundaryType
from fluxid_cli.pde.scenario import Scenario

# Values of c between the resident and the injected fluid, at which the hull of f is computed.
_HULL_POINT_COUNT = EVALUATION_POINT_COUNT // 2
# Fraction of that interval: about two node spacings. A smaller shock is not a front.
_MIN_FRONT_JUMP = 0.05
# Heuristic: shocks that are faster than this fraction of the leading one form one front with it.
_MIN_MERGED_SPEED_RATIO = 0.8
# Fraction of that interval. Heuristic: the front starts where the initial c differs by more.
_MIN_INITIAL_JUMP = 0.125
# Heuristic: slower draws are raised to this quantile of the speed. One nearly stationary draw would
# otherwise dominate the mean breakthrough time.
_MIN_SPEED_QUANTILE = 0.02
_MIN_RELATIVE_SPEED = 1e-6  # fraction of the typical wave speed; keeps that time finite
# A law's formula is exact between the nodes, so its tangent is refined with this many more steps.
_PARAMETRIC_REFINEMENT = 8
_COLLINEARITY_TOLERANCE = 1e-12  # relative to max |f|


def compute_displacement_quantities(posterior: FluxPosterior) -> dict[str, DerivedQuantity]:
    """Return the front between the injected fluid and the one at the first experiment's outlet.

    - `front_value`: c just behind the front.
    - `front_speed`: its signed speed, at the first rate that is not zero.
    - `breakthrough_time`: when it reaches the outlet, under the experiment's rate schedule.

    Returns no quantities if the experiment has only one value of c.
    """
    scenario = posterior.experiments[0].scenario
    direction = 1 if np.mean(posterior.f[:, -1] - posterior.f[:, 0]) >= 0 else -1
    resident_c = scenario.initial.values[::direction][-1]
    injected_c, max_flux = _find_injected_state(scenario, direction, resident_c, posterior.c[-1])
    if injected_c == resident_c:
        return {}

    c = np.linspace(resident_c, injected_c, _HULL_POINT_COUNT)
    fronts = []
    for f in direction * posterior.evaluate_flux(c):
        # A prescribed inflow raises c only to the lowest value that carries it.
        point_count = max(np.sum(f < max_flux), 1) + 1
        fronts.append(_find_main_front(f[:point_count] / (injected_c - resident_c)))
    end_indices, slopes = np.transpose(fronts)

    tangent_c = _refine_tangent_points(
        posterior, resident_c, injected_c, c[end_indices.astype(int)]
    )
    front_c = posterior.flux_model.correct_c(tangent_c, posterior.ensemble.parameters)

    unit_rate_speed = slopes * (c.size - 1)
    min_speed = max(
        np.quantile(unit_rate_speed, _MIN_SPEED_QUANTILE),
        _MIN_RELATIVE_SPEED * posterior.flux_model.speed,
    )
    distance = _compute_travel_distance(scenario, direction, resident_c, injected_c)
    unit_rate_time = distance / np.maximum(unit_rate_speed, min_speed)
    breakthrough_time = _invert_cumulative_rate(scenario, unit_rate_time)
    rates, _ = scenario.rate.get_segments(scenario.start_time, np.inf)
    front_speed = direction * (unit_rate_speed * rates[np.argmax(rates > 0)])

    is_identifiable = posterior.is_identifiable_at(front_c) or posterior.is_parametric
    return {
        "front_value": DerivedQuantity(front_c, "c", is_identifiable),
        "front_speed": DerivedQuantity(front_speed, "velocity", is_identifiable),
        "breakthrough_time": DerivedQuantity(breakthrough_time, "t", is_identifiable),
    }


def _find_injected_state(
    scenario: Scenario, direction: int, resident_c: float, c_max: float
) -> tuple[float, float]:
    """Return the inlet or initial c that is farthest from `resident_c`, and the inflow.

    The inflow is the first prescribed flux per unit rate, along `direction`. It is infinite if the
    inlet prescribes no flux.
    """
    inlet = scenario.left if direction > 0 else scenario.right
    candidates = np.append(inlet.c_values, scenario.initial.values[::direction])
    rates, durations = scenario.rate.get_segments(scenario.start_time, np.inf)
    inflow = np.inf
    if inlet.type == BoundaryType.PRESCRIBED_FLUX and rates.any():
        flow_start_time = scenario.start_time + durations[: np.argmax(rates > 0)].sum()
        inflow = direction * float(inlet.series(flow_start_time) / scenario.rate(flow_start_time))
        candidates = np.append(c_max, candidates)
    return candidates[abs(candidates - resident_c).argmax()], inflow


def _compute_travel_distance(
    scenario: Scenario, direction: int, resident_c: float, injected_c: float
) -> float:
    """Return the distance to the outlet from the last initial jump, or else from the inlet."""
    values, breakpoints = (array[::direction] for array in scenario.initial)
    inlet_x, outlet_x = scenario.domain[::direction]
    min_jump = _MIN_INITIAL_JUMP * abs(injected_c - resident_c)
    displaced_segments = np.flatnonzero(abs(values - resident_c) > min_jump)
    start_x = breakpoints[displaced_segments[-1]] if displaced_segments.size else inlet_x
    return abs(outlet_x - start_x)


def _invert_cumulative_rate(scenario: Scenario, targets: Floats) -> Floats:
    """Return the times at which ∫ q dt from the start reaches `targets`, or q stops for good."""
    rates, durations = scenario.rate.get_segments(scenario.start_time, np.inf)
    durations[-1] = targets.max() / rates[-1] if rates[-1] else 0
    cumulative_rate = np.append(0, np.cumsum(rates * durations))
    elapsed_time = np.append(0, np.cumsum(durations))
    return scenario.start_time + np.interp(targets, cumulative_rate, elapsed_time)


def _refine_tangent_points(
    posterior: FluxPosterior, resident_c: float, injected_c: float, vertices: Floats
) -> Floats:
    """Move each draw's hull vertex to the maximum of a parabola through three chord slopes.

    The hull of a table has vertices only at nodes, so all draws could otherwise have the same one.
    """
    step = np.diff(posterior.flux_model.nodes)[0]
    if posterior.is_parametric:
        step /= _PARAMETRIC_REFINEMENT
    is_interior = (abs(vertices - resident_c) > 1.5 * step) & (abs(injected_c - vertices) >= step)
    refined = vertices.copy()
    for vertex in np.unique(vertices[is_interior]):
        rows = vertices == vertex
        c = vertex + step * np.arange(-1, 2)
        f = posterior.evaluate_flux(np.append(resident_c, c))[rows]
        left, centre, right = abs((f[:, 1:] - f[:, :1]) / (c - resident_c)).T
        is_maximum = (centre > left) & (centre > right)
        curvature = np.where(is_maximum, left - 2 * centre + right, -np.inf)
        refined[rows] += step * (left - right) / (2 * curvature)
    return refined


def _find_main_front(f: Floats) -> tuple[int, float]:
    """Return the end index, and the slope per index, of the first large chord of the hull of f.

    A free curve may send a trace of the injected fluid ahead of its shock, which is not the front.
    """
    hull = _compute_concave_hull(f)
    slopes = np.diff(f[hull]) / np.diff(hull)
    advancing_jumps = np.where(slopes > 0, np.diff(hull), 0)
    min_jump = max(advancing_jumps.max() / 2, _MIN_FRONT_JUMP * f.size)
    large_chords = np.flatnonzero(advancing_jumps > min_jump)
    chord = 0
    if large_chords.size:
        min_slope = _MIN_MERGED_SPEED_RATIO * slopes[large_chords[0]]
        chord = large_chords[slopes[large_chords] > min_slope][-1]
    return hull[chord + 1], slopes[chord]


def _compute_concave_hull(f: Floats) -> list[int]:
    """Return the indices of the vertices of the upper concave hull of evenly spaced values."""
    values = f.tolist()
    tolerance = _COLLINEARITY_TOLERANCE * abs(f).max()
    hull = [0]
    for index, value in enumerate(values[1:], 1):
        while len(hull) > 1:
            previous, last = hull[-2:]
            slope_to_last = (values[last] - values[previous]) / (last - previous)
            slope_to_new = (value - values[previous]) / (index - previous)
            if slope_to_last > slope_to_new + tolerance:
                break
            hull.pop()
        hull.append(index)
    return hull
