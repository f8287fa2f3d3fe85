"""Scenarios, observations, ensembles and forecasts as a result's variables, and back.

The names here are those of result format 1, and never change. Everything is in model units.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import InputError
from fluxid_cli.forecasting.forecast import Forecast
from fluxid_cli.inference.scores import CredibleInterval
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment, concatenate_observations
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.observations import TimeDerivative, get_operator
from fluxid_cli.model.perturbations import INPUT_NAMES, InputPerturbation, get_input_function
from fluxid_cli.pde.boundary_conditions import BoundaryCondition, BoundaryType
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import UNIT_RATE, Scenario
from fluxid_cli.pde.terms import ConservationLaw
from fluxid_cli.registry import TERMS
from fluxid_cli.results.result import Result
from fluxid_cli.variables import (
    OBSERVATION,
    OBSERVATION_COORDINATE,
    OBSERVATION_ERROR,
    Group,
    Variable,
)

Variables = dict[str, Variable]
_MAX_OFFSET_KNOTS = 400  # at which a draw's offsets to a measured input are stored; bounds the size


def serialize_band(
    band: CredibleInterval, axis: str, dimension: str, prefix: str = ""
) -> Variables:
    """Return the variables `mean`, `q05` and `q95`, each after `prefix`."""
    lines = zip(("mean", "q05", "q95"), band, strict=True)
    return {prefix + name: Variable(line, (axis,), dimension) for name, line in lines}


def split_chains(variables: Variables, chain_count: int) -> Variables:
    """Turn each leading axis `member` into the axes `chain` and `draw`."""

    def split_members(variable: Variable) -> Variable:
        values, axes, dimension = variable
        if axes[:1] != ("member",):
            return variable
        values = values.reshape(chain_count, -1, *values.shape[1:])
        return Variable(values, ("chain", "draw", *axes[1:]), dimension)

    return {name: split_members(variable) for name, variable in variables.items()}


def pool_chains(group: Group) -> dict[str, Floats]:
    """Invert `split_chains`. The arrays are copies, since kernels take only writable ones."""
    return {
        name: np.array(values.reshape(-1, *values.shape[2:]) if "chain" in axes else values)
        for name, (values, axes, _) in group.variables.items()
    }


def serialize_scenario(scenario: Scenario) -> Variables:
    variables = {
        "domain": Variable(np.array(scenario.domain, float), ("end",), "x"),
        "c_range": Variable(np.array(scenario.c_range, float), ("end",), "c"),
        "end_kind": Variable(np.array([scenario.left.type, scenario.right.type]), ("end",)),
        "start": Variable(np.array(scenario.start_time, float), (), "t"),
    }

    def add_function(name: str, function: PiecewiseConstant, dimension: str, argument: str) -> None:
        if function.values.size:
            variables[f"{name}_levels"] = Variable(function.values, (f"{name}_level",), dimension)
        if function.breakpoints.size:
            variables[f"{name}_edges"] = Variable(function.breakpoints, (f"{name}_edge",), argument)

    add_function("initial", scenario.initial, "c", "x")
    for name, boundary in (("left", scenario.left), ("right", scenario.right)):
        is_flux = boundary.type == BoundaryType.PRESCRIBED_FLUX
        add_function(name, boundary.series, "c*x/t" if is_flux else "c", "t")
    if scenario.rate is not UNIT_RATE:
        add_function("rate", scenario.rate, "x/t", "t")
    return variables


def deserialize_scenario(group: Mapping[str, np.ndarray]) -> Scenario:
    def get_function(name: str) -> PiecewiseConstant:
        keys = f"{name}_levels", f"{name}_edges"
        return PiecewiseConstant(*(np.array(group.get(key, ()), float) for key in keys))

    left_type, right_type = map(BoundaryType, group["end_kind"])
    return Scenario(
        tuple(group["domain"].tolist()),
        tuple(group["c_range"].tolist()),
        get_function("initial"),
        BoundaryCondition(left_type, get_function("left")),
        BoundaryCondition(right_type, get_function("right")),
        float(group["start"]),
        get_function("rate") if "rate_levels" in group else UNIT_RATE,
    )


def serialize_experiments(experiments: Sequence[Experiment]) -> dict[str, Variables]:
    """Return the groups `observed_data`, `scenario_N` and, if there are any, `driving_data`."""
    groups = {"observed_data": _serialize_observations(concatenate_observations(experiments))}
    for index, experiment in enumerate(experiments):
        groups[f"scenario_{index}"] = serialize_scenario(experiment.scenario)
    if any(experiment.forcing_data for experiment in experiments):
        tables = (e.forcing_data or e.observations.take(np.arange(0)) for e in experiments)
        forcing = concatenate_observations(
            [replace(e, observations=table) for e, table in zip(experiments, tables, strict=True)]
        )
        groups["driving_data"] = {
            "value": Variable(forcing.value, ("reading",), "c"),
            "t": Variable(forcing.t, ("reading",), "t"),
            "where": Variable(forcing.coordinate, ("reading",), "x"),
            "experiment": Variable(forcing.experiment, ("reading",)),
        }
    return groups


def _serialize_observations(data: ObservationTable) -> Variables:
    for operator in data.operators:
        owner = get_operator(operator.code)
        if not isinstance(operator, TimeDerivative) and owner.measures != operator.measures:
            message = f"its code {operator.code} belongs to {owner.measures}"
            raise InputError(f"measures={operator.measures}: {message}; use one from 100 to 127")
    columns = {
        "value": (data.value, OBSERVATION),
        "t": (data.t, "t"),
        "where": (data.coordinate, OBSERVATION_COORDINATE),
        "kind": (data.code, ""),
        "is_rate": (~data.is_measured, ""),
        "held_out": (data.held_out, ""),
        "experiment": (data.experiment, ""),
    }
    if np.isfinite(data.colocated_c).any():
        columns["beside"] = data.colocated_c, "c"
    return {name: Variable(a, ("datum",), dimension) for name, (a, dimension) in columns.items()}


def deserialize_observations(group: Mapping[str, np.ndarray]) -> ObservationTable:
    """Return the values in the result's units. The stated noise and file rows are not stored."""
    times = tuple(np.unique(group["t"][~group["is_rate"]]).tolist())
    keys, operator_index = np.unique(
        2 * group["kind"].astype(int) + group["is_rate"], return_inverse=True
    )
    operators = [
        TimeDerivative(get_operator(code), times) if is_rate else get_operator(code)
        for code, is_rate in zip(*divmod(keys, 2), strict=True)
    ]
    count = operator_index.size
    return ObservationTable(
        tuple(operators),
        operator_index,
        t=group["t"],
        coordinate=group["where"],
        value=group["value"],
        sigma=np.zeros(count),
        held_out=group["held_out"],
        file_row=np.zeros(count, int),
        colocated_c=group.get("beside", np.full(count, np.nan)),
        experiment=group["experiment"],
    )


def serialize_forecast(forecast: Forecast) -> dict[str, Variables]:
    predictions = serialize_band(forecast.interval, "datum", OBSERVATION) | {
        "scale": Variable(forecast.scale, ("datum",), OBSERVATION_ERROR),
        "outlier": Variable(forecast.is_outlier, ("datum",)),
    }
    draws = Variable(forecast.noisy_draws[None], ("chain", "draw", "datum"), OBSERVATION)
    return {"predictions": predictions, "posterior_predictive": {"value": draws}}


def serialize_perturbation(perturbation: InputPerturbation, scenario: Scenario) -> Variables:
    """Return what each member adds to the scenario's measured inputs."""
    variables = {}
    for name, offsets in perturbation.compute_total_offsets(scenario).items():
        knots = _resample_rows(offsets, min(offsets.shape[1], _MAX_OFFSET_KNOTS))
        variables[str(name)] = Variable(knots.astype(np.float32), ("member", f"{name}_knot"), "c")
    return variables


def deserialize_ensemble(result: Result, experiment_index: int) -> Ensemble:
    """Return the posterior, with that experiment's perturbation as the one of index 0."""
    arrays = pool_chains(result["posterior"])
    law = ConservationLaw.deserialize(arrays, (prior.term_type for prior in TERMS.values()))
    if missing := set(result.metrics.terms or ()) - {term.name for term in law.terms}:
        raise InputError(f"the result has the term {min(missing)}, which is not registered")
    group_name = f"set_up_{experiment_index}"
    if group_name not in result:
        return Ensemble(law, arrays["sensor_width"])
    knots = pool_chains(result[group_name])
    scenario = deserialize_scenario(result[f"scenario_{experiment_index}"])
    offsets = {
        name: _resample_rows(knots[name], get_input_function(scenario, name).values.size)
        for name in INPUT_NAMES
        if name in knots
    }
    return Ensemble(law, arrays["sensor_width"], {0: InputPerturbation(offsets)})


def _resample_rows(rows: Floats, count: int) -> Floats:
    old, new = np.linspace(0, 1, rows.shape[1]), np.linspace(0, 1, count)
    return np.array([np.interp(new, old, row) for row in rows])
