"""A core's capillary pressure Pc, stated or inferred, and the diffusion that follows from it.

An inferred Pc decreases with the normalised saturation s, and is zero at s₀. In Leverett's scale,

    log(-dPc/ds) = a + b₀ exp(-s / w) + b₁ exp(-(1 - s) / w) + Σ_j d_j cos(π j s)

where a, b₀, b₁, s₀ and the d_j have independent normal priors.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from fluxid_cli.applications.coreflood.relperm_model import (
    APPARENT_RESIDUAL,
    RelativePermeabilityModel,
)
from fluxid_cli.applications.coreflood.two_phase import TwoPhaseProperties, add_capillary_pressure
from fluxid_cli.arrays import Floats
from fluxid_cli.config.settings import InferenceSettings
from fluxid_cli.errors import InputError
from fluxid_cli.inference.prior import BlockValues, ParameterBlock
from fluxid_cli.model.components.base import TermPrior
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.base import FluxModel

# The priors below are dimensionless and heuristic.
# a: the median slope is about 0.2 of Leverett's scale.
_LOG_SLOPE_MEAN = -1.5
_LOG_SLOPE_STD = 1.6
# b₀ and b₁: Pc steepens within about w of each end.
_END_STEEPENING_MEAN = 1.5
_END_STEEPENING_STD = 1.2
_END_LAYER_WIDTH = 0.1
# s₀: if it is outside [0, 1], Pc has one sign throughout.
_ZERO_CROSSING_MEAN = 0.4
_ZERO_CROSSING_STD = 0.45
# d_j has the standard deviation amplitude / j.
_COSINE_COUNT = 4
_COSINE_AMPLITUDE = 0.5

_SCALAR_LATENT_COUNT = 4  # z holds the latents of a, b₀, b₁ and s₀, and then those of the d_j
_MAX_LOG_SLOPE = 20  # prevents overflow


class CapillaryPressurePrior(TermPrior):
    """The prior of Pc. It has no parameters if the core has a table of Pc."""

    term_type = TwoPhaseProperties

    def __init__(self, flux_model: RelativePermeabilityModel) -> None:
        self._flux_model = flux_model
        self._stated_pc: Floats | None = None
        if table := flux_model.core.capillary_table:
            self._stated_pc = _interpolate_and_extrapolate(flux_model.nodes, *table)
        mode_count = 0 if table else _SCALAR_LATENT_COUNT + _COSINE_COUNT
        self.block = ParameterBlock("capillary", (), mode_count)

    @classmethod
    def from_settings(
        cls, settings: InferenceSettings, flux_model: FluxModel, experiments: Sequence[Experiment]
    ) -> Self:
        if not isinstance(flux_model, RelativePermeabilityModel):
            raise InputError("field.terms: expected capillarity only with field=coreflood")
        return cls(flux_model)

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        s = self._flux_model.normalize_saturation(ensemble.parameters[APPARENT_RESIDUAL])
        pc = self._compute_pc(block_values.z, s) if self._stated_pc is None else self._stated_pc
        # Where the displaced fluid is immobile, it exerts no pressure at the outlet.
        pc = np.where(s < 1, pc, pc.clip(max=0))
        law = add_capillary_pressure(ensemble.law, self._flux_model.nodes, pc)
        return replace(ensemble, law=law)

    def _compute_pc(self, z: Floats, s: Floats) -> Floats:
        """Return Pc (members, nodes), for latents z and saturations s (members, nodes)."""
        latents = z.T[:, :, None]
        level_z, lower_end_z, upper_end_z, zero_crossing_z = latents[:_SCALAR_LATENT_COUNT]
        midpoints = (s[:, 1:] + s[:, :-1]) / 2

        log_slope = _LOG_SLOPE_MEAN + _LOG_SLOPE_STD * level_z
        for latent, distance in ((lower_end_z, midpoints), (upper_end_z, 1 - midpoints)):
            steepening = _END_STEEPENING_MEAN + _END_STEEPENING_STD * latent
            log_slope = log_slope + steepening * np.exp(-distance / _END_LAYER_WIDTH)
        for number, latent in enumerate(latents[_SCALAR_LATENT_COUNT:], 1):
            log_slope += _COSINE_AMPLITUDE / number * latent * np.cos(np.pi * number * midpoints)

        slope = self._flux_model.core.leverett_scale * np.exp(log_slope.clip(max=_MAX_LOG_SLOPE))
        zero_crossing = _ZERO_CROSSING_MEAN + _ZERO_CROSSING_STD * zero_crossing_z
        return _integrate_slope(s, slope, zero_crossing)


def _integrate_slope(s: Floats, slope: Floats, zero_crossing: Floats) -> Floats:
    """Return Pc(s) = ∫ slope ds from s to `zero_crossing`, shape (members, nodes).

    `slope` is -dPc/ds between the nodes. Its end values apply beyond [0, 1].
    """
    drops_before_zero = np.diff(np.minimum(s, zero_crossing)) * slope
    end_slope = np.where(zero_crossing < 0, slope[:, :1], slope[:, -1:])
    extrapolated_drop = (zero_crossing - zero_crossing.clip(0, 1)) * end_slope
    first_pc = drops_before_zero.sum(axis=1, keepdims=True) + extrapolated_drop
    cumulative_drop = np.pad((slope * np.diff(s)).cumsum(axis=1), ((0, 0), (1, 0)))
    return first_pc - cumulative_drop


def _interpolate_and_extrapolate(nodes: Floats, c: Floats, pc: Floats) -> Floats:
    """Return the table (c, pc) at `nodes`, linear between its points and beyond its ends."""
    slopes = np.diff(pc) / np.diff(c)
    extrapolation = slopes[0] * (nodes - c[0]).clip(max=0) + slopes[-1] * (nodes - c[-1]).clip(0)
    return np.interp(nodes, c, pc) + extrapolation
