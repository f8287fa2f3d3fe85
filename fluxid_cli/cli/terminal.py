"""Progress and summaries as plain text, for pipes and logs."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from fluxid_cli.progress import PrintProgress

if TYPE_CHECKING:
    from fluxid_cli.results.result import Result
    from fluxid_cli.results.sweep_directory import Sweep
    from fluxid_cli.verdict import Verdict

_MAX_SWEEP_ROWS = 40  # jobs in the printed table; heuristic, about one screen
_VERDICT_STYLES = {"sound": "green", "doubtful": "yellow", "unreliable": "red"}


def open_terminal() -> "Terminal":
    """Return a `LiveTerminal` if stdout is interactive, and a plain `Terminal` otherwise."""
    if not sys.stdout.isatty():
        return Terminal()
    from fluxid_cli.cli.live import LiveTerminal  # loads Rich

    return LiveTerminal()


def discard_output() -> None:
    """Redirect stdout to the null device, so Python does not report a broken pipe again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Terminal(PrintProgress):
    """Prints progress and results. As a context manager, it stops the progress display on exit."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_progress()

    def stop_progress(self) -> None:
        """Remove the progress bar. Plain output has none."""

    def print_line(self, text: str, style: str = "") -> None:
        try:
            super().print_line(text)
        except BrokenPipeError:  # the reader, such as `head`, has exited; the job continues
            discard_output()

    def print_table(self, rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> None:
        """Print `rows` in left-aligned columns."""
        lines = [header, *rows] if header else rows
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for cells in lines:
            padded_cells = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
            self.print_line("  ".join(padded_cells).rstrip())

    def print_result(self, result: "Result") -> None:
        """Print a job's metrics, notes, verdict and warnings, and last its output directory."""
        from fluxid_cli.report.text_summary import (
            build_ranking_table,
            build_summary_rows,
            format_rehearsal_command,
        )

        self.stop_progress()
        self.print_line("")
        if result.metrics.comparison:
            header, rows = build_ranking_table(result)
            self.print_table(rows, header)
            self.print_line("")
        self.print_table(build_summary_rows(result))
        for note in result.messages.notes:
            self.print_line(f"Note: {note}")
        if command := format_rehearsal_command(result):
            self.print_line(f"\nTo simulate the proposed experiment: {command}")
        self.print_line("")
        if result.messages.outcome and result.messages.trust != "sound":
            self.print_line(result.messages.outcome)
        self._print_verdict(result.verdict)
        for warning in result.further_warnings:
            self.print_line(f"Warning: {warning}", "yellow")
        self.print_line(f"\nResults: {result.folder}", "bold")

    def print_sweep(self, sweep: "Sweep") -> None:
        """Print a table of a sweep's jobs, its verdict, its output directory and its failures."""
        from fluxid_cli.report.text_summary import format_metric, get_sweep_columns

        self.stop_progress()
        headings_by_metric = get_sweep_columns(sweep)
        rows = [
            [
                str(row.index),
                *map(str, row.swept_values.values()),
                row.status_label,
                *(format_metric(name, row.metrics.get(name)) for name in headings_by_metric),
            ]
            for row in sweep.records[:_MAX_SWEEP_ROWS]
        ]
        self.print_line("")
        self.print_table(rows, ["job", *sweep.swept_keys, "status", *headings_by_metric.values()])
        if omitted_count := len(sweep.records) - len(rows):
            self.print_line(f"... and {omitted_count} more in summary.csv")
        self.print_line("")
        self._print_verdict(sweep.verdict)
        self.print_line(f"\nResults: {sweep.directory}", "bold")
        self.print_failures(sweep)

    def print_failures(self, sweep: "Sweep") -> None:
        """Print one line to stderr for each job of `sweep` that did not complete."""
        for row in sweep.failures:
            swept_values = " ".join(f"{key}={value}" for key, value in row.swept_values.items())
            print(f"job {row.index} ({swept_values}) failed: {row.cause}", file=sys.stderr)

    def _print_verdict(self, verdict: "Verdict") -> None:
        self.print_line(f"Verdict: {verdict.text}", _VERDICT_STYLES[verdict.trust])
