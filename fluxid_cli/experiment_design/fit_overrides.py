"""Translates a fitted experiment into the config overrides of a simulated one."""

from typing import Any

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.config.overrides import Override
from fluxid_cli.model.components.source import KNOT_COUNT
from fluxid_cli.model.observations import PointValue
from fluxid_cli.model.units import get_unit
from fluxid_cli.pde.boundary_conditions import (
    SERIES_BOUNDARY_TYPES,
    BoundaryCondition,
    BoundaryType,
)
from fluxid_cli.pde.flux_laws import FLUX_LAWS
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.terms import ConservationLaw
from fluxid_cli.results.stored_fit import StoredFit

# Limits on the size of the simulated experiment; heuristic.
_MAX_TIME_COUNT = 50
_MAX_SENSOR_COUNT = 30
_MAX_LEVEL_COUNT = 12  # an initial state with more levels is a measured profile
_MAX_BOUNDARY_STEPS = 100
# Heuristic, and well within the limits of `fluxid run`.
_MAX_SPEED_RATIO = 10  # the fastest wave speed, over `prior.speed`
_MIN_RELATIVE_NOISE = 1e-5  # of the range of c

_DEFAULT_SENSOR_COUNT = 4  # for a fit without sensors of c: the default of `design.sensors`
_DIFFUSION_STRIDE = 20  # grid points per tabulated value; heuristic: D is smooth
# Copied key by key, not by the field's name, because the user may have defined the field.
_FIELD_CONSTRAINT_KEYS = ("from_zero", "sign", "slows", "settles", "walls")


def build_run_overrides(fit: StoredFit) -> list[Override]:
    """Return overrides of `fluxid run` that simulate `fit`, with its mean flux as the truth."""
    metrics = fit.result.metrics
    scenario = fit.scenario
    low, high = scenario.c_range
    duration = float(fit.times[-1] - scenario.start_time)
    levels, edges = _select_initial_state(fit)
    max_speed = float(abs(fit.result["band"]["speed_mean"]).max())
    max_speed /= get_unit(metrics.units, "speed")["factor"]
    values = {
        "experiment": "realistic",
        "truth": "table",
        "truth.path": str(fit.result.folder.absolute() / "flux.csv"),
        "domain": list(scenario.domain),
        "c_range": [low, high],
        "prior.speed": max(fit.speed, max_speed / _MAX_SPEED_RATIO),
        "boundary.left": build_boundary_config(fit.reusable_scenario.left, scenario.start_time),
        "boundary.right": build_boundary_config(fit.reusable_scenario.right, scenario.start_time),
        "initial_state.levels": levels.tolist(),
        "initial_state.edges": edges.tolist(),
        "observations": "sensors_only",
        "observations.sensors": _select_sensor_positions(fit).tolist(),
        "observations.width": min(float(np.median(fit.ensemble.sensor_width)), scenario.length),
        "observations.interval": duration / min(fit.times.size, _MAX_TIME_COUNT),
        "observations.horizon": duration,
        "train_until": duration,
        "noise.sigma": max(fit.noise_std, _MIN_RELATIVE_NOISE * (high - low)),
        **_build_model_config(fit),
    }
    return [Override(key, value) for key, value in values.items()]


def describe_substitutions(fit: StoredFit) -> list[str]:
    """Return one note for each difference between the simulated experiment and the fitted one."""
    notes = []
    for side in ("left", "right"):
        boundary = getattr(fit.reusable_scenario, side)
        if boundary is not getattr(fit.scenario, side):
            notes.append(
                f"The {side} boundary is simulated as open: its measurements were outflow."
            )
        elif boundary.series.values.size > _MAX_BOUNDARY_STEPS:
            notes.append(
                f"The time series at the {side} boundary is averaged into at most "
                f"{_MAX_BOUNDARY_STEPS} steps."
            )
    operators = [operator for operator, _ in fit.observations.group_by_operator()]
    ignored = sorted({operator.noise_group for operator in operators if operator != PointValue()})
    if ignored:
        notes.append(
            f"A design simulates only sensors of c, not the fit's {' and '.join(ignored)}."
        )
    if not fit.sensor_positions.size:
        notes.append(
            "The fit had no sensors of c. The repeat that the design is compared with has "
            f"{_DEFAULT_SENSOR_COUNT}, evenly spaced, with an assumed noise level."
        )
    return notes


def build_boundary_config(boundary: BoundaryCondition, start_time: float) -> Any:
    """Return the value of `boundary.left` or `boundary.right`, with times from `start_time`.

    A long series is averaged over blocks of steps, which conserves its integral over time.
    """
    if boundary.type in (BoundaryType.OUTFLOW, BoundaryType.ZERO_FLUX):
        return boundary.type.label
    values = boundary.series.values
    if boundary.type == BoundaryType.DIRICHLET and values.size == 1:
        return values.item()
    step_starts = np.append(0, boundary.series.breakpoints - start_time)
    step_ends = np.append(step_starts[1:], np.inf)
    step_indices = np.flatnonzero(step_ends > 0)
    block_indices = _subsample_array(step_indices, _MAX_BOUNDARY_STEPS)
    times = np.append(0, step_starts[block_indices[1:]])
    integrals = boundary.series.integrate_between(start_time, start_time + times)
    means = np.append(np.diff(integrals) / np.diff(times), values[block_indices[-1]])
    block_values = np.clip(_round_significant(means, 4), values.min(), values.max())
    keys = {boundary_type: key for key, boundary_type in SERIES_BOUNDARY_TYPES.items()}
    return {"times": _round_significant(times, 7), keys[boundary.type]: block_values.tolist()}


def _select_initial_state(fit: StoredFit) -> tuple[Floats, Floats]:
    """Return the levels and edges of the fit, or a single jump across the range of c.

    The jump replaces a measured profile, which cannot be prepared in an experiment.
    """
    levels, edges = fit.scenario.initial
    is_stated = bool(fit.result.config["initial_state"]["levels"])
    if levels.size <= _MAX_LEVEL_COUNT and (is_stated or levels[0] != levels[-1]):
        return levels, edges
    low, high = fit.scenario.c_range
    metrics = fit.result.metrics
    if (metrics.field or {}).get("settles") and metrics.identifiable_intervals:
        # The `c_range` of a suspension extends beyond its densest sediment.
        max_identifiable = metrics.identifiable_intervals[-1][1]
        high = min(_round_significant(np.array([max_identifiable]))[0], high)
    return np.array([high, low]), np.array([np.mean(fit.scenario.domain)])


def _select_sensor_positions(fit: StoredFit) -> Floats:
    if not fit.sensor_positions.size:
        return np.linspace(*fit.scenario.domain, _DEFAULT_SENSOR_COUNT + 2)[1:-1]
    return _subsample_array(fit.sensor_positions, _MAX_SENSOR_COUNT)


def _build_model_config(fit: StoredFit) -> dict[str, Any]:
    """Return the keys of the field's constraints, the law, its other terms and the solver."""
    result = fit.result
    field = result.metrics.field or {}
    config = {f"field.{key}": field[key] for key in _FIELD_CONSTRAINT_KEYS if field.get(key)}
    if result.metrics.law in FLUX_LAWS:
        config["law"] = result.metrics.law
    flux_factor = get_unit(result.metrics.units, "flux")["factor"]
    if flux_factor != 1:
        config["truth.scale"] = 1 / flux_factor
    if "diffusion" in result:
        diffusion = result["diffusion"]["mean"][::_DIFFUSION_STRIDE]
        config["truth.diffusion"] = _round_significant(diffusion)
        config["diffusion"] = "auto"
    if "source" in result:
        knots = np.linspace(*fit.scenario.domain, KNOT_COUNT)
        source = np.interp(knots, result["source"]["place"], result["source"]["mean"])
        config["truth.source"] = _round_significant(source)
        config["source_term"] = "auto"
    inviscid_law = ConservationLaw.from_tables(fit.ensemble.law.flux)
    if not FrontTrackingSolver().supports_problem(fit.nodes, inviscid_law, fit.scenario):
        config["solver"] = "viscous"
        config["truth_solver"] = "same"
    return config


def _subsample_array(array: np.ndarray, max_size: int) -> np.ndarray:
    stride = 1 + (array.size - 1) // max_size
    return array[::stride]


def _round_significant(values: Floats, digits: int = 3) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
