"""The engineering quantities of a fundamental diagram: the flow f against the density c."""

import numpy as np

from fluxid_cli.arrays import Floats, Integers
from fluxid_cli.model.quantities import (
    EVALUATION_POINT_COUNT,
    IDENTIFIABILITY_MARGIN,
    DerivedQuantity,
    FluxPosterior,
    generate_golden_sequence,
)

# Fraction of the critical density, below which traffic flows freely. Heuristic.
_FREE_FLOW_FRACTION = 0.25
# The peak is identifiable if f is also identifiable at this multiple of its density. Heuristic.
_PEAK_CHECK_FACTOR = 1.25
# Fraction of the capacity, above which a free curve counts as flat. Heuristic.
_PLATEAU_FRACTION = 0.96
# A law is evaluated up to this quantile of its jam density, so that extreme draws are ignored.
_JAM_DENSITY_QUANTILE = 0.99
# In multiples of the highest density. It bounds the extrapolation of a nearly flat curve.
_MAX_JAM_EXTRAPOLATION = 10
_MIN_DIVISOR = 1e-100  # prevents 0 / 0


def compute_traffic_quantities(posterior: FluxPosterior) -> dict[str, DerivedQuantity]:
    """Return the quantities of each draw of the fundamental diagram.

    - `free_speed`: f / c at a quarter of the critical density.
    - `capacity` and `critical_density`: the maximum of f, and the density at which it occurs.
    - `wave_speed`: the least-squares slope of the congested branch, which is never positive.
    - `jam_density`: where f reaches zero, extrapolated along that slope if necessary.
    """
    c = _build_density_grid(posterior)
    f = posterior.evaluate_flux(c)
    members = np.arange(len(f))

    peak_index = _find_peak_index(posterior, c, f)
    peak_density = c[peak_index]
    capacity = f[members, peak_index]
    plateau_flow = capacity if posterior.is_parametric else capacity * _PLATEAU_FRACTION
    critical_density = _sample_critical_density(c, f, peak_density, plateau_flow)

    free_index = np.ceil(_FREE_FLOW_FRACTION * peak_index).astype(int)
    free_speed = f[members, free_index] / c[free_index]
    wave_speed, jam_density, is_slope_identifiable = _fit_congested_branch(
        posterior, c, f, peak_index
    )

    has_offset = posterior.is_offset_identifiable
    has_peak = all(
        posterior.is_identifiable_at(density)
        for density in (peak_density, peak_density * _PEAK_CHECK_FACTOR)
    )
    has_free_flow = posterior.is_identifiable_at(c[free_index])
    has_jam = posterior.is_identifiable_at(jam_density)
    return {
        "free_speed": DerivedQuantity(free_speed, "velocity", has_free_flow and has_offset),
        "capacity": DerivedQuantity(capacity, "flux", has_peak and has_offset),
        "critical_density": DerivedQuantity(critical_density, "c", has_peak),
        "jam_density": DerivedQuantity(jam_density, "c", has_jam and has_offset),
        "wave_speed": DerivedQuantity(wave_speed, "velocity", is_slope_identifiable),
    }


def _build_density_grid(posterior: FluxPosterior) -> Floats:
    """Return densities across the range of c, extended to a law's own jam density."""
    c_min, c_max = posterior.flux_model.c_range
    jam_density = posterior.ensemble.parameters.get("jam_density")
    if jam_density is not None:
        c_max = max(c_max, float(np.quantile(jam_density, _JAM_DENSITY_QUANTILE)))
    return np.linspace(c_min, c_max, EVALUATION_POINT_COUNT)


def _find_peak_index(posterior: FluxPosterior, c: Floats, f: Floats) -> Integers:
    """Return the interior index of c at which each draw of f is largest, shape (members,)."""
    max_density = np.inf
    # Beyond the highest identifiable density, a free curve may rise again by its prior alone.
    if not posterior.flux_model.has_shape_constraints and posterior.identifiable_mask.any():
        max_density = posterior.flux_model.grid[posterior.identifiable_mask].max()
    return f[:, c <= max_density].argmax(axis=1).clip(1, c.size - 2)


def _sample_critical_density(
    c: Floats, f: Floats, peak_density: Floats, plateau_flow: Floats
) -> Floats:
    """Return one density per draw, uniform over the interval in which f exceeds `plateau_flow`.

    A free curve rounds off a sharp peak, so any density on its plateau may be the critical one.
    """
    is_below = f < plateau_flow[:, None]
    lower = np.where(is_below & (c < peak_density[:, None]), c, c[0]).max(axis=1)
    upper = np.where(is_below & (c > peak_density[:, None]), c, c[-1]).min(axis=1)
    # The congested side of a sharp peak falls gently, and must not widen the plateau.
    upper = np.minimum(upper, 2 * peak_density - lower)
    return lower + (upper - lower) * generate_golden_sequence(len(f))


def _fit_congested_branch(
    posterior: FluxPosterior, c: Floats, f: Floats, peak_index: Integers
) -> tuple[Floats, Floats, bool]:
    """Fit a line to f beyond its peak, using only identifiable densities if there are enough.

    Returns:
        The slope and the jam density, each (members,), and whether most draws had enough
        identifiable densities.
    """
    members = np.arange(len(f))
    peak_density = c[peak_index][:, None]
    is_congested = (c == peak_density) | ((c > peak_density) & (f > 0))
    is_congested[members, peak_index + 1] = True  # a line needs two points

    grid = posterior.flux_model.grid
    is_identifiable = np.interp(c, grid, posterior.identifiable_mask, right=0) > 0.5
    is_observed = is_congested & is_identifiable
    has_enough_points = is_observed.sum(axis=1) > IDENTIFIABILITY_MARGIN * c.size
    is_fitted = np.where(has_enough_points[:, None], is_observed, is_congested)

    mean_density = is_fitted @ c / is_fitted.sum(axis=1)
    deviations = np.where(is_fitted, c - mean_density[:, None], 0.0)
    slope = np.minimum((deviations * f).sum(axis=1) / (deviations**2).sum(axis=1), 0)

    last_index = c.size - 1 - is_congested[:, ::-1].argmax(axis=1)
    distance_to_zero = f[members, last_index] / (_MIN_DIVISOR - slope)
    jam_density = c[last_index] + np.minimum(distance_to_zero, _MAX_JAM_EXTRAPOLATION * c[-1])
    return slope, jam_density, bool(has_enough_points.mean() > 0.5)
