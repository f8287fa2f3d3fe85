"""The loader reads a registered observation type from its operator's attributes alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs
from tables import build_loader

from fluxid_cli.data import observation_types
from fluxid_cli.model.observations import DomainMean, PointValue

pytestmark = pytest.mark.usefixtures("working_directory")
T = np.arange(1, 7)


@dataclass(frozen=True)
class TotalMass(DomainMean):
    measures = "total_mass"
    dimension = "amount"


@dataclass(frozen=True)
class ReactionRate(PointValue):
    measures = "reaction_rate"
    dimension = "source"


@dataclass(frozen=True)
class FilteredValue(PointValue):
    measures = "filtered_value"
    dimension = "c"


def load_with_extra_series(monkeypatch, operator_type, header, row_format):
    operators = {**observation_types.OBSERVATION_OPERATORS, operator_type.measures: operator_type}
    monkeypatch.setattr(observation_types, "OBSERVATION_OPERATORS", operators)
    sensors = [f"{t},{x},{t + x}" for t in range(0, 420, 60) for x in range(4)]
    Path("c.csv").write_text("\n".join(["t [s],x [m],c [g/L]", *sensors]))
    Path("extra.csv").write_text("\n".join([header, *map(row_format.format, T)]))
    Path("case.yaml").write_text("experiments: [{file: c.csv, series: [{file: extra.csv}]}]")
    loader = build_loader("case.yaml")
    (entry,) = loader.inputs.case.experiments
    series = structs.replace(entry.series[0], measures=operator_type.measures)
    structs.force_setattr(entry, "series", (series,))
    return loader.load_dataset()


@pytest.mark.parametrize(
    ("operator_type", "header", "row_format", "position", "factor"),
    [
        (TotalMass, "t [min],mass [g/m2]", "{0},{0}", 0, 1e-3),
        (ReactionRate, "t [min],x [cm],r [g/L/min]", "{0},150,{0}", 1.5, 1 / 60),
        (FilteredValue, "t [min],x [cm],c [mg/L]", "{0},150,{0}", 1.5, 1e-3),
    ],
)
def test_registered_type_is_converted_by_its_dimension(
    monkeypatch, operator_type, header, row_format, position, factor
):
    dataset = load_with_extra_series(monkeypatch, operator_type, header, row_format)
    observations = dataset.experiments[0].observations
    table = observations.take(dict(observations.group_by_operator())[operator_type()])
    np.testing.assert_allclose(table.t, 60 * T)
    np.testing.assert_allclose(table.coordinate, position)
    np.testing.assert_allclose(table.value, factor * T)
    if operator_type.dimension != "c":
        assert dataset.units[operator_type.dimension]["factor"] == pytest.approx(1 / factor)
