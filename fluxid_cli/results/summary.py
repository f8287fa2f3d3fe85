"""The contents of `summary.json`: a result's metrics, and its messages."""

from typing import Any, Literal, TypedDict

import msgspec
from msgspec import Struct

from fluxid_cli.fitted_model import OutlierRows
from fluxid_cli.forecasting.fit_scores import FitScores
from fluxid_cli.inference.convergence import SamplerStatistics
from fluxid_cli.inference.scores import FluxScores
from fluxid_cli.model.components.sensor_summary import SensorSummary
from fluxid_cli.model.noise import NoiseSummary
from fluxid_cli.model.units import Units
from fluxid_cli.verdict import Diagnostic, Severity, Trust

Status = Literal["complete", "interrupted", "failed"]
# These decide a verdict but are not listed under `warnings`, which holds the checks of a fit.
UNFINISHED_CODE = "unfinished"
TRUTH_OUTSIDE_BAND_CODE = "truth_outside_band"


class Scores(FluxScores, FitScores, total=False):
    misfit: float
    parameter_coverage: float  # the fraction of a law's true parameters that lie in their bands
    # A calibration.
    trials: int
    coverage_error: float
    # A forecast: c at its last time, over the sensors.
    final_least: float
    final_most: float
    final_width: float
    # A design.
    width_before: float
    width_present: float
    width_proposed: float
    gain: float  # the flux error after a repeat, over that after the proposed experiment
    gain_q05: float
    gain_q95: float


class Timings(TypedDict, total=False):
    compute_seconds: float
    total_seconds: float


class DiffusionSummary(TypedDict):
    """The mean of D over the range of c."""

    probability: float  # that there is any diffusion
    mean: float
    q05: float
    q95: float


class Estimate(TypedDict):
    mean: float
    q05: float
    q95: float
    unit: str


class RankedLaw(TypedDict):
    law: str
    log_evidence: float
    probability: float
    held_out_rmse: float | None
    parameters: dict[str, Estimate]


class Metrics(Struct, frozen=True, kw_only=True):
    """What programs read. None marks what a command does not compute.

    A field is stored under its own name, unless it gives another.
    """

    law: str | None = None
    parameters: dict[str, Estimate] | None = None  # of the law
    true_parameters: dict[str, float] | None = None
    quantities: dict[str, Estimate] | None = None  # of the application
    from_prior: list[str] | None = None  # the parameters and quantities that are not identifiable
    comparison: list[RankedLaw] | None = None  # best first
    terms: list[str] | None = None  # the names of the conservation law's terms beside the flux
    scores: Scores = msgspec.field(default_factory=Scores)
    algorithm: str | None = None  # the sampler that ran
    sampler_statistics: SamplerStatistics = msgspec.field(
        default_factory=SamplerStatistics, name="diagnostics"
    )
    timings: Timings = msgspec.field(default_factory=Timings)
    solves: int | None = None
    data_digest: str | None = None  # SHA-256 over the files that were fitted
    field: dict[str, Any] | None = None  # its settings, which a case file may have selected
    units: Units | None = None
    speed: float | None = None  # the typical wave speed that scaled the priors, in model units
    cells: int | None = None  # of the viscous solver
    sensor_width: float | None = None
    identifiable_intervals: list[tuple[float, float]] | None = msgspec.field(
        default=None, name="decided_by_data"
    )
    prior_only: list[tuple[float, float]] | None = None
    c_limits: tuple[float | None, float | None] | None = None  # the physical bounds of c
    diffusion: DiffusionSummary | None = None
    sensors: list[SensorSummary] | None = None
    noise: list[NoiseSummary] | None = None
    outliers: list[OutlierRows] | None = None
    coverage_by_level: list[tuple[float, float, float]] | None = None  # with its standard error
    tables: dict[str, list[dict[str, Any]]] | None = None
    extras: dict[str, Any] = {}  # an application's own keys, stored beside the others

    @property
    def has_flows(self) -> bool:
        """Whether the data show f itself, and not only its differences."""
        return any(noise["data"] in ("flows", "speeds") for noise in self.noise or [])


class Messages(Struct, frozen=True, kw_only=True):
    """What people read or paste. No code depends on the wording."""

    diagnostics: tuple[Diagnostic, ...] = msgspec.field(default=(), name="checks")
    error: str | None = None  # why the command failed
    trust: Trust | None = None
    verdict: str | None = None
    outcome: str | None = None  # what was found; the verdict of a sound result
    parse_log: list[str] | None = msgspec.field(default=None, name="understood")
    experiments: list[str] | None = None
    labels: dict[str, str] | None = None  # of the axes, by dimension
    proposal: list[tuple[str, str]] | None = None
    overrides: list[str] | None = None
    case_entry: str | None = None

    @property
    def warnings(self) -> list[str]:
        """The messages of the warnings and the errors."""
        return [
            diagnostic.message
            for diagnostic in self.diagnostics
            if diagnostic.severity != Severity.NOTE
            and diagnostic.code not in (UNFINISHED_CODE, TRUTH_OUTSIDE_BAND_CODE)
        ]

    @property
    def notes(self) -> list[str]:
        return [d.message for d in self.diagnostics if d.severity == Severity.NOTE]


def serialize_summary(metrics: Metrics, messages: Messages) -> dict[str, Any]:
    """Return the keys of `summary.json`, which is flat, other than `status` and `command`."""
    summary = _get_stored_fields(metrics)
    summary |= summary.pop("extras")
    summary |= {"warnings": messages.warnings, "notes": messages.notes}
    summary |= _get_stored_fields(messages)
    return {key: value for key, value in summary.items() if value is not None and value != {}}


def deserialize_summary(summary: dict[str, Any]) -> tuple[Metrics, Messages]:
    """Invert `serialize_summary`. Metrics are not validated: JSON has turned each NaN into null."""
    derived_keys = "status", "command", "warnings", "notes"
    remaining = {key: value for key, value in summary.items() if key not in derived_keys}
    remaining["checks"] = msgspec.convert(remaining["checks"], tuple[Diagnostic, ...])

    def pop_fields(struct_type: type[Struct]) -> dict[str, Any]:
        names = zip(
            struct_type.__struct_fields__, struct_type.__struct_encode_fields__, strict=True
        )
        return {name: remaining.pop(key) for name, key in names if key in remaining}

    messages = Messages(**pop_fields(Messages))
    metric_fields = pop_fields(Metrics)
    return Metrics(**metric_fields, extras=remaining), messages


def _get_stored_fields(struct: Struct) -> dict[str, Any]:
    return dict(zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True))
