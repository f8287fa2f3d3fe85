"""The forward model: from an ensemble to the observations that it predicts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.observations import ObservationOperator, ObservationRequest
from fluxid_cli.model.perturbations import InputPerturbation
from fluxid_cli.pde.probes import Probes, ProbeType
from fluxid_cli.pde.solvers.base import Solver


class ForwardModel:
    """Predicts the observations of several experiments, which it prepares once."""

    def __init__(self, solver: Solver, nodes: Floats, experiments: Sequence[Experiment]) -> None:
        self._models = [_ExperimentModel(solver, nodes, experiment) for experiment in experiments]
        # A rough estimate for one processor core, by which oversized jobs are refused.
        self.seconds_per_member = 1e-9 * sum(model.solver.nanoseconds for model in self._models)

    def __call__(self, ensemble: Ensemble) -> Floats:
        """Return predictions (members, data) in model units, with NaN for a member that failed."""
        if len(self._models) == 1:
            return self._models[0](ensemble, ensemble.perturbations.get(0))
        return np.hstack([self._predict_experiment(ensemble, i) for i in range(len(self._models))])

    def _predict_experiment(self, ensemble: Ensemble, index: int) -> Floats:
        model = self._models[index]
        if not ensemble.perturbations:
            return model(ensemble, None)
        # In a Jacobian, most members differ from the first only in another experiment's inputs.
        distinct_rows = np.union1d(0, np.flatnonzero(ensemble.find_distinct_members(index)))
        if distinct_rows.size == len(ensemble):
            return model(ensemble, ensemble.perturbations.get(index))
        distinct = ensemble.take(distinct_rows)
        source_rows = np.zeros(len(ensemble), int)
        source_rows[distinct_rows] = np.arange(distinct_rows.size)
        return model(distinct, distinct.perturbations.get(index))[source_rows]


def list_probe_types(experiments: Sequence[Experiment], nodes: Floats) -> set[ProbeType]:
    """Return the types of probe that a solver must support to predict these experiments."""
    return {
        ProbeType(code)
        for experiment in experiments
        for block in _split_by_operator(experiment, nodes)
        for probes in block.probe_sets
        for code in np.unique(probes.type)
    }


class _OperatorBlock(NamedTuple):
    """One experiment's data of one type."""

    operator: ObservationOperator
    request: ObservationRequest
    rows: Integers
    probe_sets: tuple[Probes, ...]


def _split_by_operator(experiment: Experiment, nodes: Floats) -> Iterator[_OperatorBlock]:
    data = experiment.observations
    for operator, rows in data.group_by_operator():
        request = ObservationRequest(
            data.t[rows], data.coordinate[rows], data.colocated_c[rows], experiment.scenario, nodes
        )
        yield _OperatorBlock(operator, request, rows, operator.build_probes(request))


class _ExperimentModel:
    """The first probes are the direct data, in order. Derived data reuse them where they can."""

    def __init__(self, solver: Solver, nodes: Floats, experiment: Experiment) -> None:
        self._scenario = experiment.scenario
        self._data_count = len(experiment.observations)
        self._direct_rows = np.flatnonzero(experiment.observations.is_direct)
        blocks = list(_split_by_operator(experiment, nodes))
        order = np.concatenate([block.rows for block in blocks]).argsort()[self._direct_rows]
        self._direct_probes = Probes.concatenate(*(b.probe_sets[0] for b in blocks)).take(order)

        self._probes = self._direct_probes
        self._derived: list[tuple[_OperatorBlock, Integers]] = []  # with its probes' columns
        for block in blocks:
            if not block.operator.is_direct:
                needed = Probes.concatenate(*block.probe_sets)
                self._probes, columns = self._probes.merge_with(needed)
                self._derived.append((block, columns.reshape(len(block.probe_sets), -1)))
        self.solver = solver.prepare_scenario(nodes, self._scenario, self._probes)

    def __call__(self, ensemble: Ensemble, perturbation: InputPerturbation | None) -> Floats:
        offsets = None
        if perturbation:
            offsets = perturbation.build_solver_offsets(self._scenario, self._probes)
        probed = self.solver(ensemble.law, ensemble.sensor_width, offsets)
        direct = probed[:, : self._direct_rows.size]
        if perturbation:
            direct = perturbation.apply_sensor_errors(direct, self._scenario, self._direct_probes)
        if not self._derived:
            return direct
        predictions = np.empty((len(ensemble), self._data_count))
        predictions[:, self._direct_rows] = direct
        for block, columns in self._derived:
            readings = (probed.take(set_columns, axis=1) for set_columns in columns)
            predictions[:, block.rows] = block.operator.compute_values(
                block.request, ensemble, *readings
            )
        return predictions
