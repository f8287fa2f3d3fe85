"""`fluxid calibrate`: measure how often the credible band contains the true flux."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from fluxid_cli.arrays import Floats
from fluxid_cli.commands.base import Batch, PlannedJob
from fluxid_cli.config.compose import ConfigComposer, ConfigTree, get_value, set_value
from fluxid_cli.config.overrides import Choices, Override, expand_sweep
from fluxid_cli.config.settings import CalibrateSettings, RunSettings
from fluxid_cli.config.validation import parse_settings
from fluxid_cli.errors import require
from fluxid_cli.estimation.identifiability import find_intervals
from fluxid_cli.formatting import format_intervals
from fluxid_cli.inference.scores import compute_rank
from fluxid_cli.random_streams import RandomStream, create_rng
from fluxid_cli.results.comparisons import NOMINAL_COVERAGE, compute_pointwise_coverage
from fluxid_cli.results.result import PER_DATUM_GROUPS, Result
from fluxid_cli.results.sweep_directory import Sweep, check_jobs, load_job_result
from fluxid_cli.simulation.twin import TwinExperiment
from fluxid_cli.variables import Variable
from fluxid_cli.verdict import Diagnostic, Severity

_COVERAGE_TOLERANCE = 2  # standard errors of the mean coverage: the conventional threshold
_MIN_TRIAL_COUNT = 20  # with fewer trials, a band with 75% coverage can pass
# The fraction of the range of c over which the coverage may be low; heuristic.
_MAX_LOW_COVERAGE_FRACTION = 0.02
# The probabilities of the central intervals whose coverage is stored.
_CREDIBLE_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])


def plan_batch(composer: ConfigComposer, choices: Choices) -> Batch:
    """Plan one run per trial. The trials cycle through the values of any swept keys."""
    implied_overrides = []
    specifies_truth = any(key.split(".")[0] in ("chi", "truth", "vary") for key in choices)
    if specifies_truth and "family" not in choices and composer.name == "calibrate":
        implied_overrides.append(Override("family", "single"))
    variants = [composer.compose(implied_overrides + swept) for swept in expand_sweep(choices)]
    variant_settings = [parse_settings(variant.job, CalibrateSettings) for variant in variants]
    settings = variant_settings[0]

    rng = create_rng(settings.seed, RandomStream.COMMAND)
    jobs = []
    for trial_index in range(settings.trials):
        variant_index = trial_index % len(variants)
        config, drawn_values = _draw_trial_config(
            variants[variant_index].job, variant_settings[variant_index], rng
        )
        trial_settings = parse_settings(config, RunSettings)
        if trial_index < len(variants):
            TwinExperiment(trial_settings)  # validates each variant before any trial runs
        jobs.append(PlannedJob(drawn_values, config, ("iterates", *PER_DATUM_GROUPS)))
    tuning_advice = settings.method.build_sampler(settings.ensemble).tuning_advice
    return Batch(variants[0], jobs, partial(_summarize_trials, tuning_advice))


def _draw_trial_config(
    template: ConfigTree, settings: CalibrateSettings, rng: np.random.Generator
) -> tuple[ConfigTree, dict[str, float]]:
    """Return the config of one run, and the values drawn for its seed and each key of `vary`."""
    config = {
        key: copy.deepcopy(template[key]) for key in template if key not in ("trials", "vary")
    }
    drawn_values: dict[str, float] = {"seed": int(rng.integers(2**48))}
    for key, low, high in settings.vary:
        is_valid = get_value(config, key) is not None and low < high
        require(is_valid, "vary", "[key, low, high] with an existing key and low < high", key)
        drawn_values[key] = rng.uniform(low, high)
    for key, value in (drawn_values | {"plots": False}).items():
        set_value(config, key, value)
    return config, drawn_values


def _summarize_trials(tuning_advice: str, sweep: Sweep, result: Result) -> Result:
    ranks = []
    trial_metrics = []
    for record in sweep.records:
        if record.status != "complete":
            continue
        if trial := load_job_result(sweep, record, ("posterior", "truth")):
            # The first point is left out: every flux is zero there.
            c = trial.c[1:]
            ranks.append(compute_rank(trial["truth"]["flux"], trial.flux - trial.flux[:, :1])[1:])
            trial_metrics.append(record.metrics)
    result = _add_coverage_curve(result, c, np.array(ranks))
    result = _add_trial_scores(result, trial_metrics)
    result = _check_coverage(result, tuning_advice)
    return _add_trial_diagnostics(result, sweep)


def _add_coverage_curve(result: Result, c: Floats, ranks: Floats) -> Result:
    """Add the coverage at each credible level, from the truth's `ranks` (trials, c) in [0, 1]."""
    # The points of one trial are correlated, so the standard error is taken over trials.
    trial_coverage = np.array(
        [(abs(ranks - 0.5) <= level / 2).mean(axis=1) for level in _CREDIBLE_LEVELS]
    )
    coverage = trial_coverage.mean(axis=1)
    standard_error = trial_coverage.std(axis=1, ddof=1) / np.sqrt(len(ranks))
    variables = {
        "c": Variable(c, ("c",), "c"),
        "rank": Variable(ranks, ("trial", "c")),
        "level": Variable(_CREDIBLE_LEVELS, ("level",)),
        "coverage": Variable(coverage, ("level",)),
        "coverage_error": Variable(standard_error, ("level",)),
    }
    table = np.column_stack([_CREDIBLE_LEVELS, coverage, standard_error]).tolist()
    return result.add_variables({"calibration": variables}).set_metrics(coverage_by_level=table)


def _add_trial_scores(result: Result, trial_metrics: list[dict[str, Any]]) -> Result:
    def collect_metric(name: str) -> Floats:
        return np.array([metrics[name] for metrics in trial_metrics if name in metrics], float)

    coverage = collect_metric("coverage")
    result = result.add_scores(
        trials=len(trial_metrics),
        coverage=coverage.mean(),
        coverage_error=coverage.std(ddof=1) / np.sqrt(coverage.size),
        **{name: np.nanmedian(collect_metric(name)) for name in ("error", "band_width", "crps")},
    )
    parameter_coverage = collect_metric("parameter_coverage")
    if parameter_coverage.size:
        result = result.add_scores(parameter_coverage=float(parameter_coverage.mean()))
    return result


def _check_coverage(result: Result, tuning_advice: str) -> Result:
    """Test the coverage of the 90% band, on average and at each c, and add the conclusion."""
    coverage = result.scores["coverage"]
    standard_error = result.scores["coverage_error"]
    c = result["calibration"]["c"]
    ranks = result["calibration"]["rank"]
    pointwise_coverage, tolerance = compute_pointwise_coverage(ranks)
    low_intervals = find_intervals(c, pointwise_coverage < NOMINAL_COVERAGE - tolerance)
    location = f"for c in {format_intervals(low_intervals)}"
    summary = f"90% band has a coverage of {coverage:.1%} ± {standard_error:.1%}"

    if coverage + _COVERAGE_TOLERANCE * standard_error < NOMINAL_COVERAGE:
        extent = f"especially {location}" if low_intervals else "over the whole range of c"
        message = (
            f"The calibration failed. The {summary}: it is too narrow for these fluxes, {extent}. "
            f"{tuning_advice}"
        )
        return result.add_diagnostics([Diagnostic("low_coverage", Severity.ERROR, message)])
    if sum(end - start for start, end in low_intervals) > _MAX_LOW_COVERAGE_FRACTION * np.ptp(c):
        message = (
            f"The calibration failed {location}: the band is too narrow there. {tuning_advice}"
        )
        result = result.set_messages(outcome=f"The calibration passed on average: the {summary}.")
        return result.add_diagnostics([Diagnostic("low_local_coverage", Severity.WARNING, message)])
    if len(ranks) < _MIN_TRIAL_COUNT:
        message = (
            f"The calibration has too few trials to pass or fail: the {summary}. "
            f"Set trials to {_MIN_TRIAL_COUNT} or more."
        )
        return result.add_diagnostics([Diagnostic("too_few_trials", Severity.WARNING, message)])
    outcome = f"The calibration passed: the {summary}, with no significant local deficit."
    return result.set_messages(outcome=outcome)


def _add_trial_diagnostics(result: Result, sweep: Sweep) -> Result:
    # A trial without warnings can only be unsound because its band excludes the truth, which the
    # coverage already counts.
    records = [
        record if record.warnings else replace(record, verdict=None) for record in sweep.records
    ]
    diagnostics = check_jobs(records, "trial")
    if diagnostics and not result.messages.warnings:
        message = f"The calibration passed, but not every trial was sound. {diagnostics[0].message}"
        diagnostics[0] = structs.replace(diagnostics[0], message=message)
    return result.add_diagnostics(diagnostics)
