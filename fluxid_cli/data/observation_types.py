"""What the loader needs to know about the observation type that `measures` names."""

from fluxid_cli.model.observations import ObservationOperator
from fluxid_cli.registry import OBSERVATION_OPERATORS


def is_observation_type(measures: str) -> bool:
    """Return whether `measures` has an operator. A logged input, such as a rate, has none."""
    return measures in OBSERVATION_OPERATORS


def build_operator(measures: str) -> ObservationOperator:
    """Return the operator of any type but `front`, whose operator takes an edge and a side."""
    return OBSERVATION_OPERATORS[measures]()


def has_position(measures: str) -> bool:
    """Return whether each reading of this type is taken at a position x."""
    return measures != "front" and build_operator(measures).has_position


def has_x_column(measures: str) -> bool:
    """Return whether a table of this type holds x: a sensor's position, or a front's."""
    return measures == "front" or has_position(measures)


def get_dimension(measures: str) -> str:
    """Return the dimension of this type's values, as a key of `Units`."""
    return "x" if measures == "front" else build_operator(measures).dimension
