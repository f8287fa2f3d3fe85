"""The core, the fluids and the capillary pressure that a case states."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fluxid_cli.applications.coreflood.data.case_file import FloodCase
from fluxid_cli.applications.coreflood.data.fluids import is_displaced_fluid_header
from fluxid_cli.applications.coreflood.relperm_model import CoreProperties
from fluxid_cli.arrays import Floats
from fluxid_cli.config.settings import TableFormat
from fluxid_cli.data.io.input_file import InputFile
from fluxid_cli.data.io.reader import open_sheet
from fluxid_cli.data.io.tables.cell_parsing import parse_quantity
from fluxid_cli.data.io.tables.table import format_columns
from fluxid_cli.data.io.tables.table_detection import detect_table
from fluxid_cli.data.io.units import get_conversion_factor, is_convertible, is_percent
from fluxid_cli.data.quantity_keys import parse_quantity_key
from fluxid_cli.errors import InputError, require
from fluxid_cli.model.units import Units

_INTERFACIAL_TENSION = 0.025  # N/m; typical of oil and water

CapillaryTable = tuple[Floats, Floats]  # increasing saturations c, and Pc at them in Pa


@dataclass(frozen=True)
class CoreSample:
    """A core and its two fluids, in SI units."""

    length: float
    pore_area: float  # the cross-section times the porosity
    permeability_over_porosity: float
    viscosities: tuple[float, float]  # of the injected and the displaced fluid
    length_unit: str  # in which the case states the length; the model's unit of x

    @classmethod
    def from_case(cls, case: FloodCase) -> Self:
        core, viscosity = case.core, case.viscosity
        expected = "a case file with the core's length, diameter, porosity and permeability"
        require(core, "core", expected)
        require(viscosity, "viscosity", "{injected: 1 cP, displaced: 5 cP} or the like in the case")
        assert core and viscosity
        length = _parse_positive("core.length", core.length, "m", "8 cm")
        diameter = _parse_positive("core.diameter", core.diameter, "m", "4 cm")
        porosity = _parse_positive("core.porosity", core.porosity, "")
        expected = "a fraction below 1, or a percentage with %"
        require(porosity < 1, "core.porosity", expected, core.porosity)
        permeability = _parse_positive("core.permeability", core.permeability, "m2", "100 mD")
        _, length_unit = parse_quantity(str(core.length), ".") or (0, "")
        return cls(
            length=length,
            pore_area=porosity * np.pi * diameter**2 / 4,
            permeability_over_porosity=permeability / porosity,
            viscosities=(
                _parse_positive("viscosity.injected", viscosity.injected, "Pa s", "1 cP"),
                _parse_positive("viscosity.displaced", viscosity.displaced, "Pa s", "1 cP"),
            ),
            length_unit=length_unit,
        )

    @property
    def model_length(self) -> float:
        """The length in `length_unit`, without the rounding error of the conversion."""
        return float(f"{self.length * get_conversion_factor('m', self.length_unit):.12g}")

    def build_properties(
        self, units: Units, capillary_table: CapillaryTable | None, water: str
    ) -> CoreProperties:
        """Convert to the model's units of length, time and pressure.

        Each fluid's mobility is k / (φ μ). The scale of Pc is Leverett's, σ / sqrt(k / φ).

        Args:
            units: The units of the result.
            capillary_table: The capillary pressure, or None to infer it.
            water: Which fluid is water, `injected` or `displaced`.
        """
        pressure_unit = units["pressure"]
        pascals = pressure_unit["factor"] * get_conversion_factor(pressure_unit["name"], "Pa")
        seconds = get_conversion_factor(units["t"]["name"], "s")
        metres = get_conversion_factor(self.length_unit, "m")
        conductance = self.permeability_over_porosity * pascals * seconds / metres**2
        mobilities = conductance / self.viscosities[0], conductance / self.viscosities[1]
        leverett_scale = _INTERFACIAL_TENSION / np.sqrt(self.permeability_over_porosity) / pascals
        capillary = (capillary_table[0], capillary_table[1] / pascals) if capillary_table else None
        return CoreProperties(mobilities, capillary, leverett_scale, water)


def read_capillary_table(file: InputFile, table_format: TableFormat, water: str) -> CapillaryTable:
    """Read Pc against the injected fluid's saturation, converting from the other's if needed."""
    table = detect_table(open_sheet(file, table_format), table_format)
    if len(table.value_columns) != 2:
        raise table.make_error(
            "expected two columns, c and the capillary pressure; "
            f"got {format_columns(table.value_columns)}"
        )
    saturation_column, pressure_column = sorted(
        table.value_columns, key=lambda column: is_convertible(column.heading.unit, "Pa")
    )
    c, saturation_unit = saturation_column.parse_numbers()
    pressure, pressure_unit = pressure_column.parse_numbers()
    if not is_convertible(pressure_unit, "Pa"):
        raise table.make_error(
            f"{pressure_column}: expected the unit of a pressure in its header, such as [bar]"
        )
    if is_percent(saturation_unit):
        c = c / 100
    is_present = ~np.isnan(c + pressure)
    if (is_invalid := is_present & ((c < 0) | (c > 1))).any():
        raise saturation_column.make_error(is_invalid, "expected a saturation from 0 to 1, got {}")

    if is_displaced_fluid_header(saturation_column.heading.name, water) and is_present.any():
        pressure_by_injected_saturation = pressure[is_present][c[is_present].argsort()[::-1]]
        if pressure_by_injected_saturation[-1] > pressure_by_injected_saturation[0]:
            pressure = -pressure  # the file has the opposite sign convention too
        c = 1 - c
    order = np.flatnonzero(is_present)[c[is_present].argsort()]
    if order.size < 2 or not np.diff(c[order]).all():
        raise InputError(f"{table.path}: expected at least two saturations, each in one row")
    if (is_increase := np.diff(pressure[order]) > 0).any():
        raise pressure_column.take(order[1:]).make_error(
            is_increase,
            "the capillary pressure rises to {}; expected the displaced fluid's pressure minus the "
            "injected one's, which falls as the injected fluid's saturation rises",
        )
    return c[order], pressure[order] * get_conversion_factor(pressure_unit, "Pa")


def _parse_positive(key: str, value: float | str, unit: str, example: str = "") -> float:
    number = parse_quantity_key(key, value, unit, example)
    require(number > 0, key, "more than 0", value)
    return number
