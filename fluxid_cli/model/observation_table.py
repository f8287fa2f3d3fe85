"""The observations of one or more experiments, as a table with one row per datum."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.model.observations import ObservationOperator, PointValue, TimeDerivative

# The columns other than `operator_index`, which must be renumbered when tables are concatenated.
_DATA_COLUMNS = (
    "t",
    "coordinate",
    "value",
    "sigma",
    "held_out",
    "file_row",
    "colocated_c",
    "experiment",
)


@dataclass(frozen=True)
class ObservationTable:
    """Columns of shape (data,), in model units.

    Attributes:
        operators: The distinct observation types. This is not a column.
        operator_index: Each row's index into `operators`.
        t: The time of the observation.
        coordinate: A sensor's position, or the value of c that defines a front.
        value: The observed value, after the operator's transform. NaN if it is only predicted.
        sigma: The stated standard deviation of the noise, or 0 if it is unknown.
        held_out: Whether the row is excluded from the fit.
        file_row: The row number in the input file, or 0.
        colocated_c: For a flow or a speed, the reading of c at the same time and position, or NaN.
        experiment: The index of the row's experiment. It is 0 in the table of one experiment.
    """

    operators: tuple[ObservationOperator, ...]
    operator_index: Integers
    t: Floats
    coordinate: Floats
    value: Floats
    sigma: Floats
    held_out: Mask
    file_row: Integers
    colocated_c: Floats
    experiment: Integers

    @classmethod
    def from_arrays(
        cls,
        operator: ObservationOperator,
        t: ArrayLike,
        coordinate: ArrayLike,
        value: ArrayLike = np.nan,
        sigma: ArrayLike = 0.0,
        held_out: ArrayLike = False,
        file_row: ArrayLike = 0,
        colocated_c: ArrayLike = np.nan,
    ) -> "ObservationTable":
        """Build a table of one observation type.

        The arrays are broadcast and flattened, so `t[:, None]` and a row of positions give a grid.
        """
        float_columns = (np.asarray(column, float) for column in (t, coordinate, value, sigma))
        broadcast = np.broadcast_arrays(*float_columns, held_out, file_row, colocated_c)
        zeros = np.zeros(broadcast[0].size, np.int16)
        columns = [*(column.flatten() for column in broadcast), zeros]
        return cls((operator,), zeros, *columns)

    @classmethod
    def concatenate(cls, *tables: "ObservationTable") -> "ObservationTable":
        """Return the rows of all `tables` in order, with equal operators merged."""
        operators = tuple(dict.fromkeys(item for table in tables for item in table.operators))
        operator_indices = [
            table.expand_to_rows([operators.index(operator) for operator in table.operators])
            for table in tables
        ]
        columns = {
            name: np.concatenate([getattr(table, name) for table in tables])
            for name in _DATA_COLUMNS
        }
        return cls(operators, np.concatenate(operator_indices), **columns)

    def __len__(self) -> int:
        return self.t.size

    def take(self, rows: np.ndarray) -> "ObservationTable":
        """Return the table of `rows`, which are indices or a mask. `operators` is unchanged."""
        columns = {name: getattr(self, name)[rows] for name in ("operator_index", *_DATA_COLUMNS)}
        return replace(self, **columns)

    def expand_to_rows(self, values: Sequence[float], dtype: type | None = None) -> np.ndarray:
        """Return a column (data,), given one value for each of `operators`."""
        return np.array(values, dtype)[self.operator_index]

    def group_by_operator(self) -> Iterator[tuple[ObservationOperator, Integers]]:
        """Yield each operator that has rows, with the indices of those rows."""
        for index, operator in enumerate(self.operators):
            rows = np.flatnonzero(self.operator_index == index)
            if rows.size:
                yield operator, rows

    @property
    def code(self) -> Integers:
        """The stored code of each row's observation type."""
        return self.expand_to_rows([operator.code for operator in self.operators], np.int8)

    @property
    def is_sensor(self) -> Mask:
        """Which rows are point readings of c."""
        return self.expand_to_rows([operator == PointValue() for operator in self.operators])

    @property
    def has_position(self) -> Mask:
        """Which rows have a position as their `coordinate`."""
        return self.expand_to_rows([operator.has_position for operator in self.operators])

    @property
    def is_direct(self) -> Mask:
        """Which rows are the unprocessed output of one solver probe."""
        return self.expand_to_rows([operator.is_direct for operator in self.operators])

    @property
    def is_measured(self) -> Mask:
        """Which rows are measurements, as opposed to time derivatives computed from other rows."""
        return self.expand_to_rows(
            [not isinstance(operator, TimeDerivative) for operator in self.operators]
        )

    def get_series_index(self) -> Integers:
        """Return each row's time series, numbered from 0 by experiment, operator and coordinate."""
        coordinates, coordinate_index = np.unique(self.coordinate, return_inverse=True)
        group_index = self.experiment.astype(np.intp) * len(self.operators) + self.operator_index
        series_keys = group_index * coordinates.size + coordinate_index
        return np.unique(series_keys, return_inverse=True)[1]

    def find_time_neighbors(self) -> tuple[Integers, Integers]:
        """Return each row's previous and next row in its time series, both of shape (data,).

        The first row of a series is its own previous row, and the last is its own next row.
        """
        series_index = self.get_series_index()
        order = np.lexsort([self.t, series_index])
        is_same_series = series_index[order[1:]] == series_index[order[:-1]]
        earlier_rows = order[:-1][is_same_series]
        later_rows = order[1:][is_same_series]

        previous_rows = np.arange(order.size)
        previous_rows[later_rows] = earlier_rows
        next_rows = np.arange(order.size)
        next_rows[earlier_rows] = later_rows
        return previous_rows, next_rows
