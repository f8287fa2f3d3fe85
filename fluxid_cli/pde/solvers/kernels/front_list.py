"""The fronts of a piecewise constant solution, and the probes that read them.

Fronts form a doubly linked list in order of position, stored in an array of `FRONT_DTYPE`. The
two boundaries are stationary fronts with fixed indices.
"""

import numpy as np

from fluxid_cli.jit import compile_inline
from fluxid_cli.pde.solvers.kernel_inputs import decode_front_probe

LEFT_BOUNDARY = 0
RIGHT_BOUNDARY = 1

FRONT_DTYPE = np.dtype(
    [
        ("intercept", np.float64),  # the position, extrapolated back to t = 0
        ("speed", np.float64),
        ("state", np.float64),  # u on the right of the front
        ("spread_rate", np.float64),  # half-width gained per unit time, if fans are smoothed
        ("creation_time", np.float64),
        ("previous", np.uint32),
        ("next", np.uint32),
    ]
)


@compile_inline
def get_previous_front(fronts: np.ndarray, i: int) -> int:
    return np.intp(fronts[i]["previous"])  # type: ignore[return-value]


@compile_inline
def get_next_front(fronts: np.ndarray, i: int) -> int:
    return np.intp(fronts[i]["next"])  # type: ignore[return-value]


@compile_inline
def compute_front_position(fronts: np.ndarray, i: int, t: float) -> float:
    return fronts[i]["intercept"] + fronts[i]["speed"] * t


@compile_inline
def find_first_front(fronts: np.ndarray, i: int, t: float, x: float) -> int:
    """Return the first front, from front `i` on, whose position at time `t` is at least `x`."""
    while i != RIGHT_BOUNDARY and compute_front_position(fronts, i, t) < x:
        i = fronts[i]["next"]
    return i


@compile_inline
def compute_mean_state(fronts: np.ndarray, i: int, t: float, start: float, stop: float) -> float:
    """Return the mean of u over start <= x <= stop. `i` is the first front at or after `start`."""
    centre = (start + stop) / 2
    window_half_width = (stop - start) / 2
    previous = fronts[i]["previous"]
    if previous != LEFT_BOUNDARY and fronts[previous]["spread_rate"] > 0:
        i = previous  # its ramp may extend into the window
        previous = fronts[previous]["previous"]
    state = mean = fronts[previous]["state"]
    while i != RIGHT_BOUNDARY:
        front = fronts[i]
        x = compute_front_position(fronts, i, t)
        ramp_half_width = front["spread_rate"] * (t - front["creation_time"])
        fraction = _compute_right_fraction(centre - x, window_half_width, ramp_half_width)
        mean += (front["state"] - state) * fraction
        if x > stop:
            break
        state = front["state"]
        i = front["next"]
    return mean


@compile_inline
def _compute_right_fraction(
    offset: float, window_half_width: float, ramp_half_width: float
) -> float:
    """Return the fraction of a window, centred `offset` from a front, that is on its right.

    The front is a linear ramp, so this is the CDF of the sum of two uniform variables.
    """
    larger = max(window_half_width, ramp_half_width)
    smaller = min(window_half_width, ramp_half_width)
    distance = abs(offset)
    if distance == 0:
        return 0.5
    if distance >= larger + smaller:
        fraction = 1.0
    elif distance <= larger - smaller:
        fraction = 0.5 + distance / (2 * larger)
    else:
        fraction = 1 - (larger + smaller - distance) ** 2 / (8 * larger * smaller)
    return fraction if offset > 0 else 1 - fraction


@compile_inline
def find_front_crossing(fronts: np.ndarray, t: float, probe_type: int, level: float) -> float:
    """Return the outermost position at which u is above or below `level`, as `probe_type` says.

    If no state qualifies, the result is the boundary at which the search ends.
    """
    from_left, sign = decode_front_probe(probe_type)
    length = fronts[RIGHT_BOUNDARY]["intercept"]
    if from_left:
        i = np.uint32(LEFT_BOUNDARY)
        while i != RIGHT_BOUNDARY and sign * (fronts[i]["state"] - level) <= 0:
            i = fronts[i]["next"]
    else:
        i = np.uint32(RIGHT_BOUNDARY)
        while i != LEFT_BOUNDARY and sign * (fronts[fronts[i]["previous"]]["state"] - level) <= 0:
            i = fronts[i]["previous"]
    if i in (LEFT_BOUNDARY, RIGHT_BOUNDARY):
        return fronts[i]["intercept"]
    front = fronts[i]
    left_state = fronts[front["previous"]]["state"]
    ramp_coordinate = 2 * (level - left_state) / (front["state"] - left_state) - 1  # in [-1, 1]
    offset = ramp_coordinate * front["spread_rate"] * (t - front["creation_time"])
    return min(max(compute_front_position(fronts, i, t) + offset, 0.0), length)
