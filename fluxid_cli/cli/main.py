"""The entry point of the `fluxid` command, which maps each outcome to an exit status."""

import gc
import os
import signal
import sys
from types import FrameType

from fluxid_cli.cli.arguments import USAGE, create_parser, format_overview
from fluxid_cli.cli.terminal import discard_output
from fluxid_cli.errors import InputError, RunError, describe_error, handle_stop_signals

EXIT_SUCCESS = 0
EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT, as in a shell

# Allocations between garbage collections; heuristic. Collecting while the libraries load, and
# finalising them at exit, would take a third of a short run.
_GC_THRESHOLD = 200_000


class _BlasProbeBlocker:
    """An import hook that hides `scipy.linalg` from Numba's probe for a BLAS, and nothing else.

    Numba probes once, as it imports `numba.np.arraymath`. No kernel uses a BLAS, and loading
    SciPy's would take a tenth of a short run. A failed import is not cached, so a plug-in can
    import SciPy before or after the probe.
    """

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name != "scipy.linalg":
            return
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_globals.get("__name__") == "numba.np.arraymath":
                raise ModuleNotFoundError(f"{name} is hidden from Numba's BLAS probe", name=name)
            frame = frame.f_back


def main() -> None:
    """Configure the process for a fast start, run the command in `sys.argv`, and exit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _BlasProbeBlocker())
    gc.set_threshold(_GC_THRESHOLD)
    # A pipe on Windows cannot encode characters such as χ.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    exit_status = run_cli(sys.argv[1:])
    gc.freeze()
    sys.exit(exit_status)


def run_cli(arguments: list[str]) -> int:
    """Run the command line `arguments` and return the exit status. Errors go to stderr."""
    try:
        with handle_stop_signals(signal.default_int_handler):
            return EXIT_SUCCESS if _dispatch_command(arguments) else EXIT_FAILURE
    except KeyboardInterrupt as interruption:
        print("Interrupted.", *getattr(interruption, "__notes__", []), file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # as in `fluxid run --help | head`
        discard_output()
        return EXIT_FAILURE
    except Exception as error:
        if os.environ.get("HYDRA_FULL_ERROR"):
            raise
        is_expected = isinstance(error, InputError | RunError | OSError)
        hint = "" if is_expected else " (set HYDRA_FULL_ERROR=1 for a traceback)"
        print(f"error: {describe_error(error)}{hint}", file=sys.stderr)
        return EXIT_INVALID_INPUT if isinstance(error, InputError) else EXIT_FAILURE


def _dispatch_command(arguments: list[str]) -> bool:
    """Run the command that `arguments` name, and return whether all its jobs succeeded."""
    command = arguments[0] if arguments else "--help"
    if command in ("-h", "--help"):
        print(format_overview(), end="")
    elif command == "--version":
        from importlib.metadata import version

        print("fluxid", version("fluxid"))
    elif "-sc" in arguments or "--shell-completion" in arguments:
        from fluxid_cli.cli.completion import handle_completion_request

        handle_completion_request(arguments[-1])
    elif command in USAGE:
        from fluxid_cli.cli.commands import run_command

        return run_command(command, create_parser(command).parse_intermixed_args(arguments[1:]))
    else:
        raise InputError(f"{command}: expected a command: {', '.join(USAGE)}")
    return True
