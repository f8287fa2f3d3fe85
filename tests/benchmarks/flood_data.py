"""Simulated core floods, from an independent solver on a grid that is refined at the outlet.

The solver upwinds each phase's mobility and takes backward Euler steps in the saturation. Run as a
script, this module writes the example files of docs/core-floods.md.
"""

from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

LENGTH = 0.08  # m
AREA = np.pi * 0.02**2  # m²
POROSITY = 0.25
PERMEABILITY = 100 * 9.869233e-16  # m², which is 100 mD
SEGMENT_COUNT = 4000
SATURATIONS = np.linspace(0, 1, SEGMENT_COUNT + 1)  # of the injected fluid

# Rows of the property tables.
INJECTED_MOBILITY, DISPLACED_MOBILITY, CAPILLARY_PRESSURE = range(3)

# Controls of the time stepping, all heuristic.
INITIAL_TIME_STEP = 1e-3  # s; also after each change of rate or fraction
MAX_STEP_GROWTH = 1.5
TARGET_CELL_CHANGE = 0.15  # of the saturation, summed over the cells, per step
MAX_NEWTON_ITERATIONS = 25
MAX_NEWTON_UPDATE = 0.05  # in saturation
NEWTON_TOLERANCE = 1e-7  # in saturation
MAX_ACCEPTED_UPDATE = 1e-5  # in saturation; a step that ends above it is repeated at a quarter size

PRODUCTION_NOISE_STD = 0.05  # cm³
PRESSURE_NOISE_STD = 0.01  # relative


class Truth(NamedTuple):
    """The true rock and fluid properties. The curves are tabulated on `SATURATIONS`."""

    injected: np.ndarray  # relative permeability
    displaced: np.ndarray  # relative permeability
    capillary: np.ndarray  # Pa
    viscosities: tuple = (1e-3, 5e-3)  # Pa s, of the injected and the displaced fluid
    initial: float = 0.2  # saturation


def build_corey_truth(exponents, end_points, residual=0.2, initial=0.2, pressure=1e5):
    """Return Corey curves, with a capillary pressure of the order of `pressure` (Pa)."""
    s = _normalize_saturations(initial, residual)
    injected = end_points[0] * s ** exponents[0]
    displaced = end_points[1] * (1 - s) ** exponents[1]
    return Truth(injected, displaced, pressure * _compute_capillary_shape(s), initial=initial)


def draw_truth(law, seed, has_capillarity=True):
    """Draw random curves of `law`: `corey`, or `let`, whose shape Corey's law cannot match."""
    rng = np.random.default_rng([seed, *law.encode()])
    initial = round(rng.uniform(0.12, 0.25), 3)
    s = _normalize_saturations(initial, residual=rng.uniform(0.12, 0.28))
    end_points = rng.uniform(0.25, 0.7), rng.uniform(0.7, 1)
    curves = []
    for saturation, end_point in zip((s, 1 - s), end_points, strict=True):
        exponent = rng.uniform(1.8, 3.6)
        let_term = rng.uniform(1.5, 4) * (1 - saturation) ** rng.uniform(1, 1.8)
        denominator = saturation**exponent + let_term if law == "let" else 1
        curves.append(end_point * saturation**exponent / denominator)
    capillary = 1e5 * (_compute_capillary_shape(s) + rng.uniform(-0.04, 0.04))
    if not has_capillarity:
        capillary = np.zeros_like(capillary)
    return Truth(*curves, capillary, initial=initial)


def _normalize_saturations(initial, residual):
    return ((SATURATIONS - initial) / (1 - initial - residual)).clip(0, 1)


def _compute_capillary_shape(s):
    return 0.08 / (s + 0.08) - 0.08 / (1.08 - s)


@numba.njit(cache=True, fastmath=True)
def _integrate_flood(tables, zero_pc_saturation, initial, faces, times, velocities, fractions):
    """Solve the two-phase flow equation in SI units.

    Args:
        tables: The two mobilities and Pc on `SATURATIONS`, shape (3, saturations).
        zero_pc_saturation: The saturation just beyond the outlet.
        initial: The uniform initial saturation.
        faces: The positions of the cell faces, shape (cells + 1,).
        times: The output times, shape (times,).
        velocities: The total Darcy velocity up to each output time.
        fractions: The injected fluid's fraction of the inflow up to each output time.

    Returns:
        The saturations, shape (times, cells), and the pressure drops, shape (times,).
    """
    widths = faces[1:] - faces[:-1]
    centres = np.append((faces[1:] + faces[:-1]) / 2, faces[-1])
    cell_count = widths.size

    def interpolate_table(row, c):
        index = min(max(int(c * SEGMENT_COUNT), 0), SEGMENT_COUNT - 1)
        weight = c * SEGMENT_COUNT - index
        return tables[row, index] + weight * (tables[row, index + 1] - tables[row, index])

    def compute_face_flow(left, right, j, u):
        """Return the injected fluid's flow out of cell j, and -dp/dx of the displaced fluid."""
        pc_left = interpolate_table(CAPILLARY_PRESSURE, left)
        pc_right = interpolate_table(CAPILLARY_PRESSURE, right)
        pc_gradient = (pc_right - pc_left) / (centres[j + 1] - centres[j])
        injected_left = interpolate_table(INJECTED_MOBILITY, left)
        displaced_left = interpolate_table(DISPLACED_MOBILITY, left)
        injected_upwind = left if u + displaced_left * pc_gradient >= 0 else right
        displaced_upwind = left if u - injected_left * pc_gradient >= 0 else right
        injected = interpolate_table(INJECTED_MOBILITY, injected_upwind)
        displaced = interpolate_table(DISPLACED_MOBILITY, displaced_upwind)
        total = injected + displaced + 1e-30
        flow = injected * (u + displaced * pc_gradient) / total
        if j == cell_count - 1 and not 0 <= flow <= u:  # neither fluid enters through the outlet
            flow = min(max(flow, 0.0), u)
            return flow, u / (displaced_left + 1e-30) if flow == 0 else u / total - pc_gradient
        return flow, (u - injected * pc_gradient) / total

    c = np.full(cell_count + 1, initial)
    c[-1] = zero_pc_saturation
    saturations = np.empty((times.size, cell_count))
    pressure_drops = np.empty(times.size)
    lower, diagonal, upper, residual = np.empty((4, cell_count))
    t = 0.0
    dt = INITIAL_TIME_STEP
    for i in range(times.size):
        u = velocities[i]
        if i and (u != velocities[i - 1] or fractions[i] != fractions[i - 1]):
            dt = INITIAL_TIME_STEP
        while t < times[i]:
            step = min(dt, times[i] - t)
            previous = c.copy()
            for _ in range(MAX_NEWTON_ITERATIONS):
                # Assemble the tridiagonal Jacobian by finite differences.
                inflow = u * fractions[i]
                d_inflow_left = d_inflow_right = 0.0
                for j in range(cell_count):
                    outflow = compute_face_flow(c[j], c[j + 1], j, u)[0]
                    d_left = (compute_face_flow(c[j] + 1e-8, c[j + 1], j, u)[0] - outflow) * 1e8
                    d_right = (compute_face_flow(c[j], c[j + 1] + 1e-8, j, u)[0] - outflow) * 1e8
                    storage = POROSITY * widths[j] / step
                    lower[j] = -d_inflow_left
                    diagonal[j] = storage + d_left - d_inflow_right
                    upper[j] = d_right
                    residual[j] = inflow - outflow - storage * (c[j] - previous[j])
                    inflow, d_inflow_left, d_inflow_right = outflow, d_left, d_right
                # Solve by the Thomas algorithm.
                for j in range(1, cell_count):
                    diagonal[j] -= lower[j] / diagonal[j - 1] * upper[j - 1]
                    residual[j] -= lower[j] / diagonal[j - 1] * residual[j - 1]
                update = max_update = 0.0
                for j in range(cell_count - 1, -1, -1):
                    update = (residual[j] - upper[j] * update) / diagonal[j]
                    c[j] += min(max(update, -MAX_NEWTON_UPDATE), MAX_NEWTON_UPDATE)
                    max_update = max(max_update, abs(update))
                if max_update < NEWTON_TOLERANCE:
                    break
            if max_update > MAX_ACCEPTED_UPDATE:
                c[:] = previous
                dt = step / 4
                continue
            t += step
            if step == dt:
                mean_change = np.sum(np.abs(c - previous)[:-1] * widths) / LENGTH
                target_step = step * TARGET_CELL_CHANGE / cell_count / (mean_change + 1e-12)
                dt = min(MAX_STEP_GROWTH * dt, target_step)
        entry_pressure = max(-interpolate_table(CAPILLARY_PRESSURE, c[0]), 0.0)
        drop = entry_pressure + compute_face_flow(c[0], c[1], 0, u)[1] * centres[0]
        for j in range(cell_count):
            drop += compute_face_flow(c[j], c[j + 1], j, u)[1] * (centres[j + 1] - centres[j])
        saturations[i] = c[:-1]
        pressure_drops[i] = drop
    return saturations, pressure_drops


def simulate_flood(truth, hours, rates, fractions=1.0, cells=240):
    """Simulate a flood in which each rate (cm³/h) and fraction holds up to its time in `hours`.

    Returns:
        The cell centres (cm), the saturations with shape (times, cells), the produced volumes
        (cm³) and the pressure drops (bar).
    """
    relative_faces = np.linspace(0, 1, cells + 1)
    if truth.capillary.any():  # resolve the capillary end effect
        relative_faces = relative_faces + 0.9 * relative_faces**4 * (1 - relative_faces)
    faces = LENGTH * relative_faces
    mobilities = [
        PERMEABILITY * relperm / viscosity
        for relperm, viscosity in zip(truth[:2], truth.viscosities, strict=True)
    ]
    zero_pc_saturation = max(SATURATIONS[np.argmax(truth.capillary <= 0)], truth.initial)
    saturations, pressure_drops = _integrate_flood(
        np.array([*mobilities, truth.capillary]),
        zero_pc_saturation,
        truth.initial,
        faces,
        3600 * hours,
        rates / 3.6e9 / AREA,
        fractions * np.ones(hours.size),
    )
    produced = 1e6 * AREA * POROSITY * (saturations - truth.initial) @ np.diff(faces)
    return 50 * (faces[1:] + faces[:-1]), saturations, produced, pressure_drops / 1e5


def build_schedule(rates, end_times, readings_per_rate=40):
    """Return the times of the readings (h), and the rate that holds up to each."""
    start_times = [0, *end_times[:-1]]
    hours = [
        np.linspace(start, end, readings_per_rate + 1)[1:]
        for start, end in zip(start_times, end_times, strict=True)
    ]
    return np.concatenate(hours), np.repeat(np.array(rates, float), readings_per_rate)


ONE_RATE = build_schedule([30], [5], 150)
FIVE_RATES = build_schedule([1, 5, 20, 80, 300], [14, 19, 22, 24.5, 26])
RECIPE_TRUTH = build_corey_truth((3, 2.2), (0.45, 0.9))  # as stated in docs/core-floods.md
RECIPE_CELL_COUNT = 160


def write_data_files(directory, truth, hours, rates, seed, cells=240):
    """Write a noisy flood to `directory` as history.csv and pc.csv. Return the true saturations."""
    directory = Path(directory)
    rng = np.random.default_rng(seed)
    _, saturations, produced, pressure_drops = simulate_flood(truth, hours, rates, cells=cells)
    _write_csv(
        directory / "history.csv",
        "time [h],water in [cm3],oil out [cm3],dp [bar]",
        "%.7g",
        hours,
        np.cumsum(rates * np.diff(hours, prepend=0)),
        produced + rng.normal(0, PRODUCTION_NOISE_STD, hours.size),
        pressure_drops * rng.normal(1, PRESSURE_NOISE_STD, hours.size),
    )
    c = np.linspace(truth.initial, SATURATIONS[truth.displaced > 0][-1], 60)
    capillary_bars = np.interp(c, SATURATIONS, truth.capillary) / 1e5
    _write_csv(directory / "pc.csv", "c,pc [bar]", "%.6g", c, capillary_bars)
    return saturations


def write_case(directory, truth, hours, rates, seed, capillary=None, cells=240):
    """Write the files of `write_data_files`, and a case.yaml that refers to them.

    `capillary` is the case's `capillary_pressure`, or `inferred` to omit that key. By default it is
    the true table. Returns the path of the case and the true saturations.
    """
    saturations = write_data_files(directory, truth, hours, rates, seed, cells)
    capillary = capillary or ("pc.csv" if truth.capillary.any() else "none")
    injected, displaced = (1e3 * viscosity for viscosity in truth.viscosities)
    lines = [
        "field: coreflood",
        "core: {length: 8 cm, diameter: 4 cm, porosity: 0.25, permeability: 100 mD}",
        f"viscosity: {{injected: {injected:g} cP, displaced: {displaced:g} cP}}",
    ]
    if capillary != "inferred":
        lines.append(f"capillary_pressure: {capillary}")
    initial_state = f"{{levels: [{truth.initial}]}}"
    lines.append(f"experiments: [{{file: history.csv, initial_state: {initial_state}}}]")
    case_path = Path(directory) / "case.yaml"
    case_path.write_text("\n".join(lines) + "\n")
    return case_path, saturations


def _write_csv(path, header, number_format, *columns):
    np.savetxt(path, np.column_stack(columns), number_format, ",", header=header, comments="")


if __name__ == "__main__":
    write_data_files(".", RECIPE_TRUTH, *FIVE_RATES, seed=0, cells=RECIPE_CELL_COUNT)
