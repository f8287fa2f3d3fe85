"""The record of a sampler's iterations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.estimation.sampling_problem import SamplingProblem
from fluxid_cli.inference.samplers.base import Iterate
from fluxid_cli.model.experiment import concatenate_observations
from fluxid_cli.progress import ProgressCallback

MAX_STORED_OBSERVATIONS = 512  # of a larger data set, each iteration keeps an even sample
_MAX_SQUARED_RESIDUAL = 16  # four standard deviations; an outlier adds no more to the misfit


class Iteration(NamedTuple):
    alpha: float  # the inflation of the noise in the step that led here, or NaN
    misfit: float  # χ² per datum of the mean prediction: about 1 when only noise is left
    parameters: Floats  # (members, parameters)
    flux: Floats  # (members, nodes)
    predictions: Floats  # (members, stored data)


class IterationHistory:
    """Collects a sampler's iterates, so that the finished ones survive an interruption."""

    def __init__(self, problem: SamplingProblem, progress: ProgressCallback) -> None:
        self._problem, self._progress = problem, progress
        model = problem.model
        training_count = len(model.training_data)
        stored_count = min(training_count, MAX_STORED_OBSERVATIONS)
        self._training_rows = np.arange(stored_count) * training_count // stored_count
        self._data = data = model.training_data.take(self._training_rows)
        experiments = [
            replace(experiment, observations=data.take(data.experiment == index))
            for index, experiment in enumerate(model.training_experiments)
        ]
        self._simulate = replace(model, experiments=experiments).build_simulator(problem.solver)

        is_training = ~concatenate_observations(model.experiments).held_out
        self.data_rows = np.flatnonzero(is_training)[self._training_rows]  # among all data
        self.parameter_labels = problem.sampled_model.prior.labels
        self.iterations: list[Iteration] = []

    def record_iterate(self, iterate: Iterate) -> None:
        """Store `iterate`, with the measured inputs and the sensors as in the MAP estimate."""
        problem, theta = self._problem, iterate.parameters
        ensemble = problem.sampled_model.build_ensemble(theta)
        if problem.map_member is not None:
            copies = problem.map_member.take(np.zeros(len(theta), int))
            ensemble = replace(ensemble, perturbations=copies.perturbations)
        if iterate.predictions is not None and problem.sampled_model is problem.model:
            scaled = iterate.predictions[:, self._training_rows]
        else:
            scaled = self._simulate(ensemble)
        predictions = scaled * problem.model.observation_scales[self._training_rows]
        predictions = (predictions + problem.discretization_error[self.data_rows]).astype(
            np.float32
        )
        misfit = self._compute_misfit(predictions)
        flux = ensemble.law.flux.astype(np.float32)
        self.iterations.append(
            Iteration(iterate.alpha, misfit, theta.astype(np.float32), flux, predictions)
        )
        self._progress.report_iteration(len(self.iterations) - 1, iterate.progress, misfit)

    def _compute_misfit(self, predictions: Floats) -> float:
        finite = predictions[np.isfinite(predictions).all(axis=1)]
        mean = finite.sum(axis=0, dtype=float) / (len(finite) or np.nan)
        squares = ((mean - self._data.value) / self._problem.noise_std[self.data_rows]) ** 2
        if self._problem.model.noise_model.model_error:
            squares = np.minimum(squares, _MAX_SQUARED_RESIDUAL)
        return float(squares.mean())
