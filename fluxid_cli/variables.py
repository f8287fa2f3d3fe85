"""Arrays that carry their axis names and physical dimension, as a result stores them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

K = TypeVar("K")
V = TypeVar("V")

# Dimensions of arrays whose last axis is `datum`. Each datum's observation type gives its unit.
OBSERVATION = "observation"
OBSERVATION_ERROR = "observation_error"
OBSERVATION_COORDINATE = "observation_coordinate"


class Variable(NamedTuple):
    """One stored array.

    `dimension` is a key of the result's `units`, such as `flux`, and the array is then stored in
    that unit. An expression such as `c*x/t` marks an array that stays in model units, because a
    solver reads it back. It is empty for pure numbers.
    """

    values: np.ndarray
    axes: tuple[str, ...]
    dimension: str = ""


class FrozenDict(dict[K, V]):
    """A read-only dict. Unlike a mapping proxy, it pickles, and pandas takes it for a dict."""

    def _refuse_change(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a result is read-only; change a copy")

    __setitem__ = __delitem__ = __ior__ = _refuse_change
    clear = pop = popitem = setdefault = update = _refuse_change

    def __reduce__(self) -> tuple:
        return type(self), (dict(self),)


class Group(FrozenDict[str, np.ndarray]):
    """Read-only arrays by name. `variables` has the axes and the dimension of each."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        super().__init__({name: _view_read_only(v.values) for name, v in variables.items()})
        self.variables = FrozenDict({n: v._replace(values=self[n]) for n, v in variables.items()})

    def __reduce__(self) -> tuple:
        return Group, (dict(self.variables),)


def _view_read_only(values: np.ndarray) -> np.ndarray:
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view
