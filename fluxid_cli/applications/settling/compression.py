"""The diffusion of a compressible bed, which bears part of its weight (Bürger and Concha 1998).

D is zero below a critical concentration, the onset. Above it, D is the settling velocity times the
slope of the bed's effective stress, which alone determines the profile at rest:

    D(c) = L |f(c)| / (c - c_min) k(u),    log k(u) = log k₀ + Σ_j a_j sin(π (j + ½) u)

L is the column's length, k the dimensionless stiffness, and u = (c - onset) / (c_max - c_min).
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.config.settings import InferenceSettings
from fluxid_cli.inference.prior import (
    MAX_LATENT,
    BlockValues,
    ParameterBlock,
    TransformedNormal,
    build_log_normal,
)
from fluxid_cli.model.components.base import TermPrior
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.pde.terms import Diffusion

COMPRESSION_ONSET = "compression_from"  # a key of `Ensemble.parameters`, and a quantity's name

# The priors below are heuristic.
# k₀ = scale (exp(rate z) - 1) for a latent z > 0, and otherwise 0. A k₀ of 1 gives a deep bed.
_STIFFNESS_SCALE = 0.02
_STIFFNESS_GROWTH_RATE = 2.5
_INITIAL_STIFFNESS_LATENT = 1.2  # the optimiser starts at k₀ = 0.4
# The onset is ½ + half-width tanh(scale z) of the range of c. It is nearly uniform, and can reach
# both ends.
_ONSET_HALF_WIDTH = 0.55
_ONSET_LATENT_SCALE = 0.7
# a_j has the standard deviation amplitude / (j + 1), with a log-normal amplitude.
_SHAPE_MODE_COUNT = 3
_SHAPE_AMPLITUDE_MEDIAN = 0.5
_SHAPE_AMPLITUDE_LOG_STD = 0.8
_MAX_STIFFNESS = 1e3
_MAX_LOG_SHAPE = 20  # prevents overflow


class CompressionPrior(TermPrior):
    """The prior of D in a settling column. Half of its draws have no compression."""

    term_type = Diffusion
    is_optional = True

    def __init__(self, flux_model: FluxModel, column_length: float) -> None:
        self._flux_model = flux_model
        self._column_length = column_length
        c_min, c_max = flux_model.c_range
        self._relative_nodes = (flux_model.nodes - c_min) / (c_max - c_min)
        priors = (
            TransformedNormal("stiffness", _transform_stiffness, _INITIAL_STIFFNESS_LATENT),
            TransformedNormal("onset", _transform_onset),
            build_log_normal("stiffness_shape", _SHAPE_AMPLITUDE_MEDIAN, _SHAPE_AMPLITUDE_LOG_STD),
        )
        mode_numbers = np.arange(1, 1 + _SHAPE_MODE_COUNT)
        self.block = ParameterBlock(
            "diffusion",
            priors,
            _SHAPE_MODE_COUNT,
            lambda hyperparameters: hyperparameters["stiffness_shape"][:, None] / mode_numbers,
        )

    @classmethod
    def from_settings(
        cls, settings: InferenceSettings, flux_model: FluxModel, experiments: Sequence[Experiment]
    ) -> Self | None:
        if settings.diffusion == "none":
            return None
        return cls(flux_model, min(experiment.scenario.length for experiment in experiments))

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        c_min, c_max = self._flux_model.c_range
        c_span = c_max - c_min
        relative_onset = block_values.hyperparameters["onset"].clip(0, 1)
        above_onset = self._relative_nodes - relative_onset[:, None]
        spacing = self._relative_nodes[1] - self._relative_nodes[0]

        c_above_min = np.maximum(self._flux_model.nodes - c_min, spacing * c_span)
        velocity = abs(ensemble.law.flux) / c_above_min
        stiffness = self._compute_stiffness(block_values, above_onset)
        # A ramp over one node spacing makes the table of D continuous in the onset.
        ramp = (above_onset / spacing + 0.5).clip(0, 1)
        diffusion = self._column_length * velocity * stiffness * ramp

        onset = {COMPRESSION_ONSET: c_min + c_span * relative_onset}
        return ensemble.set_term(Diffusion(diffusion)).add_parameters(onset, dimension="c")

    def _compute_stiffness(self, block_values: BlockValues, above_onset: Floats) -> Floats:
        """Return k(u) at u = `above_onset`, shape (members, nodes)."""
        hyperparameters = block_values.hyperparameters
        coefficients = self.block.compute_scales(hyperparameters) * block_values.z
        log_shape = sum(
            coefficient[:, None] * np.sin(np.pi * (index + 0.5) * above_onset)
            for index, coefficient in enumerate(coefficients.T)
        )
        shape = np.exp(np.minimum(log_shape, _MAX_LOG_SHAPE))
        return np.minimum(hyperparameters["stiffness"][:, None] * shape, _MAX_STIFFNESS)


def _transform_stiffness(latent: Floats) -> Floats:
    return _STIFFNESS_SCALE * np.expm1(_STIFFNESS_GROWTH_RATE * latent.clip(0, MAX_LATENT))


def _transform_onset(latent: Floats) -> Floats:
    return 0.5 + _ONSET_HALF_WIDTH * np.tanh(_ONSET_LATENT_SCALE * latent)
