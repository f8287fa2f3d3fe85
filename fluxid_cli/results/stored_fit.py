"""A finished run or fit, as the source of a forecast or a design."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.config.builders import build_solver
from fluxid_cli.config.settings import SolverSettings
from fluxid_cli.errors import InputError, require
from fluxid_cli.model.dataset import Limits, get_physical_limits
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.grid_selection import select_forecast_grid
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import PointValue
from fluxid_cli.pde.boundary_conditions import OPEN_BOUNDARY
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.solvers.base import Solver
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.results.hdf5 import load_result
from fluxid_cli.results.result import Result
from fluxid_cli.results.serialization import (
    deserialize_ensemble,
    deserialize_observations,
    deserialize_scenario,
)
from fluxid_cli.results.unit_conversion import compute_error_factors, convert_observations_to_model

# Cell updates per solve. A forecast takes only a few hundred solves, so its grid can be finer.
_MAX_SOLVE_COST = 3e6
_DEFAULT_RELATIVE_NOISE = 0.03  # of the range of c: the paper's, for a fit without sensors of c


@dataclass(frozen=True)
class StoredFit:
    """The posterior, and one of the experiments behind it, in model units."""

    result: Result
    experiment_index: int = 0

    @classmethod
    def from_directory(cls, directory: str, experiment_index: int = 0) -> Self:
        result = load_result(directory)
        if "posterior" not in result:
            actual = f"{result.status} {result.command}"
            raise InputError(f"{directory}: expected a finished run or fit, found a {actual}")
        count = result["observed_data"]["experiment"].max() + 1
        require(experiment_index < count, "like", f"a number below {count}", experiment_index)
        return cls(result, experiment_index)

    @cached_property
    def scenario(self) -> Scenario:
        return deserialize_scenario(self.result[f"scenario_{self.experiment_index}"])

    @cached_property
    def ensemble(self) -> Ensemble:
        """The posterior, with this experiment's perturbation as the one of index 0."""
        return deserialize_ensemble(self.result, self.experiment_index)

    @property
    def nodes(self) -> Floats:
        return self.result["posterior"]["node"]

    @property
    def speed(self) -> float:
        """The typical wave speed that scaled the priors."""
        return self.result.metrics.speed or 1

    @property
    def limits(self) -> Limits:
        is_stated = bool(self.result.config["c_range"])
        return self.result.metrics.c_limits or get_physical_limits(self.scenario.c_range, is_stated)

    @cached_property
    def observations(self) -> ObservationTable:
        """This experiment's data, without rates. Their `sigma` is the fitted noise."""
        data = deserialize_observations(self.result["observed_data"])
        units = self.result.metrics.units
        data = replace(
            data,
            value=convert_observations_to_model(data.value, units, data.code),
            sigma=self.result["predictions"]["scale"] / compute_error_factors(units, data.code),
        )
        return data.take((data.experiment == self.experiment_index) & data.is_measured)

    @cached_property
    def readings(self) -> ObservationTable:
        """The readings of c, with those that served as initial and boundary conditions."""
        fitted = self.observations.take(self.observations.is_sensor)
        if "driving_data" not in self.result:
            return fitted
        group = self.result["driving_data"]
        forcing = ObservationTable.from_arrays(
            PointValue(), group["t"], group["where"], group["value"]
        )
        forcing = forcing.take(group["experiment"] == self.experiment_index)
        return ObservationTable.concatenate(fitted, forcing)

    @cached_property
    def times(self) -> Floats:
        return np.unique(self.observations.t)

    @cached_property
    def sensor_positions(self) -> Floats:
        return np.unique(self.observations.coordinate[self.observations.is_sensor])

    @property
    def noise_std(self) -> float:
        """The typical noise of a sensor of c."""
        sigma = self.observations.sigma[self.observations.is_sensor]
        return float(
            np.median(sigma) if sigma.size else _DEFAULT_RELATIVE_NOISE * self.scenario.c_span
        )

    @cached_property
    def reusable_scenario(self) -> Scenario:
        """The scenario for another experiment on the same rig.

        A measured boundary at which waves mostly left was an outcome, and becomes open.
        """
        scenario = self.scenario
        for side, outward in (("left", -1), ("right", 1)):
            if side in self.ensemble.get_perturbation(0).offsets:
                c_values = getattr(scenario, side).c_values
                wave_speeds = np.interp(c_values, self.result.c, self.result["band"]["speed_mean"])
                is_mostly_outflow = np.mean(outward * wave_speeds > 0) > 0.5
                if is_mostly_outflow:
                    scenario = replace(scenario, **{side: OPEN_BOUNDARY})  # type: ignore[arg-type]
        return scenario

    def select_solver(self, experiment: Experiment) -> Solver:
        """Return the solver of the fit, unless `experiment` needs the viscous one."""
        settings = msgspec.convert(self.result.config["solver"], SolverSettings, strict=False)
        law, cells = self.ensemble.law, self.result.metrics.cells
        solver = build_solver(settings, self.speed)
        if solver is None and not cells:
            solver = FrontTrackingSolver(smooth_fans=True)
        if solver and solver.supports_problem(self.nodes, law, experiment.scenario):
            return solver
        return select_forecast_grid(
            law, self.nodes, experiment, self.speed, _MAX_SOLVE_COST, cells or 0
        )
