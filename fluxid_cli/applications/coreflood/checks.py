"""The checks of a core flood's fit."""

from collections.abc import Iterator

import numpy as np

from fluxid_cli.applications.coreflood.observations import PressureDrop, ProducedVolume
from fluxid_cli.applications.coreflood.results import compute_relperm_draws
from fluxid_cli.applications.coreflood.two_phase import TwoPhaseProperties
from fluxid_cli.fitted_model import FittedModel
from fluxid_cli.inference.scores import CredibleInterval
from fluxid_cli.verdict import Diagnostic, Severity

_MAX_RELPERM = 1.03  # 1, and twice the gauge's standard error
# Heuristics, both beyond what a sound flood gives: they point to a wrong unit or constant.
_MIN_INITIAL_RELPERM = 0.15  # of the displaced fluid
_MAX_RELATIVE_RESIDUAL = 0.2  # the median residual, over the median reading
_ADVICE = "check the units, the core's permeability and the viscosities."


def check_flood_fit(fit: FittedModel) -> Iterator[Diagnostic]:
    yield from _check_relperm_range(fit)
    yield from _check_history_match(fit)
    if fit.posterior.ensemble.law.require_term(TwoPhaseProperties).capillary_pressure.any():
        message = "The front and its breakthrough time are Welge's, without capillarity."
        yield Diagnostic("front_without_capillarity", Severity.NOTE, message)


def _check_relperm_range(fit: FittedModel) -> Iterator[Diagnostic]:
    injected, displaced = map(CredibleInterval.from_draws, compute_relperm_draws(fit).values())
    lower_limits = np.maximum(injected.q05, displaced.q05)[fit.posterior.identifiable_mask]
    if lower_limits.max(initial=0) > _MAX_RELPERM:
        message = f"A relative permeability exceeds 1, where swof.inc is clipped: {_ADVICE}"
        yield Diagnostic("relperm_above_one", Severity.WARNING, message)
    if (initial := displaced.q95[0]) < _MIN_INITIAL_RELPERM:
        message = (
            f"The displaced fluid's relative permeability starts below {initial:.2g}: {_ADVICE}"
        )
        yield Diagnostic("low_initial_relperm", Severity.WARNING, message)


def _check_history_match(fit: FittedModel) -> Iterator[Diagnostic]:
    """Test each record alone, since its fitted noise could hide that it is not matched."""
    data, predicted = fit.observations, fit.predictive.forecast.interval.mean
    for operator, name in ((ProducedVolume(), "production"), (PressureDrop(), "pressure drop")):
        if (rows := (data.code == operator.code) & ~data.held_out).any():
            observed = operator.invert_transform(data.value[rows])
            residuals = operator.invert_transform(predicted[rows]) - observed
            if np.median(abs(residuals)) > _MAX_RELATIVE_RESIDUAL * np.median(abs(observed)):
                message = f"The fit does not match the {name}. Do not trust it; {_ADVICE}"
                yield Diagnostic("history_not_matched", Severity.ERROR, message)
