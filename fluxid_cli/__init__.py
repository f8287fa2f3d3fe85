"""Find the flux f of a conservation law c_t + f(c)_x = 0 from noisy sensors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fluxid_cli.errors import InputError, RunError

if TYPE_CHECKING:
    from fluxid_cli.api.commands import compare, design, fit, predict, run
    from fluxid_cli.api.result import Result, load
    from fluxid_cli.pde.solve import solve

__all__ = [
    "InputError",
    "Result",
    "RunError",
    "compare",
    "design",
    "fit",
    "load",
    "predict",
    "run",
    "solve",
]

# The module of each name. It is imported on first use, so the CLI starts without NumPy or Numba.
_LAZY_EXPORTS = {
    **dict.fromkeys(["run", "fit", "compare", "predict", "design"], "api.commands"),
    **dict.fromkeys(["load", "Result"], "api.result"),
    "solve": "pde.solve",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fluxid")
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_EXPORTS[name]}"), name)
