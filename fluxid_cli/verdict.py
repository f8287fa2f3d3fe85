"""Diagnostics, and the one verdict that they give on a result."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec import Struct

Trust = Literal["sound", "doubtful", "unreliable"]
VERDICT_PREFIXES: dict[Trust, str] = {"unreliable": "Unreliable.", "doubtful": "Use with care."}


class Severity(StrEnum):
    NOTE = "note"  # leaves the result sound
    WARNING = "warning"  # makes it doubtful
    ERROR = "error"  # makes it unreliable


class Diagnostic(Struct, frozen=True):
    """The finding of one check. Programs read `code` and `severity`; users read `message`."""

    code: str
    severity: Severity
    message: str


class Verdict(NamedTuple):
    trust: Trust
    text: str

    @property
    def reason(self) -> str:
        """The text without the prefix that states the level of trust."""
        return self.text.removeprefix(VERDICT_PREFIXES.get(self.trust, "")).strip()


def compute_verdict(diagnostics: Sequence[Diagnostic], outcome: str) -> Verdict:
    """Return the verdict that the terminal, the report and `summary.json` all give.

    The first error makes a result `unreliable`, and otherwise the first warning makes it
    `doubtful`; the verdict quotes that diagnostic. With neither, it is `sound` and its text is
    `outcome`, the sentence that states what was found.
    """
    levels: dict[Severity, Trust] = {Severity.ERROR: "unreliable", Severity.WARNING: "doubtful"}
    for severity, trust in levels.items():
        for diagnostic in diagnostics:
            if diagnostic.severity == severity:
                return Verdict(trust, f"{VERDICT_PREFIXES[trust]} {diagnostic.message}")
    return Verdict("sound", outcome)
