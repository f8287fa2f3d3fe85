"""Slicing, comparison, coefficients and serialisation of every type of term, and of whole laws."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fluxid_cli.applications.coreflood.two_phase import TwoPhaseProperties
from fluxid_cli.pde.terms import (
    Coefficient,
    ConservationLaw,
    Diffusion,
    Flux,
    Source,
    Term,
    declare_member_array,
)
from fluxid_cli.registry import TERMS

MEMBER_COUNT = 4
NODES = np.linspace(0, 1, 5)
CELL_CENTRES = np.linspace(0.25, 3.75, 8)


@dataclass(frozen=True, eq=False)
class Drift(Term):
    """A second contributor to the flux, with one scalar per member."""

    name = "drift"
    coefficients = frozenset({Coefficient.FLUX})
    speed: np.ndarray = declare_member_array("drift_speed", dimension="velocity")

    def compute_coefficients(self, nodes, x):
        return {Coefficient.FLUX: self.speed[:, None] * nodes}


def draw_table(seed, column_count=NODES.size):
    return np.random.default_rng(seed).random((MEMBER_COUNT, column_count))


FLUX = Flux(draw_table(0))
DIFFUSION = Diffusion(draw_table(1))
SOURCE = Source((1.0, 3.0), draw_table(2, column_count=3))
TWO_PHASE = TwoPhaseProperties(draw_table(3), 1 - draw_table(4).cumsum(axis=1))
DRIFT = Drift(np.arange(1.0, 1 + MEMBER_COUNT))
LAW = ConservationLaw((FLUX, DIFFUSION, SOURCE, TWO_PHASE, DRIFT))
TERM_TYPES = [type(term) for term in LAW.terms]


@pytest.fixture(params=LAW.terms, ids=lambda term: term.name)
def term(request):
    return request.param


def serialize_values(term_or_law):
    return {name: variable.values for name, variable in term_or_law.serialize().items()}


def assert_terms_equal(actual, expected):
    assert type(actual) is type(expected)
    for field in fields(expected):
        assert_array_equal(getattr(actual, field.name), getattr(expected, field.name))


def test_every_built_in_term_type_is_covered():
    term_types = {prior.term_type for prior in TERMS.values()}
    built_in = {type_ for type_ in term_types if type_.__module__.startswith("fluxid_cli.")}
    assert built_in <= set(TERM_TYPES)


# Slicing.


@pytest.mark.parametrize("rows", [np.array([3, 0, 0]), slice(1, 3)], ids=["indices", "slice"])
def test_take_selects_rows_of_member_arrays_and_keeps_other_fields(term, rows):
    subset = term.take(rows)
    for field in fields(term):
        value = getattr(term, field.name)
        expected = value if field.name == "span" else value[rows]
        assert_array_equal(getattr(subset, field.name), expected)


def test_law_take_commutes_with_computing_coefficients():
    rows = np.array([2, 0])
    subset = LAW.take(rows)
    assert len(subset) == 2
    actual = subset.compute_coefficients(NODES, CELL_CENTRES)
    expected = LAW.compute_coefficients(NODES, CELL_CENTRES)
    assert actual.keys() == set(Coefficient)
    for key in Coefficient:
        assert_array_equal(actual[key], expected[key][rows])


def test_mean_term_has_one_member(term):
    for name, array in term.member_arrays.items():
        mean = getattr(term.compute_mean(), name)
        assert mean.shape == (1, *array.shape[1:])
        assert_allclose(mean[0], array.sum(axis=0) / MEMBER_COUNT)


# Comparison.


def test_change_to_one_value_of_any_array_makes_member_distinct(term):
    uniform_law = LAW.take(np.zeros(3, int))
    assert not uniform_law.find_distinct_members().any()
    uniform_term = uniform_law.require_term(type(term))
    for name, array in uniform_term.member_arrays.items():
        changed_array = array.copy()
        changed_array.flat[-1] += 1e-9
        changed_term = replace(uniform_term, **{name: changed_array})
        assert changed_term.find_distinct_members().tolist() == [False, False, True]
        assert uniform_law.set_term(changed_term).find_distinct_members().tolist() == [0, 0, 1]


# Coefficients.


def test_term_contributes_exactly_its_declared_coefficients(term):
    contributions = term.compute_coefficients(NODES, CELL_CENTRES)
    assert contributions.keys() == term.coefficients
    assert all(len(values) == MEMBER_COUNT for values in contributions.values())


def test_law_sums_contributions_without_modifying_its_terms():
    totals = ConservationLaw((FLUX, DIFFUSION, DRIFT)).compute_coefficients(NODES)
    assert totals.keys() == {Coefficient.FLUX, Coefficient.DIFFUSION}
    assert_allclose(totals[Coefficient.FLUX], draw_table(0) + np.outer([1, 2, 3, 4], NODES))
    assert_array_equal(totals[Coefficient.DIFFUSION], draw_table(1))
    assert_array_equal(FLUX.table, draw_table(0))


def test_source_is_linear_between_knots_and_zero_outside_span():
    source = Source((1.0, 3.0), np.array([[2.0, 4, -2]]))
    x = np.array([0.9, 1, 1.5, 2, 2.75, 3, 3.1])
    actual = source.compute_coefficients(NODES, x)[Coefficient.SOURCE]
    assert_allclose(actual, [[0, 2, 3, 4, -0.5, -2, 0]])


def test_outflow_threshold_is_zero_crossing_of_capillary_pressure_in_node_spacings():
    pc = np.array([[5.0, 3, -1, -2, -3], [5, 4, 3, 2, 1], [-1, -2, -3, -4, -5], [0, 0, 0, 0, 0]])
    coefficients = replace(TWO_PHASE, capillary_pressure=pc).compute_coefficients(NODES, NODES)
    assert_allclose(coefficients[Coefficient.OUTFLOW_THRESHOLD], [1.75, 4, 0, 0])
    assert_array_equal(coefficients[Coefficient.INTEGRAND], TWO_PHASE.inverse_mobility)


def test_is_closed_uses_total_flux():
    closed_law = ConservationLaw.from_tables(np.tile(NODES * (1 - NODES), (MEMBER_COUNT, 1)))
    assert closed_law.is_closed(NODES, (0, 1))
    assert not closed_law.set_term(DRIFT).is_closed(NODES, (0, 1))


# Access by type.


def test_set_term_replaces_term_of_same_type_and_appends_others():
    new_flux = Flux(draw_table(5))
    law = ConservationLaw((FLUX, DIFFUSION)).set_term(new_flux).set_term(SOURCE)
    assert law.terms == (new_flux, DIFFUSION, SOURCE)


def test_removed_term_is_absent():
    law = LAW.remove_term(Diffusion)
    assert law.terms == (FLUX, SOURCE, TWO_PHASE, DRIFT)
    assert law.diffusion is None
    with pytest.raises(LookupError, match="no diffusion term"):
        law.require_term(Diffusion)


# Serialisation.


def test_term_survives_round_trip(term):
    assert_terms_equal(type(term).deserialize(serialize_values(term)), term)


def test_deserialize_returns_none_for_absent_term(term):
    other_arrays = serialize_values(LAW.remove_term(type(term)))
    assert type(term).deserialize(other_arrays) is None


def test_stored_names_and_axes_match_result_format():
    assert {name: variable.axes for name, variable in LAW.serialize().items()} == {
        "node_flux": ("member", "node"),
        "node_diffusion": ("member", "node"),
        "place": ("place",),
        "source": ("member", "place"),
        "node_resistance": ("member", "node"),
        "node_capillary": ("member", "node"),
        "drift_speed": ("member",),
    }


def test_serialized_arrays_have_dimension_and_one_name_per_axis(term):
    for variable in term.serialize().values():
        assert variable.dimension
        assert len(variable.axes) == variable.values.ndim


@pytest.mark.parametrize("law", [LAW, ConservationLaw((FLUX, SOURCE))], ids=["all", "subset"])
def test_law_survives_round_trip(law):
    restored = ConservationLaw.deserialize(serialize_values(law), TERM_TYPES)
    for actual, expected in zip(restored.terms, law.terms, strict=True):
        assert_terms_equal(actual, expected)


def test_deserialize_always_restores_flux_and_ignores_repeated_types():
    restored = ConservationLaw.deserialize(serialize_values(LAW), [Diffusion, Diffusion])
    assert [type(term) for term in restored.terms] == [Flux, Diffusion]
