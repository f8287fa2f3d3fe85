"""A command that is running, as the code that does its work sees it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fluxid_cli.progress import ProgressCallback
from fluxid_cli.results.result import Result


@dataclass
class Job:
    """Holds the latest result, which is what gets saved if the work is cut short."""

    result: Result
    progress: ProgressCallback
    reserve_output: Callable[[Result], Result] = lambda result: result
    has_started: bool = False

    def start(self, result: Result | None = None) -> None:
        """Reserve the output directory, with `result` as the latest if it is given.

        An error before this call is bad input, and leaves nothing on disk.
        """
        self.result = self.reserve_output(result or self.result)
        self.has_started = True

    @contextmanager
    def update_on_exit(self, update_result: Callable[[Result], Result]) -> Iterator[None]:
        """Apply `update_result` when the block ends, also by an error or an interruption."""
        try:
            yield
        finally:
            self.result = update_result(self.result)
