"""Adapting a user's Python function to a true flux or a flux law."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.errors import InputError, describe_error, require
from fluxid_cli.pde.flux_laws import FluxLaw, LawParameter
from fluxid_cli.simulation.truths import TRUTH_NODE_COUNT

Bounds = tuple[float, float]

_MAX_PARAMETER_COUNT = 20  # heuristic
# Axes and arrays of the group `posterior`, where parameters are stored too.
_RESERVED_NAMES = "chain", "draw", "c", "flux", "place", "source", "sensor_width"
_erf = np.vectorize(math.erf, otypes=[float])  # avoids importing SciPy


def tabulate_truth(truth: Callable[[Floats], Any], c_range: Bounds) -> list[float]:
    """Evaluate `truth` at evenly spaced values of c, for the key `truth.values`."""
    values = _call_user_function("truth", truth, np.linspace(*c_range, TRUTH_NODE_COUNT))
    require(np.isfinite(values).all(), "truth", f"finite values for c in {list(c_range)}")
    return values.tolist()


def build_user_law(flux: Callable[..., Any], bounds: Mapping[str, Bounds] | None) -> FluxLaw:
    """Return a law with an independent uniform prior on each parameter.

    Args:
        flux: Maps c (n,) and the parameters by name, each (members, 1), to f (members, n).
        bounds: (low, high) by parameter name.
    """
    expected = f"1 to {_MAX_PARAMETER_COUNT} names with their bounds, as in {{'a': (0, 5)}}"
    if not isinstance(bounds, Mapping) or not 0 < len(bounds) <= _MAX_PARAMETER_COUNT:
        raise InputError(f"parameters: expected {expected}")
    parameters = {name: _build_uniform_parameter(name, pair) for name, pair in bounds.items()}

    def compute_flux(c: Floats, **values: Floats) -> Floats:
        return _call_user_function("law", flux, c, **values)

    # A trial call rejects an invalid function before the output directory is created.
    midpoints = {name: np.full((2, 1), np.mean(pair)) for name, pair in bounds.items()}
    with np.errstate(all="ignore"):
        compute_flux(np.linspace(0, 1, 3), **midpoints)
    return FluxLaw(compute_flux, parameters)


def _build_uniform_parameter(name: str, bounds: Bounds) -> LawParameter:
    is_reserved = name in _RESERVED_NAMES or name.startswith("node")
    is_valid_name = name.isidentifier() and not is_reserved
    require(is_valid_name, "parameters", "an identifier that is not reserved", name)
    is_pair = np.shape(bounds) == (2,) and all(isinstance(bound, Real) for bound in bounds)
    is_interval = is_pair and -math.inf < bounds[0] < bounds[1] < math.inf
    require(is_interval, f"parameters.{name}", "(low, high) with low < high", bounds)
    low, high = bounds

    def transform_latent(latent: Floats) -> Floats:
        """Map a standard normal variable through its distribution function to (low, high)."""
        return low + (high - low) * (1 + _erf(latent / 2**0.5)) / 2

    return LawParameter(transform_latent, bounds=(low, high))


def _call_user_function(
    key: str, function: Callable[..., Any], c: Floats, **parameters: Floats
) -> Floats:
    """Broadcast the function's value to the shape of its arguments. An error names `key`."""
    shape = np.broadcast_shapes(c.shape, *(np.shape(value) for value in parameters.values()))
    try:
        return np.broadcast_to(np.asarray(function(c, **parameters), float), shape).copy()
    except (TypeError, ValueError) as error:
        signature = ", ".join(["c", *parameters])
        raise InputError(
            f"{key}: expected a function of NumPy arrays ({signature}); "
            f"it raised {describe_error(error)}"
        ) from error
