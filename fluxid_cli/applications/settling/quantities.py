"""The engineering quantities of batch settling tests."""

import numpy as np

from fluxid_cli.applications.settling.compression import COMPRESSION_ONSET
from fluxid_cli.model.quantities import (
    MAX_POSTERIOR_PRIOR_STD_RATIO,
    DerivedQuantity,
    FluxPosterior,
    generate_golden_sequence,
)
from fluxid_cli.pde.scenario import Scenario
from fluxid_cli.pde.terms import Diffusion

# Fraction of the range of c. The onset's prior is nearly uniform, whose std is 1 / √12.
_ONSET_PRIOR_STD = 0.3
# Heuristic: this many initial concentrations around the peak of |f| determine it.
_MIN_CONCENTRATIONS_FOR_PEAK = 3


def compute_settling_quantities(posterior: FluxPosterior) -> dict[str, DerivedQuantity]:
    """Return the quantities of each draw of the settling flux.

    - `settling_velocity`: |f| / c at the initial concentration. If the experiments have several,
      each gets its own quantity, with the suffix `_at_<c>`.
    - `max_flux`: the maximum of |f|.
    - `compression_from`: the concentration at which compression starts, if it is detected.
    """
    concentrations = sorted(
        {_compute_mean_initial_c(experiment.scenario) for experiment in posterior.experiments}
    )
    quantities = {}
    for c in concentrations:
        if c > 0:
            suffix = f"_at_{c:g}" if len(concentrations) > 1 else ""
            quantities[f"settling_velocity{suffix}"] = _compute_settling_velocity(posterior, c)
    quantities["max_flux"] = _compute_max_flux(posterior, concentrations)
    ensemble = posterior.ensemble
    has_compression = COMPRESSION_ONSET in ensemble.parameters
    if has_compression and ensemble.law.require_term(Diffusion).is_detected:
        quantities[COMPRESSION_ONSET] = _compute_compression_onset(posterior)
    return quantities


def _compute_mean_initial_c(scenario: Scenario) -> float:
    """Return the mean over the column, to 3 significant digits unless the column is uniform."""
    values, breakpoints = scenario.initial
    widths = np.diff([scenario.domain[0], *breakpoints, scenario.domain[1]]).clip(0)
    digit_count = 3 if breakpoints.size else 12
    return float(f"{np.average(values, weights=widths):.{digit_count}g}")


def _compute_settling_velocity(posterior: FluxPosterior, c: float) -> DerivedQuantity:
    velocity = abs(posterior.evaluate_flux(np.array([c]))[:, 0]) / c
    return DerivedQuantity(velocity, "velocity", posterior.identifiable_mask.any().item())


def _compute_max_flux(posterior: FluxPosterior, concentrations: list[float]) -> DerivedQuantity:
    magnitudes = abs(posterior.f)
    peak_c = posterior.c[magnitudes.argmax(axis=1)]
    is_bracketed = len(concentrations) >= _MIN_CONCENTRATIONS_FOR_PEAK and min(
        concentrations
    ) <= np.median(peak_c) <= max(concentrations)
    is_identifiable = is_bracketed or posterior.is_identifiable_at(peak_c)
    return DerivedQuantity(magnitudes.max(axis=1), "flux", is_identifiable)


def _compute_compression_onset(posterior: FluxPosterior) -> DerivedQuantity:
    onset = posterior.ensemble.parameters[COMPRESSION_ONSET]
    # The table of D resolves the onset only to within one node spacing, so add that uncertainty.
    spacing = np.diff(posterior.flux_model.nodes)[0]
    onset = onset + spacing * (2 * generate_golden_sequence(onset.size) - 1)
    max_std = MAX_POSTERIOR_PRIOR_STD_RATIO * _ONSET_PRIOR_STD * np.ptp(posterior.c)
    return DerivedQuantity(onset, "c", onset.std() < max_std)
