"""The layouts that satisfy the `design.*` constraints, parameterised by a unit cube."""

import math
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from fluxid_cli.arrays import Floats
from fluxid_cli.config.settings import DesignConstraints, InitialState, RunSettings
from fluxid_cli.errors import require
from fluxid_cli.formatting import format_count, format_intervals, format_quantity
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.simulation.twin import build_blank_experiment

# The config key of each field of `Layout`.
LAYOUT_KEYS = ("initial_state.levels", "initial_state.edges", "observations.sensors")

_DEFAULT_RELATIVE_GAP = 0.01  # of the allowed range: the documented default of `design.*_gap`
_GAP_TOLERANCE = 1e-9  # relative; absorbs rounding error
# As fractions of the domain's length; heuristic. An edge on a boundary, or on another edge, would
# remove a layer.
_EDGE_BOUNDARY_MARGIN = 1e-3
_MIN_EDGE_GAP = 1e-6
_SIGNIFICANT_DIGITS = 4  # of a range, to which values within it are rounded; heuristic
_MAX_DECIMALS = 12  # for a range of zero width


class Layout(NamedTuple):
    """The design variables: a piecewise constant initial state, and the sensor positions."""

    levels: tuple[float, ...]  # c in each layer
    edges: tuple[float, ...]  # x between the layers
    sensors: tuple[float, ...]

    @classmethod
    def from_settings(cls, settings: RunSettings) -> Self:
        state = settings.initial_state
        return cls(state.levels or (), state.edges or (), settings.observations.sensors)

    def build_experiment(self, settings: RunSettings) -> Experiment:
        """Return the experiment of `settings` with this layout, up to `train_until`."""
        state = InitialState(levels=self.levels, edges=self.edges)
        observations = replace(
            settings.observations, sensors=self.sensors, horizon=settings.train_until
        )
        return build_blank_experiment(
            replace(settings, initial_state=state, observations=observations)
        )


class PositionConstraints(NamedTuple):
    """`position_count` increasing positions in [low, high], at least `min_gap` apart."""

    position_count: int
    low: float
    high: float
    min_gap: float

    @property
    def slack(self) -> float:
        """The length that remains after the minimum gaps. It is negative if they do not fit."""
        return self.high - self.low - self.min_gap * (self.position_count - 1)

    def decode_positions(self, coordinates: Floats) -> tuple[float, ...]:
        """Map `coordinates` (position_count,) in [0, 1] to feasible positions."""
        gaps = self.min_gap * np.arange(self.position_count)
        positions = self.low + np.sort(coordinates) * max(self.slack, 0) + gaps
        # Round numbers are easier to build, if the constraints permit them.
        rounded = positions.round(_count_decimals(self.high - self.low))
        if self.is_feasible(rounded):
            return tuple(rounded.tolist())
        return tuple(positions.clip(self.low, self.high).tolist())

    def is_feasible(self, positions: Floats) -> bool:
        is_inside = ((positions >= self.low) & (positions <= self.high)).all()
        gaps = np.diff(np.sort(positions))
        return bool(is_inside and (gaps >= self.min_gap * (1 - _GAP_TOLERANCE)).all())


class LayoutSpace:
    """Maps each point of a unit cube to a feasible layout.

    A point holds the coordinates of the inner levels, the edges and the sensors, in that order,
    without those in `design.fixed`. The constructor raises `InputError` for infeasible constraints.
    """

    def __init__(
        self, constraints: DesignConstraints, settings: RunSettings, length_unit: str = ""
    ) -> None:
        self._baseline = Layout.from_settings(settings)
        self._fixed = constraints.fixed
        self._c_range = settings.c_range
        self._domain = settings.domain
        self._length_unit = length_unit
        self._outer_levels = _select_outer_levels(settings)
        self._is_ordered = constraints.ordered or settings.field.settles

        level_count = constraints.states
        if "levels" in self._fixed or "edges" in self._fixed:
            level_count = len(self._baseline.levels) - 2
        require(level_count >= 0, "design.fixed", "an initial state with at least two levels")
        sensor_count = constraints.sensors
        if "sensors" in self._fixed:
            sensor_count = len(self._baseline.sensors)

        self.sensors = self._build_constraints(
            "sensor", sensor_count, constraints.sensor_range, constraints.sensor_gap
        )
        self._edges = self._build_edge_constraints(level_count + 1, constraints)
        self._validate_fixed_positions("sensors", self.sensors, constraints.sensor_gap)
        self._validate_fixed_positions("edges", self._edges, constraints.edge_gap)

        counts = {"levels": level_count, "edges": level_count + 1, "sensors": sensor_count}
        self._coordinate_counts = [0 if name in self._fixed else counts[name] for name in counts]
        self.dimension_count = sum(self._coordinate_counts)
        expected = "at least one of sensors, levels and edges to remain free"
        require(self.dimension_count, "design.fixed", expected, self._fixed)

    def decode_layout(self, point: Floats) -> Layout:
        """Return the layout at `point`, (dimension_count,) in [0, 1]."""
        split_indices = np.cumsum(self._coordinate_counts)[:2]
        level_coordinates, edge_coordinates, sensor_coordinates = np.split(point, split_indices)
        levels, edges, sensors = self._baseline
        if "levels" not in self._fixed:
            levels = self._decode_levels(level_coordinates)
        if "edges" not in self._fixed:
            edges = self._decode_edges(edge_coordinates)
        if "sensors" not in self._fixed:
            sensors = self._decode_sensors(sensor_coordinates, edges)
        return Layout(levels, edges, sensors)

    def _decode_levels(self, coordinates: Floats) -> tuple[float, ...]:
        first, last = self._outer_levels
        start, end = self._c_range
        if self._is_ordered:
            start, end = first, last
            coordinates = np.sort(coordinates)
        inner = (start + coordinates * (end - start)).round(_count_decimals(np.ptp(self._c_range)))
        return (first, *inner.clip(min(start, end), max(start, end)).tolist(), last)

    def _decode_edges(self, coordinates: Floats) -> tuple[float, ...]:
        # The quintic favours the centre, from which waves take longest to leave the domain, but
        # still reaches both ends of the range.
        centered = 2 * coordinates - 1
        return self._edges.decode_positions(centered / 4 + centered**5 / 4 + 0.5)

    def _decode_sensors(self, coordinates: Floats, edges: tuple[float, ...]) -> tuple[float, ...]:
        """Position the sensors relative to `edges`, so that they move with the waves."""
        low, high = self.sensors.low, self.sensors.high
        knots = np.array([low, *(edge for edge in edges if low < edge < high), high])
        layer_index, fraction = np.divmod(coordinates.clip(max=1 - 1e-12) * (knots.size - 1), 1)
        # Cosine spacing has its finest resolution next to an edge.
        knot_coordinates = layer_index + (1 - np.cos(np.pi * fraction)) / 2
        return self.sensors.decode_positions(
            np.interp(knot_coordinates, range(knots.size), (knots - low) / (high - low))
        )

    def _build_edge_constraints(
        self, count: int, constraints: DesignConstraints
    ) -> PositionConstraints:
        left, right = self._domain
        min_gap = constraints.edge_gap
        if min_gap is not None:
            min_gap = max(min_gap, _MIN_EDGE_GAP * (right - left))
        stated = self._build_constraints("edge", count, constraints.edge_range, min_gap)
        margin = _EDGE_BOUNDARY_MARGIN * (right - left)
        low, high = np.clip([stated.low, stated.high], left + margin, right - margin).tolist()
        return self._build_constraints("edge", count, (low, high), stated.min_gap)

    def _build_constraints(
        self, name: str, count: int, interval: tuple[float, float] | None, min_gap: float | None
    ) -> PositionConstraints:
        """Validate `design.{name}_range` and `design.{name}_gap`, and apply their defaults."""
        low, high = interval or self._domain
        unit = self._length_unit
        is_inside = self._domain[0] <= low and high <= self._domain[1]
        expected = f"an interval within the domain, {list(self._domain)} {unit}".strip()
        require(is_inside, f"design.{name}_range", expected, interval)

        gap = _DEFAULT_RELATIVE_GAP * (high - low) if min_gap is None else min_gap
        constraints = PositionConstraints(count, low, high, gap)
        max_gap = (high - low) / max(count - 1, 1)
        expected = (
            f"at most {format_quantity(max_gap, unit, 4)}, "
            f"to fit {format_count(count, name)} in {format_intervals([(low, high)], unit)}"
        )
        require(constraints.slack >= -_GAP_TOLERANCE * gap, f"design.{name}_gap", expected, min_gap)
        return constraints

    def _validate_fixed_positions(
        self, name: str, constraints: PositionConstraints, stated_gap: float | None
    ) -> None:
        """Check fixed positions against their range and a stated gap, but not the default gap."""
        if name in self._fixed:
            positions = getattr(self._baseline, name)
            stated = constraints._replace(min_gap=stated_gap or 0)
            expected = f"the fixed {name} to satisfy their stated range and gap"
            require(stated.is_feasible(np.array(positions)), "design.fixed", expected, positions)


def _select_outer_levels(settings: RunSettings) -> tuple[float, float]:
    """Return the baseline's end states. A suspension is densest at the bottom, or it overturns."""
    levels = Layout.from_settings(settings).levels
    if not settings.field.settles:
        return levels[0], levels[-1]
    dilute = min(levels) if np.ptp(levels) else settings.c_range[0]
    dense = max(levels)
    return (dilute, dense) if settings.field.sign > 0 else (dense, dilute)


def _count_decimals(span: float) -> int:
    return _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(span)) if span > 0 else _MAX_DECIMALS
