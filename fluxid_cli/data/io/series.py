"""The measurement series: readings of one quantity from one run of one file."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.data.io.tables.headers import Heading
from fluxid_cli.data.io.time_parsing import TimeFormat
from fluxid_cli.data.observation_types import get_dimension, is_observation_type
from fluxid_cli.errors import InputError
from fluxid_cli.formatting import format_row_ranges


class FrontDefinition(NamedTuple):
    """A front, defined as one `edge` of the interval where c is on one `side` of `level`."""

    edge: Literal["left", "right"] | None = None
    side: Literal["above", "below"] | None = None
    level: float | None = None


@dataclass(frozen=True, repr=False)
class MeasurementSeries:
    """Readings of one quantity. The reader returns them sorted by time and then position.

    Every array has shape (readings,) and is in the unit that `headings` gives for it.

    Attributes:
        t: Times.
        x: Positions. For a front, these are the measured values too.
        c: Measured values of the quantity that `measures` names.
        sigma: Standard deviation of each value, or 0 if the file gives none.
        rows: 1-based row number of each reading in the file.
        headings: Name and unit by role: "t", "x", and `role` for the values.
        layout_description: Which columns were used for what, for the parse log.
        notes: Which rows and columns were skipped, for the parse log.
        clock: Format of the file's times, if they are dates, clock times or durations.
        run: Name of the run, if the file contains several.
        measures: Observation type, as in the config key `measures`.
        is_auto_detected: Whether this is an auxiliary flow or speed column that no key selected.
        front_definition: Which front the positions belong to, if `measures` is "front".
        initial_value: Uniform initial c, if a file of front positions gives it.
        unit_factor: Factor by which the file's values were multiplied to give `c`.
    """

    path: Path
    t: Floats
    x: Floats
    c: Floats
    sigma: Floats
    rows: Integers
    headings: dict[str, Heading]
    layout_description: str
    notes: list[str] = field(default_factory=list)
    clock: TimeFormat | None = None
    run: str = ""
    measures: str = "value"
    is_auto_detected: bool = False
    front_definition: FrontDefinition = field(default_factory=FrontDefinition)
    initial_value: float | None = None
    unit_factor: float = 1.0

    @property
    def role(self) -> str:
        """The key of the measured values in `headings`."""
        return get_value_role(self.measures)

    def make_error(self, is_invalid: Mask, message: str) -> InputError:
        """Return an error that names the file and the first row where `is_invalid` is true."""
        return InputError(f"{self.path}, row {self.rows[is_invalid].min()}: {message}")

    def take(self, selection: Mask | Integers) -> "MeasurementSeries":
        """Return the readings that a mask or an index array selects."""
        return replace(
            self,
            t=self.t[selection],
            x=self.x[selection],
            c=self.c[selection],
            sigma=self.sigma[selection],
            rows=self.rows[selection],
        )

    def drop(self, mask: Mask, description: str) -> "MeasurementSeries":
        """Remove the readings in `mask`, and add their `description` and rows to `notes`."""
        if not mask.any():
            return self
        row_ranges = format_row_ranges(np.unique(self.rows[mask]).tolist())
        note = f"removed {description}: {row_ranges}"
        return replace(self.take(~mask), notes=[*self.notes, note])


def get_value_role(measures: str) -> str:
    """Return the key in `headings` under which the observation type `measures` has its unit."""
    if measures == "front":
        return "x"
    is_concentration = is_observation_type(measures) and get_dimension(measures) == "c"
    return "c" if is_concentration else measures
