"""The checks of a forecast, and what a forecast or a design inherits from its source."""

from collections.abc import Iterator

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.formatting import format_intervals, format_quantity
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.units import get_unit
from fluxid_cli.results.result import Result
from fluxid_cli.results.stored_fit import StoredFit
from fluxid_cli.verdict import Diagnostic, Severity

_PINNED_WIDTH = 1e-6  # of the band's greatest width: zero, but for rounding


def inherit_diagnostics(source: Result) -> Iterator[Diagnostic]:
    """Yield the reason for the source's verdict at its severity, and its other warnings."""
    verdict = source.verdict
    if verdict.trust == "sound":
        return
    severity = Severity.ERROR if verdict.trust == "unreliable" else Severity.WARNING
    yield Diagnostic("inherited", severity, f"From the source: {verdict.reason}")
    for warning in source.further_warnings:
        yield Diagnostic("inherited", Severity.WARNING, f"From the source: {warning}")


def check_stated_values(
    source: Result, stated_c: Floats, initial_c: Floats
) -> Iterator[Diagnostic]:
    """Warn if a stated initial or boundary value lies where f is not identifiable.

    A value of `stated_c` that is not in `initial_c`, the initial state's, is a boundary value.
    """
    band, metrics = source["band"], source.metrics
    # Where f is pinned, as at c = 0 beside a wall, no data are needed.
    widths = band["q95"] - band["q05"]
    unpinned = stated_c[np.interp(stated_c, band["c"], widths) > _PINNED_WIDTH * widths.max()]
    unit = get_unit(metrics.units, "c")["name"]
    for low, high in metrics.prior_only or []:
        if (inside := unpinned[(unpinned >= low) & (unpinned <= high)]).size:
            subject = "initial state" if inside[0] in initial_c else "boundary value"
            message = (
                f"The {subject}, c = {format_quantity(inside[0], unit, 4)}, lies where the data "
                f"did not determine the flux ({format_intervals([(low, high)], unit)}), so the "
                f"forecast rests on the {'law' if metrics.law else 'prior'}. Fit an experiment "
                "that starts from this value."
            )
            yield Diagnostic("stated_value_not_identifiable", Severity.WARNING, message)
            return


def check_boundary_records(
    source: StoredFit, forecast: Experiment, key: str
) -> Iterator[Diagnostic]:
    """Warn if the forecast outlasts a boundary series that it keeps from its source.

    `key` is the config key that states such a series, with `{side}` for left or right.
    """
    last_time = source.times[-1]
    for side in ("left", "right"):
        boundary = getattr(forecast.scenario, side)
        is_kept = boundary is getattr(source.scenario, side) and boundary.series.breakpoints.size
        if is_kept and forecast.observations.t.max() > last_time:
            time = format_quantity(last_time, get_unit(source.result.metrics.units, "t")["name"], 6)
            message = (
                f"The {side} boundary is known up to t = {time}, and is then held at its last "
                f"value. If you know what follows, state it with {key.format(side=side)}."
            )
            yield Diagnostic("boundary_record_ends", Severity.WARNING, message)
