"""Progress and summaries for an interactive terminal, with colour and a progress bar."""

from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from fluxid_cli.cli.terminal import Terminal
from fluxid_cli.progress import format_misfit


class LiveTerminal(Terminal):
    """Prints the same content as `Terminal`, through Rich."""

    def __init__(self) -> None:
        super().__init__()
        self._console = Console(markup=False, highlight=False, emoji=False)
        self._progress_bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.fields[detail]}"),
            TimeElapsedColumn(),
            console=self._console,
            transient=True,
        )
        self._task_id = self._progress_bar.add_task("", total=1, detail="")

    def stop_progress(self) -> None:
        if self._progress_bar.live.is_started:
            self._progress_bar.stop()

    def print_line(self, text: str, style: str = "") -> None:
        self._console.print(text, style=style, soft_wrap=True)

    def print_table(self, rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> None:
        table = Table(*header, box=None, show_header=bool(header), pad_edge=False)
        for row in rows:
            table.add_row(*row)
        if not header and rows:
            table.columns[1].style = "bold cyan"
        self._console.print(table)

    def report_iteration(self, iteration: int, fraction: float, misfit: float) -> None:
        # The bar is transient, so each iteration also gets a permanent line above it.
        self.print_line(f"iteration {iteration:<3} {format_misfit(misfit)}", "dim")
        super().report_iteration(iteration, fraction, misfit)

    def update_progress(self, label: str, fraction: float, detail: str = "") -> None:
        self._progress_bar.update(
            self._task_id, description=label, completed=fraction, detail=detail
        )
        self._progress_bar.start()
