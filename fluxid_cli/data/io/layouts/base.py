"""The layout of a table: which columns contain the times, the positions and the values.

The layout modules share two arguments. `assigned` maps each role ("t", "x", "c", "sigma", "run",
"flow" or "speed") that is already decided to its column. `unassigned` lists the remaining columns
of values.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from fluxid_cli.data.io.tables.headers import get_named_roles, is_unambiguous_name
from fluxid_cli.data.io.tables.table import Column, Table

POSITIONS_HINT = "set positions=[...] to the sensor positions"


@dataclass(frozen=True)
class HeaderAxis:
    """Times or positions that run across the table: `header` has a cell per column of values."""

    header: Column


# A list has one column that all columns of values share, or one column for each of them.
Axis = list[Column] | HeaderAxis


@dataclass(frozen=True)
class Layout:
    """The roles of a table's columns.

    Attributes:
        t: Source of the times.
        x: Source of the positions.
        values: Columns of measured values: one in a long table, one per sensor or time otherwise.
        description: The layout in words, for the parse log.
        sigma: Column of standard deviations.
        run: Column that identifies experiments.
        measures: Observation type of `values`.
        auxiliary: Columns of flows and speeds next to the values, by quantity.
        initial_value: For fronts, the column of each curve's initial c.
    """

    t: Axis
    x: Axis
    values: list[Column]
    description: str
    sigma: Column | None = None
    run: Column | None = None
    measures: str = "value"
    auxiliary: dict[str, Column] = field(default_factory=dict)
    initial_value: Column | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and of columns of values."""
        return self.values[0].cells.size, len(self.values)

    @property
    def reading_count(self) -> int:
        """The number of readings, including missing ones."""
        row_count, column_count = self.shape
        return row_count * column_count

    def find_unused_columns(self, table: Table) -> list[Column]:
        """Return the non-empty columns of `table` that have no role."""
        used = [*self.values, *self.auxiliary.values(), self.sigma, self.run, self.initial_value]
        for axis in (self.t, self.x):
            if not isinstance(axis, HeaderAxis):
                used.extend(axis)
        used_numbers = {column.number for column in used if column}
        return [
            column
            for column in table.columns
            if column.number not in used_numbers and column.sample
        ]


def get_axis_columns(axis: Axis) -> list[Column]:
    """Return the columns whose cells give an axis's coordinates."""
    return [axis.header] if isinstance(axis, HeaderAxis) else axis


def select_column(role: str, candidates: list[Column]) -> Column | None:
    """Return the candidate that best fits `role`, or None if there is none or it is ambiguous.

    The first of these groups that has exactly one column decides: all candidates; those that
    vary; those that vary and have an unambiguous name or clock times; those that vary and have
    the role in their name rather than only in their unit.
    """
    varying = [column for column in candidates if column.is_varying]
    named = [column for column in varying if role in get_named_roles(column.name)]
    if role == "x" and len(named) > 1:  # `x` and `depth` may both vary
        unambiguous = []
    else:
        unambiguous = [
            column for column in varying if column.is_clock or is_unambiguous_name(column.name)
        ]
    for group in (candidates, varying, unambiguous, named):
        if len(group) == 1:
            return group[0]
    return None


def filter_by_role(columns: Iterable[Column], role: str) -> list[Column]:
    """Return the columns whose header or cells indicate `role`."""
    return [column for column in columns if column.role == role]


def filter_unlabeled(columns: Iterable[Column]) -> list[Column]:
    """Return the columns whose header contains no number or clock time."""
    return [column for column in columns if not column.label]


def exclude_columns(columns: list[Column], excluded: Iterable[Column | None]) -> list[Column]:
    """Return `columns`, in order, without those in `excluded`."""
    excluded_set = set(excluded)
    return [column for column in columns if column not in excluded_set]
