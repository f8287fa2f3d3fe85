"""A result as rows of text, for both the terminal and the pages."""

import math
import shlex
from typing import Any, NamedTuple

import numpy as np

from fluxid_cli.application import get_result_application
from fluxid_cli.formatting import (
    format_distinct_numbers,
    format_estimate,
    format_intervals,
    format_number,
    format_quantity,
)
from fluxid_cli.model.noise import NoiseSummary
from fluxid_cli.model.observations import iterate_operators
from fluxid_cli.model.units import get_unit
from fluxid_cli.report.labels import append_unit, get_unidentified_label
from fluxid_cli.results.outcome import get_score_unit
from fluxid_cli.results.output_directory import REHEARSAL_FILE_NAME
from fluxid_cli.results.result import Result
from fluxid_cli.results.scenario_text import LabeledRows, describe_scenario, format_coordinate
from fluxid_cli.results.serialization import deserialize_scenario
from fluxid_cli.results.summary import DiffusionSummary
from fluxid_cli.results.sweep_directory import Sweep


class MetricStyle(NamedTuple):
    """How one metric is shown."""

    title: str
    format_spec: str | None = None  # as for `format`; None gives three significant digits

    @property
    def is_percentage(self) -> bool:
        return (self.format_spec or "").endswith("%")


SCORE_STYLES = {
    "error": MetricStyle("Flux error", ".2%"),
    "coverage": MetricStyle("Coverage of the true flux (90% band)", ".0%"),
    "band_width": MetricStyle("Relative band width", ".1%"),
    "crps": MetricStyle("Relative CRPS", ".2%"),
    "misfit": MetricStyle("Misfit (χ² per datum, ideally 1)"),
    "explained": MetricStyle("Temporal variance explained", ".0%"),
    "held_out_rmse": MetricStyle("Held-out RMSE"),
    "held_out_coverage": MetricStyle("Held-out coverage (90% band)", ".0%"),
    "gain": MetricStyle("Flux error ratio, repeat / proposed", ".2f"),
    "width_proposed": MetricStyle("Band width after the proposed experiment"),
    "parameter_coverage": MetricStyle("Coverage of the true parameters (90% bands)", ".0%"),
    "held_out_rmse_flux_alone": MetricStyle("Held-out RMSE, uncorrected model"),
    "held_out_rmse_interpolation": MetricStyle("Held-out RMSE, linear interpolation"),
    "held_out_rmse_no_change": MetricStyle("Held-out RMSE, persistence"),
    "trials": MetricStyle("Trials", "d"),
    "width_before": MetricStyle("Current band width"),
    "width_present": MetricStyle("Band width after a repeat"),
}
_SAMPLER_STYLES = {
    "acceptance_rate": MetricStyle("Acceptance rate", ".1%"),
    "effective_sample_size": MetricStyle("Effective sample size", ".0f"),
    "log_evidence": MetricStyle("Log evidence", ".1f"),
    "r_hat": MetricStyle("R-hat (Gelman-Rubin)", ".2f"),
}
_SWEEP_COLUMN_TITLES = {
    "best_law": "best law",
    "error": "error",
    "coverage": "coverage",
    "band_width": "band width",
    "misfit": "misfit",
    "held_out_rmse": "held-out RMSE",
    "held_out_coverage": "held-out coverage",
    "gain": "gain",
    "width_proposed": "band width",
    "final_least": "final min c",
    "final_most": "final max c",
    "final_width": "final band width",
}


def format_metric(name: str, value: Any) -> str:
    """Format the value of the metric `name`, without its unit. None and NaN give ""."""
    if isinstance(value, str):
        return value
    if value is None or math.isnan(value):
        return ""
    style = SCORE_STYLES.get(name) or _SAMPLER_STYLES.get(name)
    if style is None:
        return format_number(value, 4)
    return format(value, style.format_spec) if style.format_spec else format_number(value, 3)


def build_summary_rows(result: Result) -> LabeledRows:
    """Return all rows that the terminal shows."""
    return build_answer_rows(result) + build_score_rows(result) + build_sampler_rows(result)


def build_answer_rows(result: Result) -> LabeledRows:
    """Return a fit's parameters and quantities, a design's proposal or a forecast's scenario."""
    if result.command == "predict":
        return _build_scenario_rows(result)
    metrics = result.metrics
    true_parameters = metrics.true_parameters or {}
    remarks = get_result_application(result).quantity_remarks
    rows = [("Law", metrics.law)] if metrics.law else []
    for name, estimate in (result.parameters | result.quantities).items():
        unit = estimate["unit"]
        text = format_estimate(estimate["mean"], estimate["q05"], estimate["q95"], unit)
        if name in remarks:
            text += f"; {remarks[name]}"
        if name in (metrics.from_prior or []):
            text += "; prior-dominated"
        if name in true_parameters:
            text += f"; true value {format_quantity(true_parameters[name], unit, 4)}"
        rows.append((name, text))
    if metrics.diffusion:
        unit = get_unit(metrics.units, "diffusion")["name"]
        rows.append(("Diffusion, mean over c", _format_diffusion(metrics.diffusion, unit)))
    return [*rows, *(result.messages.proposal or [])]


def build_score_rows(result: Result) -> LabeledRows:
    """Return the scores, the identified and unidentified intervals of c, and the noise levels."""
    metrics = result.metrics
    rows = []
    for name, value in metrics.scores.items():
        if name in SCORE_STYLES and (text := format_metric(name, value)):
            rows.append(
                (SCORE_STYLES[name].title, f"{text} {get_score_unit(result, name)}".strip())
            )
    c_unit = get_unit(metrics.units, "c")["name"]
    for title, intervals in [
        ("Identified range of c", metrics.identifiable_intervals),
        (f"Unidentified range of c ({get_unidentified_label(result)})", metrics.prior_only),
    ]:
        if intervals is not None:
            rows.append((title, format_intervals(intervals, c_unit)))
    return rows + [_build_noise_row(result, noise) for noise in metrics.noise or []]


def build_sampler_rows(result: Result) -> LabeledRows:
    """Return the sampler's statistics and the number of PDE solves."""
    rows = []
    for name, value in result.metrics.sampler_statistics.items():
        if name in _SAMPLER_STYLES and (text := format_metric(name, value)):
            rows.append((_SAMPLER_STYLES[name].title, text))
    if result.metrics.solves:
        rows.append(("PDE solves", f"{result.metrics.solves:,}"))
    return rows


def build_ranking_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of a comparison's candidates, best first."""
    rmse_title = append_unit("held-out RMSE", get_score_unit(result, "held_out_rmse"))
    header = ["law", "log evidence", "probability", rmse_title, "parameters"]
    rows = [
        [
            candidate["law"],
            format_metric("log_evidence", candidate["log_evidence"]),
            f"{candidate['probability']:.1%}",
            format_metric("held_out_rmse", candidate["held_out_rmse"]),
            ", ".join(
                f"{name} {format_quantity(estimate['mean'], estimate['unit'])}"
                for name, estimate in candidate["parameters"].items()
            ),
        ]
        for candidate in result.metrics.comparison or []
    ]
    return header, rows


def format_rehearsal_command(result: Result) -> str | None:
    """Return the shell command that simulates a design's proposal, or None for other results."""
    config_path = result.folder.absolute() / REHEARSAL_FILE_NAME
    if config_path.exists():
        return shlex.join(["fluxid", "run", str(config_path)])
    overrides = result.messages.overrides
    return shlex.join(["fluxid", "run", *overrides]) if overrides else None


def get_sweep_columns(sweep: Sweep) -> dict[str, str]:
    """Return the heading, with its unit, of each metric in a sweep's table, by metric name."""
    units = {name: unit for row in sweep.records for name, unit in row.units.items()}
    titles = {name: name for row in sweep.records for name in row.estimate_names}
    for name, title in _SWEEP_COLUMN_TITLES.items():
        if any(name in row.metrics for row in sweep.records):
            titles[name] = title
    return {name: append_unit(title, units.get(name, "")) for name, title in titles.items()}


def _build_scenario_rows(result: Result) -> LabeledRows:
    if "scenario_0" not in result:
        return []
    scenario = deserialize_scenario(result["scenario_0"])
    units = result.metrics.units
    end_time = result["observed_data"]["t"].max()
    time_range = " to ".join(format_distinct_numbers(scenario.start_time, end_time))
    return [
        ("Source", result.config["source"]),
        ("Time", format_coordinate("t", time_range, units)),
        *describe_scenario(scenario, end_time, units),
    ]


def _format_diffusion(diffusion: DiffusionSummary, unit: str) -> str:
    if diffusion["q05"] > 0:
        return format_estimate(diffusion["mean"], diffusion["q05"], diffusion["q95"], unit)
    if diffusion["q95"]:
        return f"not detected; 95% upper bound {format_quantity(diffusion['q95'], unit)}"
    return "none"


def _build_noise_row(result: Result, noise: NoiseSummary) -> tuple[str, str]:
    title = f"Noise of {noise['data']}"
    if len(result.messages.experiments or []) > 1:
        title += f" in {noise['experiment']}"
    operator = next((o for o in iterate_operators() if o.noise_group == noise["data"]), None)
    unit = get_unit(result.metrics.units, operator.dimension if operator else "")["name"]
    text = f"scale {format_quantity(noise['scale'], unit, 2)}"
    if operator and not operator.is_untransformed:  # the scale varies with the reading
        data = result["observed_data"]
        median = np.median(data["value"][data["kind"] == operator.code])
        text += f" at the median reading, {format_quantity(median, unit, 2)}"
    effective_count = noise.get("effective_readings", noise["count"])
    if effective_count < noise["count"]:
        text += f"; {noise['count']:,} values, effectively {effective_count:,.0f} independent"
    return title, text
