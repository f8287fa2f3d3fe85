"""`fluxid paper`: run every experiment that `conf/paper.yaml` names, over several seeds."""

from dataclasses import replace
from functools import partial

from fluxid_cli.commands.base import Batch, PlannedJob
from fluxid_cli.config.compose import ConfigComposer
from fluxid_cli.config.overrides import Choices, Override, expand_sweep
from fluxid_cli.config.settings import PaperSettings
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.errors import require
from fluxid_cli.results.comparisons import FluxFamily
from fluxid_cli.results.hdf5 import load_result
from fluxid_cli.results.output_directory import encode_csv
from fluxid_cli.results.result import PER_DATUM_GROUPS, Result
from fluxid_cli.results.sweep_directory import JobRecord, Sweep, check_jobs, load_job_result
from fluxid_cli.simulation.family import build_flux_family
from fluxid_cli.simulation.findings import compute_reference_solution, summarize_experiment
from fluxid_cli.verdict import Diagnostic, Severity

_FAMILY_EXPERIMENT = "chi120"  # repeated at each of `chi_values`

_RecordGroups = dict[tuple[str, str], list[JobRecord]]  # by experiment and ensemble


def plan_batch(composer: ConfigComposer, choices: Choices) -> Batch:
    """Plan a run for each seed of each experiment and ensemble, and of each χ of the family."""
    variants = expand_sweep(choices)
    require(len(variants) == 1, "paper", "one value for each key")
    composed = composer.compose(variants[0])
    settings = parse_settings(composed.job, PaperSettings)
    run_composer = composer.create_sibling("run")

    jobs = []
    for experiment, ensemble, chi in _list_cases(settings):
        is_primary = ensemble == settings.ensembles[0] and chi is None
        discarded_groups: tuple[str, ...] = ("posterior", *PER_DATUM_GROUPS)
        if not is_primary:  # only the first ensemble's iterations are plotted
            discarded_groups += ("iterates",)
        for seed in range(settings.seed, settings.seed + settings.seeds):
            swept = {"experiment": experiment, "ensemble": ensemble, "chi": chi, "seed": seed}
            overrides = [Override(key, value) for key, value in swept.items() if value is not None]
            config = run_composer.compose([*overrides, Override("plots", False)]).job
            # The further ensembles are compared for ES-MDA only.
            if is_primary or config["method"]["name"] == "esmda":
                jobs.append(PlannedJob(swept, config, discarded_groups))
    return Batch(composed, jobs, partial(_summarize_runs, settings))


def _list_cases(settings: PaperSettings) -> list[tuple[str, str, float | None]]:
    """Return each (experiment, ensemble, χ), with None for the χ that the experiment defines."""
    panels = [panel for figure in settings.figures.values() for row in figure.rows for panel in row]
    experiments = dict.fromkeys(panel.partition(" ")[2] for panel in panels)  # "TYPE EXPERIMENT"
    return [
        *((name, ensemble, None) for name in experiments for ensemble in settings.ensembles),
        *((_FAMILY_EXPERIMENT, "default", chi) for chi in settings.chi_values),
    ]


def _summarize_runs(settings: PaperSettings, sweep: Sweep, result: Result) -> Result:
    finished = [record for record in sweep.records if record.status == "complete"]
    groups: _RecordGroups = {}
    family_runs = []
    for record in finished:
        swept = record.swept_values
        if swept["chi"] is None:
            groups.setdefault((swept["experiment"], swept["ensemble"]), []).append(record)
        elif run := load_job_result(sweep, record, ("band", "truth")):
            family_runs.append(run)

    tables = {"findings": [summarize_experiment(sweep, *key, groups[key]) for key in groups]}
    family = build_flux_family(family_runs)
    if family:
        tables["left_out_chi"] = family.build_error_table()
    files = {
        f"{name}.csv": encode_csv(list(rows[0]), (list(row.values()) for row in rows))
        for name, rows in tables.items()
    }
    result = (
        result.set_metrics(tables=tables)
        .set_messages(outcome=f"{len(finished)} runs of the paper's experiments finished.")
        .add_diagnostics(_check_runs(sweep))
        .add_files(files)
    )
    return _add_figures(result, settings, sweep, groups, family) if settings.plots else result


def _add_figures(
    result: Result,
    settings: PaperSettings,
    sweep: Sweep,
    groups: _RecordGroups,
    family: FluxFamily | None,
) -> Result:
    # These imports load Matplotlib.
    from fluxid_cli.report.figures.paper_figures import PaperRuns, draw_paper_figures
    from fluxid_cli.report.figures.result_figures import render_figures

    # Each panel shows the seed with the median error, so that none is chosen for its appearance.
    median_runs: PaperRuns = {}
    for (experiment, ensemble), records in groups.items():
        median = sorted(records, key=lambda record: record.metrics["error"])[len(records) // 2]
        run = load_result(sweep.get_job_directory(median))
        median_runs.setdefault(experiment, {})[ensemble] = run
    references = {
        experiment: compute_reference_solution(next(iter(runs.values())))
        for experiment, runs in median_runs.items()
    }
    figures = draw_paper_figures(settings, median_runs, references, family)
    plots, files = render_figures(result, figures)
    return result.add_files(files, plots)


def _check_runs(sweep: Sweep) -> list[Diagnostic]:
    """Report failed runs, but only count unreliable ones: some experiments are meant to be so."""
    diagnostics = check_jobs([replace(record, verdict=None) for record in sweep.records], "run")
    labels_by_ensemble: dict[str, list[str]] = {}
    for record in sweep.records:
        labels = labels_by_ensemble.setdefault(record.swept_values["ensemble"], [])
        labels.append(record.status_label)
    counts = [
        f"{unreliable_count} of the {len(labels)} runs with ensemble={ensemble}"
        for ensemble, labels in labels_by_ensemble.items()
        if (unreliable_count := labels.count("complete, unreliable"))
    ]
    if counts:
        message = (
            f"{' and '.join(counts)} are unreliable. ES-MDA with equal steps often fails to fit "
            "the data: report the results of ensemble=default beside them."
        )
        diagnostics.append(Diagnostic("unreliable_runs", Severity.WARNING, message))
    return diagnostics
