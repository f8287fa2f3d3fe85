"""Physical consistency checks of a flood's history. All thresholds are heuristic."""

import numpy as np

from fluxid_cli.applications.coreflood.data.noise import estimate_history_noise
from fluxid_cli.arrays import Floats
from fluxid_cli.data.io.series import MeasurementSeries
from fluxid_cli.errors import InputError
from fluxid_cli.verdict import Diagnostic, Severity

_SUSTAINED_THRESHOLD = 8  # noise standard deviations, for a deviation of several readings
_SINGLE_THRESHOLD = 15  # noise standard deviations, for a deviation of one reading
_VOLUME_TOLERANCE = 0.02  # of the total volume: the error of a balance or a dead volume
_MAX_DECREASE = _VOLUME_TOLERANCE / 4  # of the total volume, beyond the noise
_MAX_PRODUCED_TO_INJECTED = 1.05  # allows for the pump's calibration
# Of the single-phase pressure drop. Capillarity can raise the drop greatly, but not lower it.
_MIN_DARCY_RATIO = 0.3
_MAX_DARCY_RATIO = 1000
_EARLY_FRACTION = 0.6  # of the final production, below which breakthrough is unlikely
_MIN_EARLY_READINGS = 3
_MIN_PRODUCTION_RATIO = 0.8  # of the injected volume, before breakthrough
_MIN_STEADY_RATIO = 0.85  # of its own maximum, while the ratio above counts as constant


def check_cumulative_volume(series: MeasurementSeries) -> None:
    """Reject a volume that decreases by more than its noise."""
    noise_std = estimate_history_noise(series.t, series.c)
    smoothed = _compute_running_median(series.c)
    running_max = np.maximum.accumulate(smoothed)
    tolerance = _MAX_DECREASE * abs(series.c).max()
    is_decrease = running_max - smoothed > _SUSTAINED_THRESHOLD * noise_std + tolerance
    is_decrease |= running_max - series.c > _SINGLE_THRESHOLD * noise_std + tolerance
    if is_decrease.any():
        index = is_decrease.argmax()
        name, unit = series.headings[series.role]
        raise series.make_error(
            is_decrease,
            f"'{name}' falls from {running_max[index]:.4g} to {series.c[index]:.4g} {unit}; "
            "expected a cumulative volume",
        )


def check_volume_balance(
    produced: MeasurementSeries, injected: Floats, displaceable_volume: float
) -> None:
    """Reject production that exceeds what was injected, or what the pores held.

    Args:
        produced: The cumulative volume of the displaced fluid.
        injected: The cumulative volume of the injected fluid at the same times, in the same unit.
        displaceable_volume: The initial volume of the displaced fluid, in the same unit.
    """
    noise_std = estimate_history_noise(produced.t, produced.c)
    total_volume = min(displaceable_volume, injected.max())
    tolerance = _SUSTAINED_THRESHOLD * noise_std + _VOLUME_TOLERANCE * total_volume
    smoothed = _compute_running_median(produced.c)
    unit = produced.headings[produced.role].unit
    for limits, max_ratio, description in (
        (injected, _MAX_PRODUCED_TO_INJECTED, "was injected"),
        (np.full(injected.size, displaceable_volume), 1, "the pores held"),
    ):
        if (is_excess := smoothed > max_ratio * limits + tolerance).any():
            index = is_excess.argmax()
            raise produced.make_error(
                is_excess,
                f"{produced.c[index]:.4g} {unit} is produced, more than the {limits[index]:.4g} "
                f"{unit} that {description}; check the units, the columns and the core",
            )


def check_darcy_pressure(
    pressure_drop: MeasurementSeries, min_single_phase: Floats, max_single_phase: Floats
) -> None:
    """Reject pressure drops that are far from Darcy's law for either fluid alone.

    Args:
        pressure_drop: The measured drops.
        min_single_phase: The drop of the less viscous fluid at each reading's rate, in that unit.
        max_single_phase: The same for the more viscous fluid.
    """
    is_flowing = min_single_phase > 0
    if not is_flowing.any():
        return
    measured = pressure_drop.c[is_flowing]
    # The quantiles make each test fail only if most of the readings do.
    low_ratio = np.quantile(measured / min_single_phase[is_flowing], 0.75)
    high_ratio = np.quantile(measured / max_single_phase[is_flowing], 0.1)
    if low_ratio < _MIN_DARCY_RATIO or high_ratio > _MAX_DARCY_RATIO:
        ratio = low_ratio if low_ratio < _MIN_DARCY_RATIO else high_ratio
        raise InputError(
            f"{pressure_drop.path}: '{pressure_drop.headings[pressure_drop.role]}' is {ratio:.2g} "
            "times what one fluid alone would need; check its unit and sign, the permeability and "
            "the viscosities"
        )


def diagnose_low_production(produced: MeasurementSeries, injected: Floats) -> Diagnostic | None:
    """Warn if production before breakthrough, which must equal injection, is clearly lower."""
    is_above_noise = injected > _SUSTAINED_THRESHOLD * estimate_history_noise(
        produced.t, produced.c
    )
    is_early = np.maximum.accumulate(produced.c) < _EARLY_FRACTION * produced.c.max()
    indices = np.flatnonzero(is_above_noise & is_early)
    if indices.size < _MIN_EARLY_READINGS:
        return None
    volume_ratios = produced.c[indices] / injected[indices]
    produced_increase = produced.c[indices[-1]] - produced.c[indices[0]]
    rate_ratio = produced_increase / (np.ptp(injected[indices]) or np.nan)
    # A dead volume delays production without lowering its rate, and after an early breakthrough
    # the ratio falls. Only a ratio that is low and steady points to the rate.
    is_low = max(rate_ratio, volume_ratios.max()) < _MIN_PRODUCTION_RATIO
    if not is_low or volume_ratios[-1] < _MIN_STEADY_RATIO * volume_ratios.max():
        return None
    return Diagnostic(
        "low_production",
        Severity.WARNING,
        f"{produced.path.name}: before breakthrough the core produces at {rate_ratio:.0%} of the "
        "stated rate, although production must then equal injection. Check the rate, and look for "
        "a leak. Do not trust these curves.",
    )


def _compute_running_median(values: Floats) -> Floats:
    """The window is three readings."""
    padded = np.pad(values, 1, mode="edge")
    return np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
