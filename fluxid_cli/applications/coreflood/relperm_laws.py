"""Parametric relative permeabilities, and the priors of their parameters.

A fluid's relative permeability is its end point times a curve of its own normalised saturation s.
All priors here are heuristic.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.pde.flux_laws import LawParameter, build_log_normal_parameter, compute_let_curve

FLUIDS = "injected", "displaced"
# An end point may exceed 1, as when the permeability was measured with connate water in the core.
_MAX_END_POINT = 1.3


def _build_end_point_prior(median: float, log_std: float) -> LawParameter:
    """Return the prior of `_MAX_END_POINT` times the tanh of a log-normal variable."""
    return LawParameter(lambda latent: _MAX_END_POINT * np.tanh(median * np.exp(log_std * latent)))


# Their medians are about 0.4 and 0.7.
END_POINT_PRIORS = {
    "injected_end_point": _build_end_point_prior(median=0.33, log_std=0.9),
    "displaced_end_point": _build_end_point_prior(median=0.6, log_std=0.7),
}
# The displaced fluid's residual saturation, as a fraction of the range of c. It is logit-normal on
# (0, 0.95), with a 90% interval from 0.04 to 0.66.
RESIDUAL_PRIOR = LawParameter(lambda latent: 0.95 / (1 + np.exp(1.15 - 1.2 * latent)))


class RelpermLaw(NamedTuple):
    """A family of curves that rise from 0 at s = 0 to 1 at s = 1."""

    evaluate_curve: Callable[..., Floats]  # takes s, and the parameters by name
    parameters: dict[str, LawParameter]


def _compute_corey_curve(s: Floats, exponent: Floats) -> Floats:
    return s**exponent


RELPERM_LAWS = {
    "corey": RelpermLaw(
        _compute_corey_curve,
        {"exponent": build_log_normal_parameter(2.6, 0.75, lower_bound=0.9)},
    ),
    "let": RelpermLaw(
        compute_let_curve,
        {
            "lower": build_log_normal_parameter(2.4, 0.7, lower_bound=0.9),
            "elevation": build_log_normal_parameter(2, 1.0),
            "top": build_log_normal_parameter(1.3, 0.6, lower_bound=0.4),
        },
    ),
}
