"""Units as data files write them are converted by the right factor."""

import pytest

from fluxid_cli.data.io import units

OIL_BARREL_LITERS = 158.987294928


@pytest.mark.parametrize(
    ("unit", "target_unit", "expected"),
    [
        *((unit, "L", OIL_BARREL_LITERS) for unit in ("bbl", "BBL", "bbls", "barrel", "barrels")),
        ("bbl/d", "m3/d", OIL_BARREL_LITERS / 1000),
        ("m3", "bbl", 1000 / OIL_BARREL_LITERS),
        ("kbbl", "bbl", 1e3),
        ("Mbbl", "bbl", 1e3),
        ("MMbbl", "bbl", 1e6),
    ],
)
def test_barrel_is_oil_barrel(unit, target_unit, expected):
    assert units.get_conversion_factor(unit, target_unit) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("\N{MICRO SIGN}S/cm", 1e-3),
        ("\N{GREEK SMALL LETTER MU}S/cm", 1e-3),
        ("uS/cm", 1e-3),
        ("us/cm", 1e-3),
        ("µS cm-1", 1e-3),
        ("µS·cm⁻¹", 1e-3),
        ("ms/cm", 1),
        ("mS/m", 1e-2),
        ("dS/m", 1),
        ("S/m", 10),
    ],
)
def test_conductivity_converts_to_millisiemens_per_centimeter(unit, expected):
    assert units.looks_like_unit(unit)
    assert units.get_conversion_factor(unit, "mS/cm", is_concentration=True) == expected


@pytest.mark.parametrize(
    ("unit", "target_unit", "expected"),
    [("mS", "s", 1e-3), ("S", "ms", 1e3), ("M/S", "km/h", 3.6), ("s/m", "s/km", 1e3)],
)
def test_s_is_second_outside_conductivities(unit, target_unit, expected):
    assert units.get_conversion_factor(unit, target_unit) == expected


def test_conductivity_does_not_convert_to_time_per_length():
    with pytest.raises(units.IncompatibleUnitsError):
        units.get_conversion_factor("mS/cm", "s/m")


def test_alias_tables_agree_with_pint_on_dimensions():
    axes = {"[time]": "t", "[length]": "x"}
    for alias, name in units.UNIT_ALIASES.items():
        dimension = str(units.load_registry().Unit(name).dimensionality)
        assert units.get_unit_axis(alias) == axes.get(dimension), alias
