"""`fluxid compare`: rank named laws and the free curve by evidence, under one likelihood."""

from contextlib import suppress
from dataclasses import replace
from operator import itemgetter

import numpy as np
from msgspec import structs

from fluxid_cli.application import get_application
from fluxid_cli.commands.fit import complete_settings, note_inviscid_solver
from fluxid_cli.config.settings import FitSettings
from fluxid_cli.data.inputs import Inputs
from fluxid_cli.errors import RunError, require
from fluxid_cli.estimation.candidate_laws import marginalize_candidate
from fluxid_cli.estimation.map_estimate import estimate_map
from fluxid_cli.estimation.marginalization import MarginalizedProblem, marginalize_nuisances
from fluxid_cli.estimation.sampling_problem import SamplingProblem
from fluxid_cli.model_builder import build_model
from fluxid_cli.pipeline import build_result, run_checks, sample_posterior
from fluxid_cli.progress import ProgressCallback
from fluxid_cli.random_streams import RandomStream, create_rng
from fluxid_cli.results.fit_result import add_inputs
from fluxid_cli.results.output_directory import encode_csv
from fluxid_cli.results.result import Result
from fluxid_cli.results.running_job import Job
from fluxid_cli.results.summary import RankedLaw
from fluxid_cli.variables import Variable
from fluxid_cli.verdict import Diagnostic, Severity

_DECISIVE_LOG_EVIDENCE = 3  # odds of 20 to 1, which Kass and Raftery (1995) call strong
_CSV_COLUMNS = "law", "log_evidence", "probability", "held_out_rmse"


def run_command(settings: FitSettings, job: Job, inputs: Inputs) -> Result:
    sampler = settings.method.build_sampler(settings.ensemble)
    require(sampler.estimates_evidence, "method", "smc, which gives the evidence")
    stated_law = settings.law
    settings = complete_settings(structs.replace(settings, law="free"), inputs)
    application = get_application(settings.field)
    dataset = application.get_dataset_loader()(settings, inputs, job.progress, True).load_dataset()
    model = build_model(application, settings, dataset)
    if dataset.has_wall:  # front tracking would need every law to be zero at both ends
        model = replace(model, inviscid_model=None)
    flux_models = {
        law: application.build_flux_model(structs.replace(settings, law=law), dataset, inputs.law)
        for law in (*settings.field.laws, stated_law)
        if law != "free"
    }
    require(flux_models, "field.laws", "at least one law")
    job.start()

    def fit_candidate(law: str, marginalized: MarginalizedProblem) -> Result:
        law_settings = structs.replace(settings, law=law)
        silent_job = Job(add_inputs(job.result, law_settings, dataset), ProgressCallback())
        problem = SamplingProblem.from_marginalized(model, marginalized)
        rng = create_rng(settings.seed, RandomStream.SAMPLER)
        fit = sample_posterior(dataset, problem, sampler, rng, silent_job)
        diagnostics = run_checks(application, fit)
        result = build_result(application, law_settings, fit, diagnostics, silent_job.result)
        return note_inviscid_solver(result, settings)

    # The seed is fixed here, so that every seed of the command scores the same likelihood.
    estimate = estimate_map(model, create_rng(0, RandomStream.COMMAND), job.progress)
    shared = marginalize_nuisances(estimate)
    job.progress.update_progress("fitting free", 0)
    candidates = {"free": fit_candidate("free", shared)}
    rng = create_rng(settings.seed, RandomStream.COMMAND)
    for index, (law, flux_model) in enumerate(flux_models.items(), 1):
        job.progress.update_progress(f"fitting {law}", index / (1 + len(flux_models)))
        with suppress(RunError):  # a law that cannot be solved is no candidate
            candidates[law] = fit_candidate(law, marginalize_candidate(shared, flux_model, rng))

    failed_laws = [law for law in flux_models if law not in candidates]
    return _rank_candidates(candidates, failed_laws).set_metrics(solves=model.solve_counter.solves)


def _rank_candidates(candidates: dict[str, Result], failed_laws: list[str]) -> Result:
    """Return the best candidate's result, with the ranking added."""
    evidence = {law: r.metrics.sampler_statistics["log_evidence"] for law, r in candidates.items()}
    laws = sorted(evidence, key=lambda law: -evidence[law])
    odds = np.exp([evidence[law] - evidence[laws[0]] for law in laws])
    ranking = [
        RankedLaw(
            law=law,
            log_evidence=evidence[law],
            probability=float(probability),
            held_out_rmse=candidates[law].scores.get("held_out_rmse"),
            parameters=candidates[law].parameters,
        )
        for law, probability in zip(laws, odds / odds.sum(), strict=True)
    ]
    best = candidates[laws[0]]
    means = np.array([candidates[law]["band"]["mean"] for law in laws])
    comparison = {
        "law": Variable(np.array(laws), ("law",)),
        "c": Variable(best.c, ("c",), "c"),
        "mean": Variable(means, ("law", "c"), "flux"),
    }
    table = encode_csv(_CSV_COLUMNS, map(itemgetter(*_CSV_COLUMNS), ranking))
    notes = [("law_not_solved", f"{law} could not be simulated.") for law in failed_laws]
    notes.append(
        ("best_candidate", f"The flux and the scores are those of the best fit, {laws[0]}.")
    )
    return (
        best.add_variables({"comparison": comparison})
        .add_files({"comparison.csv": table})
        .add_diagnostics(Diagnostic(code, Severity.NOTE, message) for code, message in notes)
        .set_metrics(comparison=ranking)
        .set_messages(outcome=_describe_ranking({law: evidence[law] for law in laws}))
    )


def _describe_ranking(evidence: dict[str, float]) -> str:
    """`evidence` holds each candidate's log evidence, best first."""
    laws = [law for law in evidence if law != "free"]
    log_bayes_factor = evidence["free"] - evidence[laws[0]] if laws else np.inf
    if log_bayes_factor > _DECISIVE_LOG_EVIDENCE:
        margin = f", by {log_bayes_factor:.0f} in log evidence over {laws[0]}" if laws else ""
        return f"No named law is adequate: the free curve is clearly better{margin}."
    text = f"The {laws[0]} law is adequate: the free curve is not clearly better."
    ties = [law for law in laws[1:] if evidence[laws[0]] - evidence[law] < _DECISIVE_LOG_EVIDENCE]
    return f"{text} The data do not distinguish it from {', '.join(ties)}." if ties else text
