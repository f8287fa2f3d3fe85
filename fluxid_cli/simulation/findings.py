"""The metrics and reference solutions with which the paper's experiments are checked."""

from typing import Any

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.flux_constraints import build_interpolation_matrix
from fluxid_cli.inference.scores import CredibleInterval, compute_rms
from fluxid_cli.pde.probes import Probes
from fluxid_cli.pde.solvers.front_tracking import FrontTrackingSolver
from fluxid_cli.pde.solvers.kernels.riemann import find_envelope_nodes
from fluxid_cli.pde.terms import ConservationLaw
from fluxid_cli.results.comparisons import ReferenceSolution
from fluxid_cli.results.hdf5 import load_result
from fluxid_cli.results.result import Result
from fluxid_cli.results.serialization import deserialize_scenario
from fluxid_cli.results.sweep_directory import JobRecord, Sweep

_EARLY_ITERATION = 3  # at which the paper compares the spreads of ensembles
_BIAS_THRESHOLD = 0.4  # the c above which the paper finds that a single jump biases the flux
_PROFILE_POINT_COUNT = 1500  # heuristic: more than a figure has pixels


def compute_reference_solution(run: Result) -> ReferenceSolution:
    """Solve `run` with its true flux, at the start, middle and end of the training period."""
    c = run["truth"]["c"]
    flux = run["truth"]["flux"]
    end_time = run.config["train_until"]
    scenario = deserialize_scenario(run["scenario_0"])
    x = np.linspace(*scenario.domain, _PROFILE_POINT_COUNT)
    times = np.array([0, end_time / 2, end_time])
    solver = FrontTrackingSolver(smooth_fans=True)
    solve = solver.prepare_scenario(c, scenario, Probes.from_grid(times, x))
    profiles = solve(ConservationLaw.from_tables(flux[None])).reshape(times.size, -1)
    return ReferenceSolution(
        lower_envelope=find_envelope_nodes(flux, True),
        upper_envelope=find_envelope_nodes(flux, False),
        x=x,
        profiles=dict(zip(times, profiles, strict=True)),
    )


def summarize_experiment(
    sweep: Sweep, experiment: str, ensemble: str, records: list[JobRecord]
) -> dict[str, Any]:
    """Return one row of `findings.csv`, from `records` of runs that differ only in their seed."""

    def collect_metric(name: str) -> Floats:
        return np.array([record.metrics.get(name, np.nan) for record in records], float)

    groups = ("iterates", "truth", "band")
    runs = [load_result(sweep.get_job_directory(record), groups) for record in records]
    errors = collect_metric("error")
    early_widths = [_compute_early_width(run) for run in runs]
    return {
        "experiment": experiment,
        "ensemble": ensemble,
        "error": np.median(errors),
        "error_min": errors.min(),
        "error_max": errors.max(),
        f"bias_above_{_BIAS_THRESHOLD}": np.median([_compute_upper_bias(run) for run in runs]),
        "coverage": collect_metric("coverage").mean(),
        "band_width": np.median(collect_metric("band_width")),
        f"band_width_after_{_EARLY_ITERATION}": np.median(early_widths),
        "misfit": np.median(collect_metric("misfit")),
        "acceptance_rate": np.median(collect_metric("acceptance_rate")),
        "effective_sample_size": np.median(collect_metric("effective_sample_size")),
    }


def _compute_upper_bias(run: Result) -> float:
    """Return the mean error of f above `_BIAS_THRESHOLD`, over the RMS of the true flux."""
    truth = run["truth"]
    errors = run["band"]["mean"] - truth["flux"]
    return errors[truth["c"] > _BIAS_THRESHOLD].mean() / compute_rms(truth["flux"])


def _compute_early_width(run: Result) -> float:
    """Return the relative band width after `_EARLY_ITERATION` steps of ES-MDA, or NaN."""
    if "iterates" not in run or run.config["method"]["name"] != "esmda":
        return np.nan
    iterates = run["iterates"]
    truth = run["truth"]
    node_fluxes = iterates["flux"][min(_EARLY_ITERATION, len(iterates["flux"]) - 1)]
    fluxes = node_fluxes @ build_interpolation_matrix(iterates["node"], truth["c"])
    band = CredibleInterval.from_draws(fluxes)
    return (band.q95 - band.q05).mean() / compute_rms(truth["flux"])
