"""The unknowns that a model needs only when flows are measured."""

import numpy as np

from fluxid_cli.inference.prior import BlockValues, ParameterBlock
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.model.observations.flow import RELIABILITY_RATIO
from fluxid_cli.pde.terms import Flux

# In units of the typical wave speed times max |c|. Heuristic: free traffic moves about five times
# as fast as congestion waves.
_FLUX_OFFSET_STD = 5
# Heuristic: the prior of the reliability ratio has slightly more mass near 0 and 1 than between.
_RELIABILITY_LATENT_SCALE = 1.5


class FluxOffset:
    """The additive constant f(c_min), with a normal prior. No reading of c depends on it."""

    def __init__(self, flux_model: FluxModel) -> None:
        self.block = ParameterBlock("height", (), 1)
        self._std = _FLUX_OFFSET_STD * flux_model.speed * max(map(abs, flux_model.c_range))

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        return ensemble.set_term(Flux(ensemble.law.flux + self._std * block_values.z))


class ReliabilityRatio:
    """The fraction λ of a reading's departure from the model that also affects the colocated flow.

    It is about 0 for noisy laboratory sensors, and about 1 on a road. `FlowRate` uses it.
    """

    block = ParameterBlock(RELIABILITY_RATIO, (), 1)

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        ratio = 0.5 + 0.5 * np.tanh(_RELIABILITY_LATENT_SCALE * block_values.z[:, 0])
        return ensemble.add_parameters({RELIABILITY_RATIO: ratio})
