"""A result: groups of arrays, a typed summary, and plots."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import structs

from fluxid_cli.arrays import Floats
from fluxid_cli.results.summary import (
    Estimate,
    Messages,
    Metrics,
    Scores,
    Status,
    serialize_summary,
)
from fluxid_cli.variables import FrozenDict, Group, Variable
from fluxid_cli.verdict import Diagnostic, Verdict, compute_verdict

GroupVariables = Mapping[str, Mapping[str, Variable]]  # by group, then by name
PER_DATUM_GROUPS = "posterior_predictive", "log_likelihood"  # the largest, after `iterates`


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Everything that a command found. `result["iterates"]["misfit"]` reads a stored array.

    It never changes: each `add_` and `set_` method returns a new result.
    """

    command: str
    config: dict[str, Any]
    folder: Path
    status: Status = "complete"
    metrics: Metrics = field(default_factory=Metrics)
    messages: Messages = field(default_factory=Messages)
    groups: FrozenDict[str, Group] = field(default_factory=FrozenDict)
    plots: FrozenDict[str, bytes] = field(default_factory=FrozenDict)  # PNG images, by name
    files: FrozenDict[str, bytes] = field(default_factory=FrozenDict)  # not kept in result.h5

    def __getitem__(self, group: str) -> Group:
        return self.groups[group]

    def __contains__(self, group: str) -> bool:
        return group in self.groups

    def __repr__(self) -> str:
        return f"<fluxid result {self.folder}: {self.status}, {self.scores}>"

    @property
    def summary(self) -> dict[str, Any]:
        """A copy of what `summary.json` holds."""
        header = {"status": self.status, "command": self.command}
        summary = header | serialize_summary(self.metrics, self.messages)
        return msgspec.json.decode(encode_json(summary))

    @property
    def verdict(self) -> Verdict:
        """The stored verdict, or else the one that the diagnostics so far give."""
        messages = self.messages
        if messages.trust and messages.verdict:
            return Verdict(messages.trust, messages.verdict)
        return compute_verdict(messages.diagnostics, messages.outcome or "")

    @property
    def further_warnings(self) -> list[str]:
        """The warnings that the verdict does not quote."""
        return [warning for warning in self.messages.warnings if warning not in self.verdict.text]

    @property
    def scores(self) -> Scores:
        return self.metrics.scores

    @property
    def parameters(self) -> dict[str, Estimate]:
        """The parameters of a named law, each with its `mean`, `q05`, `q95` and `unit`."""
        return self.metrics.parameters or {}

    @property
    def quantities(self) -> dict[str, Estimate]:
        """The engineering quantities of a field, in the same form as `parameters`."""
        return self.metrics.quantities or {}

    @property
    def c(self) -> Floats:
        """The even grid over the range of c on which the flux is reported."""
        return self["posterior"]["c"]

    @property
    def flux(self) -> Floats:
        """The posterior draws of f, (draws, c)."""
        return self["posterior"]["flux"].reshape(-1, self.c.size)

    def add_variables(self, variables: GroupVariables) -> Self:
        """Add arrays that are in the result's units, to new or existing groups."""
        groups = {
            name: Group({**self[name].variables, **added} if name in self else added)
            for name, added in variables.items()
        }
        return replace(self, groups=FrozenDict(self.groups | groups))

    def drop_groups(self, names: Collection[str]) -> Self:
        kept = {name: group for name, group in self.groups.items() if name not in names}
        return replace(self, groups=FrozenDict(kept))

    def add_files(self, files: Mapping[str, bytes], plots: Mapping[str, bytes] = {}) -> Self:
        """Add files by their path in the output directory, and PNG images by name."""
        all_files, all_plots = {**self.files, **files}, {**self.plots, **plots}
        return replace(self, files=FrozenDict(all_files), plots=FrozenDict(all_plots))

    def add_diagnostics(self, diagnostics: Iterable[Diagnostic]) -> Self:
        return self.set_messages(diagnostics=(*self.messages.diagnostics, *diagnostics))

    def add_scores(self, **scores: Any) -> Self:
        return self.set_metrics(scores={**self.scores, **scores})

    def set_metrics(self, **fields: Any) -> Self:
        return replace(self, metrics=structs.replace(self.metrics, **fields))

    def set_messages(self, **fields: Any) -> Self:
        return replace(self, messages=structs.replace(self.messages, **fields))


def encode_json(value: Any) -> bytes:
    """Encode as strict JSON, in which NaN is null. NumPy values become plain ones."""
    return msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
