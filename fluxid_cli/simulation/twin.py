"""A twin experiment: synthetic data from a known flux, to be fitted like measured data."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import numpy as np

from fluxid_cli.application import get_application
from fluxid_cli.arrays import Floats
from fluxid_cli.config.builders import (
    build_boundary_condition,
    build_initial_condition,
    validate_scenario,
)
from fluxid_cli.config.settings import TIME_COUNT_TOLERANCE, PriorTruth, RunSettings
from fluxid_cli.errors import require
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import (
    FrontPosition,
    ObservationOperator,
    PointValue,
    TimeDerivative,
)
from fluxid_cli.model_builder import build_model
from fluxid_cli.pde.boundary_conditions import OPEN_BOUNDARY, WALL_BOUNDARY, BoundaryCondition
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.base import MAX_SPEED_RATIO
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.solvers.viscous import ViscousSolver
from fluxid_cli.pde.terms import WALL_FLUX_TOLERANCE, ConservationLaw
from fluxid_cli.random_streams import RandomStream, create_rng
from fluxid_cli.simulation.truths import TRUTH_NODE_COUNT, build_true_flux, build_true_terms

_TRUTH_CELL_COUNT = 1024  # of a viscous truth: four times the maximum of a fit
_SIGN_TOLERANCE = 1e-9  # of max |f|; a heuristic allowance for rounding error


class TwinExperiment:
    """A simulated experiment and its true law.

    The constructor raises `InputError` for settings that cannot be simulated, and runs no solver.

    Attributes:
        grid: (points,): the values of c on which the flux is reported.
        true_flux: (points,): f on `grid`, zero at its first point.
    """

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._experiment = build_blank_experiment(settings)
        speed = settings.prior.speed or 1
        dataset = Dataset((self._experiment,), speed)
        model = build_model(get_application(settings.field), settings, dataset)
        self._flux_model = model.flux_model
        self._solver = model.solver
        self._flux_function = build_true_flux(settings, self._flux_model)
        self.grid = self._flux_model.grid
        self.true_flux = self._flux_function(self.grid) - self._flux_function(self.grid[:1])
        self._validate_wave_speed(speed)
        self._validate_flux_sign()
        self._validate_wall_flux()

    def compute_true_diffusion(self) -> Floats | None:
        """Return D on `grid`, or None if the truth has no diffusion."""
        nodes = self._flux_model.nodes
        diffusion, _ = build_true_terms(self._settings, self._flux_model, nodes)
        return None if diffusion is None else np.interp(self.grid, nodes, diffusion[0])

    def simulate_observations(self) -> Floats:
        """Solve the true law, and return the noiseless value of each datum, (data,)."""
        settings = self._settings
        solver = self._solver
        nodes = self._flux_model.nodes
        # A draw from the prior is a table on the prior's nodes, and has no finer form.
        if settings.truth_solver == "exact" and not isinstance(settings.truth, PriorTruth):
            solver = FrontTrackingSolver()
            nodes = np.linspace(*settings.c_range, TRUTH_NODE_COUNT)
        diffusion, source = build_true_terms(settings, self._flux_model, nodes)
        needs_viscous_solver = diffusion is not None or source is not None
        if solver is None or (needs_viscous_solver and solver.is_inviscid):
            solver = ViscousSolver(_TRUTH_CELL_COUNT, use_limiter=True)
        law = ConservationLaw.from_tables(self._flux_function(nodes)[None], diffusion, source)
        truth = Ensemble(law, np.array([settings.observations.width]))
        noiseless = ForwardModel(solver, nodes, [self._experiment])(truth)[0]
        require(np.isfinite(noiseless).all(), "truth", "a flux within the solver's limit on work")
        return noiseless

    def build_dataset(self, noiseless: Floats) -> Dataset:
        """Add Gaussian noise to `noiseless`. The dataset holds nothing else about the truth."""
        observations = self._experiment.observations
        rng = create_rng(self._settings.seed, RandomStream.NOISE)
        noise = observations.sigma * rng.standard_normal(noiseless.size)
        observations = replace(observations, value=noiseless + noise)
        if self._settings.noise.infer:  # a sigma of zero marks the noise level as unknown
            observations = replace(observations, sigma=np.zeros_like(observations.sigma))
        experiment = replace(self._experiment, observations=observations)
        return Dataset((experiment,), self._flux_model.speed)

    def _validate_wave_speed(self, typical_speed: float) -> None:
        truth = self._settings.truth
        if isinstance(truth, PriorTruth):
            return
        max_speed = abs(np.diff(self.true_flux) / np.diff(self.grid)).max()
        limit = MAX_SPEED_RATIO / 2 * typical_speed
        key = "chi" if truth.law == "displacement" else "truth"
        expected = (
            f"waves no faster than {limit:g}, which is {MAX_SPEED_RATIO // 2} times prior.speed"
        )
        require(max_speed <= limit, key, expected, f"{max_speed:.3g}")

    def _validate_flux_sign(self) -> None:
        field = self._settings.field
        tolerance = _SIGN_TOLERANCE * abs(self.true_flux).max()
        forbidden_sign = "negative" if field.sign > 0 else "positive"
        expected = f"a flux that is never {forbidden_sign}, for field={field.name}"
        require((field.sign * self.true_flux >= -tolerance).all(), "truth", expected)

    def _validate_wall_flux(self) -> None:
        needs_zero_flux = self._flux_model.is_closed or self._settings.truth_solver == "exact"
        if self._experiment.scenario.has_wall and needs_zero_flux:
            require(
                abs(self.true_flux[-1]) <= WALL_FLUX_TOLERANCE * abs(self.true_flux).max(),
                "truth",
                "zero at both ends of c_range for a wall, or else solver=viscous truth_solver=same",
            )


def build_blank_experiment(settings: RunSettings) -> Experiment:
    """Return the experiment that `settings` describe, with NaN for the value of every datum."""
    left = _build_boundary(settings, "left")
    right = _build_boundary(settings, "right")
    initial = build_initial_condition(settings.initial_state)
    scenario = validate_scenario(Scenario(settings.domain, settings.c_range, initial, left, right))
    return Experiment("simulated", scenario, _build_blank_observations(settings, scenario))


def define_mixing_zone(scenario: Scenario, margin: float) -> list[tuple[FrontPosition, float]]:
    """Return the operator and the level of c for the left and right edges of the mixing zone.

    Within the zone, c differs from both ends of `c_range` by more than `margin` times its span.
    """
    low, high = scenario.c_range
    lower = low + margin * (high - low)
    upper = high - margin * (high - low)

    def define_edge(side: Literal["left", "right"], outer_c: float) -> tuple[FrontPosition, float]:
        if outer_c >= upper:
            return FrontPosition(side, "below"), upper
        return FrontPosition(side, "above"), lower

    levels = scenario.initial.values
    return [define_edge("left", levels[0]), define_edge("right", levels[-1])]


def _build_boundary(settings: RunSettings, side: str) -> BoundaryCondition:
    boundary = build_boundary_condition(getattr(settings.boundary, side), side)
    return WALL_BOUNDARY if settings.field.walls and boundary is OPEN_BOUNDARY else boundary


def _build_blank_observations(settings: RunSettings, scenario: Scenario) -> ObservationTable:
    """Return the readings in order of time, followed by any time derivatives in order of time."""
    config = settings.observations
    # The tolerances and the rounding remove floating-point error: 0.15, not 0.15000000000000002.
    time_count = int(config.horizon / config.interval + TIME_COUNT_TOLERANCE)
    times = np.array([float(f"{t:.14g}") for t in np.arange(1, time_count + 1) * config.interval])
    is_held_out = times > settings.train_until * (1 + 1e-12)

    # Each series has an operator, its coordinates, and a weight that divides the noise.
    weighted_series: list[tuple[ObservationOperator, tuple[float, ...], float]] = [
        (PointValue(), config.sensors, config.sensor_weight)
    ]
    for operator, level in define_mixing_zone(scenario, config.mixing_zone_margin):
        weighted_series.append((operator, (level,), config.mixing_zone_weight))
    series = [
        (operator, coordinates, settings.noise.sigma / weight)
        for operator, coordinates, weight in weighted_series
        if weight
    ]
    readings = _concatenate_by_time(
        ObservationTable.from_arrays(
            operator, times[:, None], coordinates, np.nan, sigma, is_held_out[:, None]
        )
        for operator, coordinates, sigma in series
    )
    if not (config.rates and settings.noise.applies_to == "data_vector"):
        return readings
    interior_times = times[~is_held_out][1:-1, None]
    rates = _concatenate_by_time(
        ObservationTable.from_arrays(
            TimeDerivative(operator, tuple(times.tolist())),
            interior_times,
            coordinates,
            np.nan,
            sigma,
        )
        for operator, coordinates, sigma in series
    )
    return ObservationTable.concatenate(readings, rates)


def _concatenate_by_time(tables: Iterable[ObservationTable]) -> ObservationTable:
    table = ObservationTable.concatenate(*tables)
    return table.take(table.t.argsort(kind="stable"))
