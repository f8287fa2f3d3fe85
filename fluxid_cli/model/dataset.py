"""The input of a fit, whether it was read from files or simulated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.units import Units
from fluxid_cli.verdict import Diagnostic

Limits = tuple[float | None, float | None]  # lower and upper bound of c; None where there is none
UNLIMITED: Limits = (None, None)
# Of the range of c. Heuristic: readings that are no further below zero are so by their noise.
_MAX_NEGATIVE_NOISE = 0.2


@dataclass(frozen=True)
class Dataset:
    """Experiments that share one flux, in model units (those of t, x and c).

    Each experiment holds its observations, its forcing data and its training mask.
    """

    experiments: tuple[Experiment, ...]
    speed: float  # a typical wave speed, which scales the priors
    c_limits: Limits | None = None  # the physical bounds of c; None for simulated data
    units: Units | None = None  # in which the result is reported; None for simulated data
    labels: dict[str, str] | None = None  # axis labels, by dimension
    parse_log: tuple[str, ...] = ()  # how the files were read, a line each
    diagnostics: tuple[Diagnostic, ...] = ()  # found while loading
    # File rows that screening removed, by (experiment index, observation type).
    screened_rows: Mapping[tuple[int, str], tuple[int, ...]] = field(default_factory=dict)
    # By the same key, for experiments that have several files.
    file_names: Mapping[tuple[int, str], str] = field(default_factory=dict)
    properties: Any = None  # what the application's case schema adds; only it reads this

    @property
    def is_measured(self) -> bool:
        """Whether the data were read from files, and not simulated."""
        return self.units is not None

    @property
    def has_wall(self) -> bool:
        return any(experiment.scenario.has_wall for experiment in self.experiments)

    @property
    def c_range(self) -> tuple[float, float]:
        return self.experiments[0].scenario.c_range


def get_physical_limits(c_range: tuple[float, float], is_stated: bool) -> Limits:
    """Return a stated range, or else a lower bound of 0 if c is never clearly negative."""
    if is_stated:
        return c_range
    low, high = c_range
    return (0.0, None) if low > -_MAX_NEGATIVE_NOISE * (high - low) else UNLIMITED
