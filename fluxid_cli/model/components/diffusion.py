"""The prior of the diffusion coefficient D(c)."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.prior import (
    MAX_LATENT,
    BlockValues,
    NamedValues,
    ParameterBlock,
    TransformedNormal,
    build_log_normal,
)
from fluxid_cli.model.components.base import TermPrior
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.pde.terms import Diffusion

if TYPE_CHECKING:
    from fluxid_cli.config.settings import InferenceSettings

# A level is the mean of D over (typical speed × domain length): the inverse Péclet number.
# The log-normal prior spans 7e-5 to 0.13 at 90%, from a sharp front to a well-mixed rig.
MEDIAN_LEVEL = 3e-3
_LEVEL_LOG_STD = 2.3
# The spike-and-slab prior is 0 for half of its mass; these make the rest span the same levels.
_SLAB_SCALE = 1e-4
_SLAB_GROWTH = 3.5
_MAX_LEVEL = 1e3  # c is then uniform for all purposes
_INITIAL_LATENT = 1.2  # the optimiser starts at a level of about 0.01, where its cost is smooth
_SHAPE_MODE_COUNT = 6  # cosines in log D: enough for a hump or a step
# Of the cosines' amplitude: from nearly constant D up to a hundredfold change.
_SHAPE_MEDIAN = 0.4
_SHAPE_LOG_STD = 1.0


class DiffusionPrior(TermPrior):
    """D(c) = speed × length × level × exp(g(u)) / mean(exp(g)), with u = c scaled to [0, 1].

    g(u) = a Σ_k z_k cos(π k u) / k, with standard normal z_k and a log-normal amplitude a. For
    the form `constant`, g = 0. For `auto` the level has a spike at 0; otherwise it is log-normal.
    """

    term_type = Diffusion

    def __init__(
        self, form: Literal["auto", "constant", "free"], flux_model: FluxModel, length: float
    ) -> None:
        self.is_optional = form == "auto"
        self._scale = flux_model.speed * length
        low, high = flux_model.c_range
        scaled_nodes = ((flux_model.nodes - low) / (high - low)).clip(0, 1)
        wavenumbers = np.arange(1, 1 + (0 if form == "constant" else _SHAPE_MODE_COUNT))
        self._basis = np.cos(np.pi * np.outer(wavenumbers, scaled_nodes))

        if form == "auto":
            level = TransformedNormal("diffusion", _transform_spike_and_slab, _INITIAL_LATENT)
        else:
            level = build_log_normal("diffusion", MEDIAN_LEVEL, _LEVEL_LOG_STD, _INITIAL_LATENT / 2)

        def compute_scales(hyperparameters: NamedValues) -> Floats:
            return hyperparameters["diffusion_shape"][:, None] / wavenumbers

        if form == "constant":
            self.block = ParameterBlock("diffusion", (level,))
        else:
            shape = build_log_normal("diffusion_shape", _SHAPE_MEDIAN, _SHAPE_LOG_STD)
            self.block = ParameterBlock(
                "diffusion", (level, shape), wavenumbers.size, compute_scales
            )

    @classmethod
    def from_settings(
        cls, settings: "InferenceSettings", flux_model: FluxModel, experiments: Sequence[Experiment]
    ) -> Self | None:
        if settings.diffusion == "none":
            return None
        return cls(settings.diffusion, flux_model, min(e.scenario.length for e in experiments))

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        hyperparameters = block_values.hyperparameters
        log_shape = (self.block.compute_scales(hyperparameters) * block_values.z) @ self._basis
        shape = np.exp(log_shape - log_shape.max(axis=1, keepdims=True))
        level = np.minimum(hyperparameters["diffusion"], _MAX_LEVEL) / shape.mean(axis=1)
        return ensemble.set_term(Diffusion(self._scale * level[:, None] * shape))


def _transform_spike_and_slab(latent: Floats) -> Floats:
    return _SLAB_SCALE * np.expm1(_SLAB_GROWTH * latent.clip(0, MAX_LATENT))
