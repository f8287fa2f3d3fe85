"""A sweep's output directory: a subdirectory per job, `sweep.json` and `summary.csv`."""

import csv
import hashlib
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from fluxid_cli.errors import InputError, require
from fluxid_cli.results.hdf5 import MissingResultError, load_result
from fluxid_cli.results.outcome import get_score_unit
from fluxid_cli.results.output_directory import (
    OUTPUT_NAMES,
    escape_csv_formula,
    reserve_output_directory,
    write_csv,
)
from fluxid_cli.results.result import Result, encode_json
from fluxid_cli.verdict import VERDICT_PREFIXES, Diagnostic, Severity, Verdict, compute_verdict

MANIFEST_FILE_NAME = "sweep.json"
SUMMARY_FILE_NAME = "summary.csv"
_RESERVED_NAMES = (*OUTPUT_NAMES, "unfinished", "report.html")  # not available to a job
_MAX_LISTED_JOBS = 8  # indices in one message; heuristic, to keep it short


@dataclass
class JobRecord:
    """One job of a sweep, and its row in `summary.csv`."""

    index: int
    swept_values: dict[str, Any]  # by config key
    subdirectory: str = ""  # if empty, the subdirectory is named after `index`
    status: str = "missing"  # a result's status, or else `missing` or `damaged`
    cause: str = ""  # why the job is not complete
    metrics: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    verdict: Verdict | None = None
    estimate_names: tuple[str, ...] = ()  # the metrics that are law parameters or quantities
    units: dict[str, str] = field(default_factory=dict)  # by metric

    @property
    def relative_path(self) -> Path:
        """The job's output directory, relative to the sweep's."""
        return Path(self.subdirectory or str(self.index))

    @property
    def failure_message(self) -> str:
        predicate = "failed" if self.status == "failed" else f"is {self.status}"
        return f"Job {self.index} {predicate}: {self.cause}".rstrip(": ")

    @property
    def status_label(self) -> str:
        """The status, followed by the level of trust if a complete job is not sound."""
        if self.status == "complete" and self.verdict and self.verdict.trust != "sound":
            return f"{self.status}, {self.verdict.trust}"
        return self.status


FinishedJobs = list[tuple[JobRecord, Result]]


@dataclass
class Sweep:
    directory: Path
    records: list[JobRecord]

    @classmethod
    def read(cls, directory: Path) -> "Sweep":
        """Read the planned jobs and their failures. `load_job_result` completes each record."""
        manifest_path = directory / MANIFEST_FILE_NAME
        try:
            manifest = msgspec.json.decode(manifest_path.read_bytes())
            jobs = manifest["jobs"]
            subdirectories = dict(enumerate(manifest.get("folders", ())))
        except (OSError, KeyError, TypeError, msgspec.DecodeError):
            raise InputError(f"{manifest_path}: damaged, or not a fluxid sweep") from None
        records = [
            JobRecord(index, swept_values, subdirectories.get(index, ""))
            for index, swept_values in enumerate(jobs)
        ]
        # A job that was rejected or killed has no result, so only the summary has its cause.
        with (
            suppress(OSError, KeyError, ValueError, csv.Error),
            (directory / SUMMARY_FILE_NAME).open(encoding="utf-8", newline="") as file,
        ):
            for record, row in zip(records, csv.DictReader(file), strict=False):
                if row["status"] == "failed":
                    record.cause = row["cause"]
                    record.status = "failed"
        return cls(directory, records)

    @property
    def swept_keys(self) -> list[str]:
        return list(self.records[0].swept_values)

    @property
    def failures(self) -> list[JobRecord]:
        return [record for record in self.records if record.status != "complete"]

    @property
    def verdict(self) -> Verdict:
        job_count = len(self.records)
        progress = f"{job_count - len(self.failures)} of {job_count} jobs finished"
        diagnostics = check_jobs(self.records, "job")
        trust = compute_verdict(diagnostics, "").trust
        if not diagnostics:
            return Verdict(trust, f"{progress}, and all passed their checks.")
        messages = " ".join(diagnostic.message for diagnostic in diagnostics)
        return Verdict(trust, f"{VERDICT_PREFIXES[trust]} {progress}. {messages}")

    def get_job_directory(self, record: JobRecord) -> Path:
        return self.directory.absolute() / record.relative_path

    def reserve_directory(self, command: str, configs: list[Any]) -> None:
        """Write the manifest. A directory that has an identical one is resumed."""
        digest = hashlib.sha256()
        for config in configs:
            digest.update(encode_json(config))
        manifest: dict[str, Any] = {
            "command": command,
            "configs": digest.hexdigest(),
            "jobs": [record.swept_values for record in self.records],
        }
        if any(record.subdirectory for record in self.records):
            manifest["folders"] = [record.subdirectory for record in self.records]
        if not (self.directory / MANIFEST_FILE_NAME).exists():
            for job_directory in map(self.get_job_directory, self.records):
                if job_directory.exists():
                    raise InputError(f"{job_directory}: exists; choose another output directory")
        manifest_text = encode_json(manifest).decode()
        reserve_output_directory(self.directory, manifest_text, MANIFEST_FILE_NAME, resume=True)


def validate_subdirectories(records: list[JobRecord]) -> None:
    """Raise InputError unless each job has a separate directory inside the sweep's."""
    key = "hydra.sweep.subdir"
    paths = [record.relative_path for record in records]
    counts = Counter(paths)
    for path in paths:
        is_inside = path.parts and not path.anchor and ".." not in path.parts
        is_available = is_inside and path.parts[0] not in _RESERVED_NAMES
        require(is_available, key, "a new directory inside the sweep's", path)
        is_separate = counts[path] == 1 and counts.keys().isdisjoint(path.parents)
        require(is_separate, key, "a separate directory for each job", path)


def check_jobs(records: list[JobRecord], noun: str) -> list[Diagnostic]:
    """Return a diagnostic each for the unfinished, the unreliable and the doubtful jobs.

    They are errors if more than half of the jobs are unfinished or unreliable, and else warnings.

    Args:
        records: The jobs of a sweep or a batch.
        noun: What the messages call a job, such as `trial`.
    """
    unfinished = [record for record in records if record.status != "complete"]
    unusable_count = len(unfinished)
    messages = []
    if unfinished:
        cause = f"{unfinished[0].cause.rstrip('.')}."
        messages.append(_describe_jobs(unfinished, noun, "did not finish", cause))
    for trust in VERDICT_PREFIXES:
        affected = [record for record in records if record.status_label == f"complete, {trust}"]
        if not affected:
            continue
        verb = "is" if len(affected) == 1 else "are"
        reason = affected[0].verdict.reason if affected[0].verdict else ""
        messages.append(_describe_jobs(affected, noun, f"{verb} {trust}", reason))
        if trust == "unreliable":
            unusable_count += len(affected)
    severity = Severity.ERROR if unusable_count > len(records) / 2 else Severity.WARNING
    return [Diagnostic("jobs_not_sound", severity, message) for message in messages]


def _describe_jobs(records: list[JobRecord], noun: str, predicate: str, first_reason: str) -> str:
    """Return text such as `Jobs 1, 4 did not finish. Job 1: out of memory.`"""
    first_job = f"{noun.title()} {records[0].index}"
    if len(records) == 1:
        return f"{first_job} {predicate}. {first_reason}"
    indices = ", ".join(str(record.index) for record in records[:_MAX_LISTED_JOBS])
    if len(records) > _MAX_LISTED_JOBS:
        indices += f" and {len(records) - _MAX_LISTED_JOBS} more"
    return f"{noun.title()}s {indices} {predicate}. {first_job}: {first_reason}"


def load_job_result(
    sweep: Sweep, record: JobRecord, groups: Collection[str] | None = ()
) -> Result | None:
    """Return a job's result if it is complete, and update `record` in either case.

    Args:
        groups: The groups of arrays to read, or None for all.
    """
    try:
        result = load_result(sweep.get_job_directory(record), groups)
    except MissingResultError:
        if record.status != "failed":
            record.status = "missing"
            record.cause = "it has not run, or its output directory was deleted"
        return None
    except InputError as error:
        record.status = "damaged"
        record.cause = str(error)
        return None
    _update_record(record, result)
    return result if result.status == "complete" else None


def _update_record(record: JobRecord, result: Result) -> None:
    metrics = result.metrics
    estimates = result.parameters | result.quantities
    record.status = result.status
    record.cause = result.messages.error or ""
    record.warnings = result.messages.warnings
    record.verdict = result.verdict
    record.estimate_names = tuple(estimates)
    record.units = {name: estimate["unit"] for name, estimate in estimates.items()}
    record.units |= {name: get_score_unit(result, name) for name in metrics.scores}
    record.metrics = {
        **metrics.scores,
        **metrics.sampler_statistics,
        "solves": metrics.solves,
        "seconds": metrics.timings.get("total_seconds"),
        **{name: estimate["mean"] for name, estimate in estimates.items()},
    }
    if metrics.comparison:
        record.metrics["best_law"] = metrics.comparison[0]["law"]


def write_sweep_summary(sweep: Sweep) -> None:
    """Write `summary.csv`, with a row per job and a column per metric that any job has."""
    metric_names = list(dict.fromkeys(name for record in sweep.records for name in record.metrics))

    def build_row(record: JobRecord) -> list[Any]:
        cells = [
            record.index,
            *record.swept_values.values(),
            record.status,
            *(record.metrics.get(name) for name in metric_names),
            " ".join(record.warnings),
            record.cause,
            *(record.verdict or ("", "")),
            record.subdirectory or record.index,
        ]
        return [escape_csv_formula(cell) for cell in cells]

    header = ["job", *sweep.swept_keys, "status", *metric_names]
    header += ["warnings", "cause", "trust", "verdict", "folder"]
    write_csv(sweep.directory / SUMMARY_FILE_NAME, header, map(build_row, sweep.records))
