"""A model with its posterior draws, and everything that follows from them in model units."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NotRequired, TypedDict

import numpy as np

from fluxid_cli.estimation.history import IterationHistory
from fluxid_cli.estimation.identifiability import compute_identifiable_mask, find_intervals
from fluxid_cli.estimation.sampling_problem import SamplingProblem
from fluxid_cli.forecasting.fit_scores import FitScores, compute_fit_scores
from fluxid_cli.forecasting.posterior_predictive import (
    PosteriorPredictive,
    compute_posterior_predictive,
)
from fluxid_cli.inference.samplers.base import Sampler, Samples
from fluxid_cli.model.components.sensor_summary import SensorSummary, summarize_sensors
from fluxid_cli.model.dataset import UNLIMITED, Dataset
from fluxid_cli.model.experiment import concatenate_observations
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.model.quantities import FluxPosterior


class OutlierRows(TypedDict):
    """The rows of one file that screening removed, or that lie far from the fit."""

    experiment: str
    rows: list[int]
    file: NotRequired[str]  # where the experiment has several


@dataclass(frozen=True)
class FittedModel:
    """What the diagnostics check, and what a result is built from."""

    dataset: Dataset
    problem: SamplingProblem
    sampler: Sampler
    samples: Samples
    history: IterationHistory
    posterior: FluxPosterior
    predictive: PosteriorPredictive

    @property
    def model(self) -> Model:
        return self.problem.model

    @property
    def misfit(self) -> float:
        return self.history.iterations[-1].misfit

    @cached_property
    def observations(self) -> ObservationTable:
        """All data, held out or not."""
        return concatenate_observations(self.dataset.experiments)

    @cached_property
    def scores(self) -> FitScores:
        forecast, uncorrected_mean = self.predictive.forecast, self.predictive.uncorrected_mean
        return compute_fit_scores(
            self.model.experiments, forecast.interval, forecast.is_outlier, uncorrected_mean
        )

    @property
    def identifiable_intervals(self) -> list[tuple[float, float]]:
        """The intervals of c in which the data determine f."""
        return find_intervals(self.model.flux_model.grid, self.posterior.identifiable_mask)

    @property
    def prior_only_intervals(self) -> list[tuple[float, float]]:
        return find_intervals(self.model.flux_model.grid, ~self.posterior.identifiable_mask)

    @cached_property
    def sensors(self) -> list[SensorSummary]:
        noise_std = self.predictive.forecast.scale[~self.observations.held_out]
        return summarize_sensors(
            self.model.training_experiments, self.posterior.ensemble, noise_std
        )

    @cached_property
    def outliers(self) -> list[OutlierRows]:
        data, file_names = self.observations, self.dataset.file_names
        rows_by_file = defaultdict[tuple[int, str], set[int]](set)
        for key, screened_rows in self.dataset.screened_rows.items():
            rows_by_file[key[0], file_names.get(key, "")].update(screened_rows)
        for row in np.flatnonzero(self.predictive.forecast.is_outlier):
            key = int(data.experiment[row]), data.operators[data.operator_index[row]].measures
            rows_by_file[key[0], file_names.get(key, "")].add(int(data.file_row[row]))

        outliers = []
        for (index, file_name), rows in sorted(rows_by_file.items()):
            entry = OutlierRows(experiment=self.dataset.experiments[index].name, rows=sorted(rows))
            if file_name:
                entry["file"] = file_name
            if rows:
                outliers.append(entry)
        return outliers


def evaluate_samples(
    dataset: Dataset,
    problem: SamplingProblem,
    sampler: Sampler,
    samples: Samples,
    history: IterationHistory,
    rng: np.random.Generator,
) -> FittedModel:
    """Map the draws to physical form, predict all the data, and test where f is identifiable."""
    model, theta = problem.model, samples.pooled
    ensemble = problem.build_ensemble(theta, rng)
    predictive = compute_posterior_predictive(
        model,
        problem.solver,
        ensemble,
        problem.noise_std,
        problem.discretization_error,
        dataset.c_limits or UNLIMITED,
        rng,
    )
    identifiable_mask = compute_identifiable_mask(
        problem.sampled_model, problem.solver, theta, problem.posterior.likelihood
    )
    posterior = FluxPosterior(
        model.flux_model, ensemble, identifiable_mask, model.training_experiments
    )
    return FittedModel(dataset, problem, sampler, samples, history, posterior, predictive)
