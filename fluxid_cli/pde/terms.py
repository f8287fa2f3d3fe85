"""The conservation law c_t + q(t) f(c)_x = (D(c) c_x)_x + s(x), as a tuple of terms.

A term holds its values for a whole ensemble, with members in rows, and slices, compares and
serialises itself. It reaches a solver as contributions to the kernels' coefficient arrays, so a new
term that those arrays can express needs no change to a solver. The rate q is the scenario's.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from fluxid_cli.arrays import Floats, Integers, Mask
from fluxid_cli.variables import Variable

# Half of the default prior has no diffusion, so this fraction of the draws is strong evidence.
MIN_DIFFUSION_PROBABILITY = 0.95
# |mean| / std of a significant effect. Chance exceeds it at one of 20 positions in 1% of fits.
MIN_SIGNIFICANT_Z_SCORE = 3.5
# Of max |f|: the flux through a wall that counts as rounding error. Heuristic.
WALL_FLUX_TOLERANCE = 1e-6
# Neighbouring knots of a source trade off, so sums over this many of them are tested.
_SOURCE_WINDOW_SIZES = 1, 3, 7
_NO_POSITIONS = np.empty(0)


class Coefficient(StrEnum):
    """The arrays that the kernels read, each the sum of all terms' contributions."""

    FLUX = "flux"  # f at the nodes, (members, nodes)
    DIFFUSION = "diffusion"  # D at the nodes, (members, nodes)
    SOURCE = "source"  # s at the cell centres, (members, cells)
    INTEGRAND = "integrand"  # what a TABLE_INTEGRAL probe integrates over x, (members, nodes)
    OUTFLOW_THRESHOLD = "outflow_threshold"  # of that boundary type, in node spacings, (members,)


Coefficients = dict[Coefficient, Floats]


class Curve(NamedTuple):
    """The draws of a term as a function of c or x, of which a result stores the band."""

    argument: str  # `c` or `x`
    points: Floats
    draws: Floats  # (members, points)
    dimension: str


def declare_member_array(stored_name: str, *axes: str, dimension: str = "") -> Any:
    """Declare a term's field of shape (members, *axes), stored as `posterior/<stored_name>`."""
    return field(metadata={"name": stored_name, "axes": axes, "dimension": dimension})


@cache
def _get_member_fields(term_type: type) -> dict[str, Mapping[str, Any]]:
    return {entry.name: entry.metadata for entry in fields(term_type) if entry.metadata}


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """A frozen dataclass whose per-member fields are declared with `declare_member_array`."""

    name: ClassVar[str]  # in messages, and of the result's group that holds its band
    coefficients: ClassVar[frozenset[Coefficient]]  # those that it contributes to

    @abstractmethod
    def compute_coefficients(self, nodes: Floats, x: Floats) -> Coefficients:
        """Return its contributions, for tables at `nodes` (values of c) and cells centred at x."""

    @property
    def member_arrays(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in _get_member_fields(type(self))}

    @property
    def is_detected(self) -> bool:
        """Whether these posterior draws show that the term is present."""
        return True

    def get_curve(self, nodes: Floats) -> Curve | None:
        """Return the curve whose band is reported when the term is detected, if it has one."""
        return None

    def take(self, rows: Integers | slice) -> Self:
        return replace(self, **{name: array[rows] for name, array in self.member_arrays.items()})

    def compute_mean(self) -> Self:
        """Return the term with one member, the mean of all."""
        means = {name: a.mean(axis=0, keepdims=True) for name, a in self.member_arrays.items()}
        return replace(self, **means)

    def find_distinct_members(self) -> Mask:
        """Return which members differ from the first."""
        return find_distinct_rows(self.member_arrays.values())

    def serialize(self) -> dict[str, Variable]:
        """Return its arrays by stored name. The axis `member` comes first where there is one."""
        return {
            entry["name"]: Variable(
                getattr(self, name), ("member", *entry["axes"]), entry["dimension"]
            )
            for name, entry in _get_member_fields(type(self)).items()
        }

    @classmethod
    def deserialize(cls, arrays: Mapping[str, Floats]) -> Self | None:
        """Invert `serialize`. Returns None if `arrays` holds no such term."""
        stored_names = {name: entry["name"] for name, entry in _get_member_fields(cls).items()}
        if not arrays.keys() >= set(stored_names.values()):
            return None
        return cls(**{name: arrays[stored] for name, stored in stored_names.items()})


@dataclass(frozen=True, eq=False)
class Flux(Term):
    """f(c), linear between evenly spaced nodes."""

    name = "flux"
    coefficients = frozenset({Coefficient.FLUX})
    table: Floats = declare_member_array("node_flux", "node", dimension="c*x/t")

    def compute_coefficients(self, nodes: Floats, x: Floats) -> Coefficients:
        return {Coefficient.FLUX: self.table}


@dataclass(frozen=True, eq=False)
class Diffusion(Term):
    """D(c) >= 0, linear between the flux's nodes."""

    name = "diffusion"
    coefficients = frozenset({Coefficient.DIFFUSION})
    table: Floats = declare_member_array("node_diffusion", "node", dimension="diffusion")

    def compute_coefficients(self, nodes: Floats, x: Floats) -> Coefficients:
        return {Coefficient.DIFFUSION: self.table}

    @property
    def probability(self) -> float:
        """The fraction of the members that have any diffusion."""
        return float(self.table.any(axis=1).mean())

    @property
    def is_detected(self) -> bool:
        return self.probability >= MIN_DIFFUSION_PROBABILITY

    def get_curve(self, nodes: Floats) -> Curve:
        return Curve("c", nodes, self.table, "diffusion")


@dataclass(frozen=True, eq=False)
class Source(Term):
    """s(x), linear between evenly spaced knots across `span`, and zero outside it."""

    name = "source"
    coefficients = frozenset({Coefficient.SOURCE})
    span: tuple[float, float]
    values: Floats = declare_member_array("source", "place", dimension="source")

    @property
    def knots(self) -> Floats:
        return np.linspace(*self.span, self.values.shape[1])

    def compute_coefficients(self, nodes: Floats, x: Floats) -> Coefficients:
        low, high = self.span
        segment_count = self.values.shape[1] - 1
        scaled_x = (x - low) * (segment_count / (high - low))
        segment = scaled_x.astype(int).clip(0, segment_count - 1)
        left, right = self.values[:, segment], self.values[:, segment + 1]
        interpolated = left + (scaled_x - segment) * (right - left)
        return {Coefficient.SOURCE: np.where((x >= low) & (x <= high), interpolated, 0.0)}

    @property
    def is_detected(self) -> bool:
        cumulative = np.cumsum(np.pad(self.values, ((0, 0), (1, 0))), axis=1)
        window_sums = (cumulative[:, n:] - cumulative[:, :-n] for n in _SOURCE_WINDOW_SIZES)
        return any(is_significant(sums).any() for sums in window_sums)

    def get_curve(self, nodes: Floats) -> Curve:
        return Curve("x", self.knots, self.values, "source")

    def serialize(self) -> dict[str, Variable]:
        return {"place": Variable(self.knots, ("place",), "x")} | super().serialize()

    @classmethod
    def deserialize(cls, arrays: Mapping[str, Floats]) -> Self | None:
        if "source" not in arrays:
            return None
        return cls((arrays["place"][0], arrays["place"][-1]), arrays["source"])


T = TypeVar("T", bound=Term)


@dataclass(frozen=True, eq=False)
class ConservationLaw:
    """A `Flux` and at most one term of each other type, all with the same members."""

    terms: tuple[Term, ...]

    @classmethod
    def from_tables(
        cls, flux: Floats, diffusion: Floats | None = None, source: Source | None = None
    ) -> Self:
        """Build a law from f and D at the nodes, each (members, nodes), and a source."""
        terms = Flux(flux), None if diffusion is None else Diffusion(diffusion), source
        return cls(tuple(term for term in terms if term))

    def __len__(self) -> int:
        return len(self.flux)

    @property
    def flux(self) -> Floats:
        """The table of f, (members, nodes)."""
        return self.require_term(Flux).table

    @property
    def diffusion(self) -> Floats | None:
        """The table of D, (members, nodes), if the law has that term."""
        term = self.get_term(Diffusion)
        return term.table if term else None

    def get_term(self, term_type: type[T]) -> T | None:
        return next((term for term in self.terms if isinstance(term, term_type)), None)

    def require_term(self, term_type: type[T]) -> T:
        if term := self.get_term(term_type):
            return term
        raise LookupError(f"the conservation law has no {term_type.name} term")

    def set_term(self, term: Term) -> "ConservationLaw":
        """Return the law with `term` added, or in place of the one of its type."""
        terms = {type(existing): existing for existing in self.terms} | {type(term): term}
        return ConservationLaw(tuple(terms.values()))

    def remove_term(self, term_type: type[Term]) -> "ConservationLaw":
        return ConservationLaw(tuple(t for t in self.terms if not isinstance(t, term_type)))

    def take(self, rows: Integers | slice) -> "ConservationLaw":
        return ConservationLaw(tuple(term.take(rows) for term in self.terms))

    def find_distinct_members(self) -> Mask:
        """Return which members differ from the first in any term."""
        return np.any([term.find_distinct_members() for term in self.terms], axis=0)

    def compute_coefficients(self, nodes: Floats, x: Floats = _NO_POSITIONS) -> Coefficients:
        """Sum the terms' contributions. A coefficient to which none contributes is left out."""
        totals: Coefficients = {}
        for term in self.terms:
            for key, values in term.compute_coefficients(nodes, x).items():
                totals[key] = totals[key] + values if key in totals else values
        return totals

    def is_closed(self, nodes: Floats, c_range: tuple[float, float]) -> bool:
        """Return whether every member's total flux is the same at both ends of `c_range`."""
        fluxes = self.compute_coefficients(nodes)[Coefficient.FLUX]
        end_values = np.array([np.interp(c_range, nodes, flux) for flux in fluxes])
        return bool(abs(np.diff(end_values)).max() <= WALL_FLUX_TOLERANCE * abs(fluxes).max())

    def serialize(self) -> dict[str, Variable]:
        return {name: array for term in self.terms for name, array in term.serialize().items()}

    @classmethod
    def deserialize(cls, arrays: Mapping[str, Floats], term_types: Iterable[type[Term]]) -> Self:
        """Rebuild the flux, and each term of `term_types` that `arrays` holds."""
        distinct_types = dict.fromkeys(list[type[Term]]([Flux, *term_types]))
        terms = (term_type.deserialize(arrays) for term_type in distinct_types)
        return cls(tuple(term for term in terms if term))


def find_distinct_rows(arrays: Iterable[Floats]) -> Mask:
    """Return which rows differ from the first row in any of `arrays`, each (rows, ...)."""
    return np.any([(a != a[0]).reshape(len(a), -1).any(axis=1) for a in arrays], axis=0)


def is_significant(draws: Floats) -> Mask:
    """Return for each column of `draws` (members, count) whether its mean is clearly not zero."""
    return abs(draws.mean(axis=0)) > MIN_SIGNIFICANT_Z_SCORE * draws.std(axis=0)
