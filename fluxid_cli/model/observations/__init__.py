"""Observation operators: how each type of datum follows from the solution."""

from fluxid_cli.model.observations.base import (
    ObservationOperator,
    ObservationRequest,
    get_operator,
    iterate_operators,
)
from fluxid_cli.model.observations.direct import FrontPosition, PointValue
from fluxid_cli.model.observations.flow import FlowRate, MeanSpeed
from fluxid_cli.model.observations.integrals import CumulativeFlux, DomainMean
from fluxid_cli.model.observations.rate import TimeDerivative

__all__ = [
    "CumulativeFlux",
    "DomainMean",
    "FlowRate",
    "FrontPosition",
    "MeanSpeed",
    "ObservationOperator",
    "ObservationRequest",
    "PointValue",
    "TimeDerivative",
    "get_operator",
    "iterate_operators",
]
