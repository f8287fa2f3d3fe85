"""Callbacks through which a computation reports its progress."""

COMPILATION_NOTICE = "Compiling the solvers. This takes some seconds, and is cached for later runs."


def format_misfit(misfit: float) -> str:
    # ASCII only: a caller's stdout may not be able to encode χ².
    return f"misfit {misfit:.4g} (chi-squared per datum)"


class ProgressCallback:
    """The interface for progress reports. This base class ignores them."""

    def print_note(self, text: str) -> None:
        """Show `text` on a line that later progress updates do not replace."""

    def announce_compilation(self) -> None:
        """Report that Numba has started to compile, which delays the first run."""
        self.print_note(COMPILATION_NOTICE)

    def update_progress(self, label: str, fraction: float, detail: str = "") -> None:
        """Report the current stage, `label`, and the completed `fraction` of the work in [0, 1]."""

    def report_iteration(self, iteration: int, fraction: float, misfit: float) -> None:
        """Report a sampler's iteration. `misfit` is the χ² per datum of its mean prediction."""
        self.update_progress(f"iteration {iteration}", fraction, format_misfit(misfit))


class PrintProgress(ProgressCallback):
    """Prints each note, and a line whenever the progress label changes."""

    def __init__(self) -> None:
        self._last_label = ""

    def print_line(self, text: str, style: str = "") -> None:
        """Print `text`. `style` is a Rich style, which plain output ignores."""
        print(text, flush=True)

    def print_note(self, text: str) -> None:
        self.print_line(text)

    def update_progress(self, label: str, fraction: float, detail: str = "") -> None:
        if label != self._last_label:
            self.print_line(f"{label}  {detail}".rstrip())
        self._last_label = label
