"""The fit, from a dataset to a result. `run` and `fit` differ only in where the data come from."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fluxid_cli.application import Application, get_application
from fluxid_cli.config.settings import ModelSettings
from fluxid_cli.diagnostics.fit_checks import check_fit
from fluxid_cli.estimation.history import IterationHistory
from fluxid_cli.estimation.map_estimate import MapEstimate, estimate_map
from fluxid_cli.estimation.marginalization import marginalize_nuisances
from fluxid_cli.estimation.sampling_problem import SamplingProblem
from fluxid_cli.fitted_model import FittedModel, evaluate_samples
from fluxid_cli.inference.samplers.base import Iterate, Sampler
from fluxid_cli.model.dataset import Dataset
from fluxid_cli.model.model import Model
from fluxid_cli.model_builder import build_model
from fluxid_cli.pde.flux_laws import FluxLaw
from fluxid_cli.random_streams import RandomStream, create_rng
from fluxid_cli.results.fit_result import add_history, add_inputs, add_posterior
from fluxid_cli.results.result import Result
from fluxid_cli.results.running_job import Job
from fluxid_cli.verdict import Diagnostic


def run_fit(
    settings: ModelSettings,
    load_dataset: Callable[[], Dataset],
    job: Job,
    user_law: FluxLaw | None = None,
) -> Result:
    """Dataset, model, MAP estimate, samples, diagnostics, result."""
    application = get_application(settings.field)
    sampler = settings.method.build_sampler(settings.ensemble)
    rng = create_rng(settings.seed, RandomStream.SAMPLER)

    dataset = load_dataset()
    model = build_model(application, settings, dataset, user_law)
    job.start(add_inputs(job.result, settings, dataset))  # bad input has been refused by now
    estimate = estimate_map(model, rng, job.progress) if model.needs_map_estimate else None
    fit = sample_posterior(dataset, build_sampling_problem(model, estimate), sampler, rng, job)
    diagnostics = run_checks(application, fit)
    return build_result(application, settings, fit, diagnostics, job.result)


def build_sampling_problem(model: Model, estimate: MapEstimate | None) -> SamplingProblem:
    if estimate is None:
        return SamplingProblem.from_stated_model(model)
    return SamplingProblem.from_marginalized(model, marginalize_nuisances(estimate))


def sample_posterior(
    dataset: Dataset, problem: SamplingProblem, sampler: Sampler, rng: np.random.Generator, job: Job
) -> FittedModel:
    """Run the sampler. However that ends, `job.result` gains the iterations that finished."""
    history = IterationHistory(problem, job.progress)
    with job.update_on_exit(partial(add_history, model=problem.model, history=history)):
        samples = sampler.draw_samples(problem.posterior, rng, history.record_iterate)
        if not history.iterations:  # a sampler need not report any
            history.record_iterate(Iterate(samples.pooled, np.nan, 1.0))
        return evaluate_samples(dataset, problem, sampler, samples, history, rng)


def run_checks(application: Application, fit: FittedModel) -> list[Diagnostic]:
    """Return the diagnostics of the loader, the application, the fit itself and the sampler."""
    return [
        *fit.dataset.diagnostics,
        *application.check_fit(fit),
        *check_fit(fit),
        *fit.samples.diagnostics,
    ]


def build_result(
    application: Application,
    settings: ModelSettings,
    fit: FittedModel,
    diagnostics: list[Diagnostic],
    partial_result: Result,
) -> Result:
    """Complete `partial_result`, which holds the inputs and the iterations."""
    quantities = application.compute_quantities(fit.posterior, settings.field.quantities)
    result = add_posterior(partial_result, fit, quantities).add_diagnostics(diagnostics)
    return application.extend_result(result, fit)
