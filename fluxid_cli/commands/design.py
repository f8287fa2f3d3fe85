"""`fluxid design`: propose the initial state and sensor positions with the lowest flux error."""

import copy
from pathlib import Path

import msgspec
import numpy as np
import yaml

from fluxid_cli.arrays import Floats
from fluxid_cli.config.compose import set_value, to_yaml
from fluxid_cli.config.overrides import Override, format_override
from fluxid_cli.config.settings import DesignSettings
from fluxid_cli.diagnostics.forecast_checks import inherit_diagnostics
from fluxid_cli.errors import require
from fluxid_cli.estimation.work_limits import check_time_limit
from fluxid_cli.experiment_design.flux_samples import compute_geometric_mean_rms
from fluxid_cli.experiment_design.layouts import LAYOUT_KEYS, Layout, LayoutSpace
from fluxid_cli.experiment_design.preposterior import ErrorRatio
from fluxid_cli.experiment_design.problem import (
    DesignProblem,
    build_design_problem,
    build_duration_overrides,
)
from fluxid_cli.experiment_design.proposal import Proposal, estimate_search_seconds, propose_layout
from fluxid_cli.formatting import format_interval_numbers, format_quantity
from fluxid_cli.model.units import get_unit
from fluxid_cli.random_streams import RandomStream, create_rng
from fluxid_cli.results.output_directory import REHEARSAL_FILE_NAME
from fluxid_cli.results.result import Result, encode_json
from fluxid_cli.results.running_job import Job
from fluxid_cli.results.scenario_text import describe_scenario, format_coordinate
from fluxid_cli.results.serialization import serialize_scenario
from fluxid_cli.variables import Variable
from fluxid_cli.verdict import Diagnostic, Severity

_GRID_SIZE = 41  # values of c; heuristic: the width of a band varies slowly


def run_command(settings: DesignSettings, job: Job) -> Result:
    """Search the feasible layouts, and report the best one with its expected error ratio."""
    rng = create_rng(settings.seed, RandomStream.COMMAND)
    candidate_count = settings.design.candidates
    problem = build_design_problem(settings, rng)
    space = LayoutSpace(settings.design, problem.settings, get_unit(problem.units, "x")["name"])
    grid = _build_focus_grid(problem, settings.design.focus)
    check_time_limit(estimate_search_seconds(problem, space, candidate_count), "design.candidates")
    job.start()

    proposal = propose_layout(problem, space, grid, candidate_count, rng, job.progress)
    result = job.result
    if problem.source:
        result = result.set_metrics(units=problem.units)
        result = result.set_messages(labels=problem.source.messages.labels)
        result = result.add_diagnostics(inherit_diagnostics(problem.source))
    result = _add_band_widths(result, proposal, grid)
    result = _add_instructions(result, problem, proposal.layout)
    return _add_outcome(result, problem, proposal)


def _build_focus_grid(problem: DesignProblem, focus: tuple[float, float] | None) -> Floats:
    low, high = problem.settings.c_range
    focus = focus or (low, high)
    unit = get_unit(problem.units, "c")["name"]
    expected = f"an interval within c_range, [{low:g}, {high:g}] {unit}".strip()
    require(low <= focus[0] and focus[1] <= high, "design.focus", expected, focus)
    return np.linspace(*focus, _GRID_SIZE)


def _add_band_widths(result: Result, proposal: Proposal, grid: Floats) -> Result:
    """Add the group `design` and the scores `width_*`, in the result's unit of f."""
    flux_factor = get_unit(result.metrics.units, "flux")["factor"]
    widths = {
        "width_before": flux_factor * proposal.prior_widths,
        "width_present": flux_factor * proposal.baseline_widths,
        "width_proposed": flux_factor * proposal.proposed_widths,
    }
    extra_sensor_widths = flux_factor * proposal.extra_sensor_widths
    variables = {
        "c": Variable(grid, ("c",), "c"),
        "sensors": Variable(np.array(proposal.layout.sensors), ("sensor",), "x"),
        **{name: Variable(np.median(widths[name], axis=0), ("c",), "flux") for name in widths},
        "next_sensor": Variable(proposal.extra_sensor_positions, ("addition",), "x"),
        "width_with_next": Variable(extra_sensor_widths, ("addition",), "flux"),
    }
    scores = {name: compute_geometric_mean_rms(widths[name]) for name in widths}
    return result.add_variables({"design": variables}).add_scores(**scores)


def _add_instructions(result: Result, problem: DesignProblem, layout: Layout) -> Result:
    """Add the description of the experiment, and the configs that simulate it and fit it."""
    settings = problem.settings
    scenario = layout.build_experiment(settings).scenario
    time_unit = get_unit(problem.units, "t")["name"]
    c_unit = get_unit(problem.units, "c")["name"]
    positions = ", ".join(f"{x:.12g}" for x in layout.sensors)
    rows = [
        *describe_scenario(scenario, settings.train_until, problem.units),
        ("Sensors", f"at {format_coordinate('x', positions, problem.units)}"),
        ("Interval", f"read every {format_quantity(settings.observations.interval, time_unit, 4)}"),
        ("Duration", format_quantity(settings.train_until, time_unit, 6)),
        ("Noise assumed", format_quantity(settings.noise.sigma, c_unit, 2)),
    ]
    layout_overrides = list(map(Override, LAYOUT_KEYS, layout))
    arguments = [*problem.run_overrides, *map(format_override, layout_overrides)]
    case_entry = _format_case_entry(problem, layout)
    files = {
        REHEARSAL_FILE_NAME: _format_run_config(problem, layout_overrides).encode(),
        "experiment.yaml": case_entry.encode(),
    }
    return (
        result.add_variables({"scenario_0": serialize_scenario(scenario)})
        .add_files(files)
        .set_messages(proposal=rows, overrides=arguments, case_entry=case_entry)
    )


def _format_run_config(problem: DesignProblem, layout_overrides: list[Override]) -> str:
    """Return the complete YAML config with which `fluxid run` simulates the proposal."""
    config = copy.deepcopy(problem.run_config)
    for key, value in (*layout_overrides, *build_duration_overrides(problem.settings)):
        set_value(config, key, value)
    return to_yaml(msgspec.json.decode(encode_json(config)))


def _format_case_entry(problem: DesignProblem, layout: Layout) -> str:
    """Return the proposal as YAML, to append under `experiments:` in a case file."""
    settings = problem.settings
    entry = {
        "name": "designed",
        "file": "designed.csv",
        "domain": settings.domain,
        "initial_state": {"levels": layout.levels, "edges": layout.edges},
        "boundary": settings.boundary,
        "start": 0,
    }
    positions = format_coordinate("x", ", ".join(f"{x:g}" for x in layout.sensors), problem.units)
    time_unit = get_unit(problem.units, "t")["name"]
    interval = format_quantity(settings.observations.interval, time_unit, 4)
    end_time = format_coordinate("t", settings.train_until, problem.units, digits=6)
    comment = f"# Read sensors at {positions}, every {interval} up to {end_time}.\n"
    entries = msgspec.json.decode(msgspec.json.encode([entry]))
    return comment + yaml.safe_dump(entries, sort_keys=False, default_flow_style=None)


def _add_outcome(result: Result, problem: DesignProblem, proposal: Proposal) -> Result:
    ratio = proposal.error_ratio
    result = result.add_scores(
        gain=ratio.mean, gain_q05=ratio.q05, gain_q95=ratio.q95, trials=proposal.trial_count
    )
    diagnostics = [Diagnostic("design_substitution", Severity.NOTE, note) for note in problem.notes]
    if ratio.q05 < 1:
        message = (
            "The search found no feasible layout that is significantly better than the current "
            "one. Repeat the current layout, or increase design.sensors, design.states or "
            "design.duration."
        )
        diagnostics.append(Diagnostic("no_better_design", Severity.WARNING, message))
    outcome = format_outcome(ratio, proposal.trial_count, problem.source)
    return result.set_messages(outcome=outcome).add_diagnostics(diagnostics)


def format_outcome(ratio: ErrorRatio, trial_count: int, source: Result | None) -> str:
    """State the error ratio in a sentence. A ratio below 1 is inverted, and reads "increases"."""
    verb = "reduces"
    if ratio.mean < 1:
        verb = "increases"
        ratio = ErrorRatio(1 / ratio.mean, 1 / ratio.q95, 1 / ratio.q05)
    mean, low, high = format_interval_numbers(*ratio)
    baseline = f"a repeat of {_name_experiment(source)}" if source else "the configured layout"
    distribution = "posterior" if source else "prior"
    return (
        f"The proposed experiment {verb} the flux error by a factor of {mean} relative to "
        f"{baseline} (90% interval {low} to {high}; {trial_count} simulated fits to fluxes from "
        f"the {distribution})."
    )


def _name_experiment(source: Result) -> str:
    """Name the first experiment of `source`, by its file unless the file holds several."""
    if source.command == "run":
        return "the simulated experiment"
    names = source.messages.experiments or []
    if len(names) > 1:
        return f'the experiment "{names[0]}"'
    path = source.config.get("file")
    return Path(path).name if path else "the fitted experiment"
