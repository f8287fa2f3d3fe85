"""The uniform grid of the finite-volume schemes: allocation, initial condition and probes.

Positions are in cell widths from the left boundary, so cell j covers [j, j + 1].
"""

import math
from typing import Any

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.jit import compile_inline, compile_kernel
from fluxid_cli.pde.solvers.kernel_inputs import KernelInputs, decode_front_probe
from fluxid_cli.pde.solvers.kernels.simd import LANES

# The index of the first cell in a padded array. The element before it is a ghost cell.
FIRST_CELL = LANES
_CACHE_LINE_BYTES = 64
# In cell widths; a margin for rounding. A breakpoint this close to a face mixes neither cell.
_FACE_TOLERANCE = 1e-9
# In cell widths; heuristic. The width of a jump after the scheme has smeared it.
_SMEARED_JUMP_WIDTH = 4


@compile_kernel
def allocate_aligned(size: int, dtype: Any) -> Floats:
    """Return `size` zeros that start on a cache line, so that no vector straddles two lines."""
    buffer = np.zeros(size + LANES, dtype)
    misalignment = np.intp(buffer.ctypes.data) % _CACHE_LINE_BYTES
    start = (_CACHE_LINE_BYTES - misalignment) % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + size]


@compile_inline
def fill_initial_cells(inputs: KernelInputs, cells: Floats) -> None:
    """Set `cells` to the cell averages of the piecewise constant initial condition."""
    values, breakpoints = inputs.initial_values, inputs.initial_breakpoints
    inverse_dx = cells.size / inputs.length
    piece = 0
    for j in range(cells.size):
        mean = values[piece]
        while (
            piece < breakpoints.size and breakpoints[piece] * inverse_dx < j + 1 - _FACE_TOLERANCE
        ):
            right_fraction = j + 1 - breakpoints[piece] * inverse_dx
            mean += (values[piece + 1] - values[piece]) * min(right_fraction, 1.0)
            mean = values[piece + 1] if right_fraction > 1 - _FACE_TOLERANCE else mean
            piece += 1
        cells[j] = mean


@compile_inline
def compute_window_mean(cells: Floats, centre: float, width: float) -> float:
    """Return the mean over a window that is at least one cell wide, clipped to the domain.

    A window of one cell gives linear interpolation between the cell centres.
    """
    half_width = max(width, 1.0) / 2
    start = max(centre - half_width, 0.0)
    stop = min(centre + half_width, cells.size)
    total = 0.0
    for j in range(int(start), math.ceil(stop)):
        total += cells[j] * (min(stop, j + 1.0) - max(start, j))
    return total / (stop - start)


@compile_inline
def find_grid_crossing(
    cells: Floats, start: int, stop: int, probe_type: int, level: float
) -> float:
    """Return the outermost position at which u is above or below `level`, as `probe_type` says.

    u is linear between cell centres, and must be constant on each side of `cells[start:stop]`.
    If no cell qualifies, the result is the boundary at which the search ends.
    """
    from_left, sign = decode_front_probe(probe_type)
    first = max(start - 1, 0)
    last = min(stop, cells.size - 1)
    j, final_cell, step = (first, last, 1) if from_left else (last, first, -1)
    if sign * (cells[j] - level) > 0:
        return 0.0 if from_left else float(cells.size)
    while j != final_cell:
        if sign * (cells[j + step] - level) > 0:
            return j + 0.5 + step * (level - cells[j]) / (cells[j + step] - cells[j])
        j += step
    return float(cells.size) if from_left else 0.0


@compile_inline
def locate_grid_front(cells: Floats, probe_type: int, level: float) -> float:
    """Return `find_grid_crossing`, corrected where the crossing lies in a smeared jump.

    A level near one side of such a jump is crossed almost a cell away from the jump. The result
    is then the position of the sharp jump that has the same mass. The correction fades out as u
    varies more outside the jump, so that the result is continuous.
    """
    size = cells.size
    crossing = find_grid_crossing(cells, 0, size, probe_type, level)
    if not 0 < crossing < size:
        return crossing
    from_left, _ = decode_front_probe(probe_type)
    unclipped_first = int(crossing - 0.5) - (1 if from_left else 2)
    first = max(unclipped_first, 0)
    last = min(unclipped_first + _SMEARED_JUMP_WIDTH, size - 1)
    jump = cells[last] - cells[first]
    outer_variation = abs(cells[first] - cells[max(first - 2, 0)])
    outer_variation += abs(cells[last] - cells[min(last + 2, size - 1)])
    if not 2 * outer_variation < abs(jump):  # comparably steep outside: the grid resolves it
        return crossing
    jump_position = float(last)
    for j in range(first + 1, last):
        jump_position -= (cells[j] - cells[first]) / jump
    weight = min(2 - 4 * outer_variation / abs(jump), 1.0)
    return crossing + weight * (jump_position - crossing)
