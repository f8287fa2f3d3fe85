"""The prior of a steady source s(x), such as a ramp on a road or a leak in a column."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from fluxid_cli.inference.prior import BlockValues, build_shrinkage_block
from fluxid_cli.model.components.base import TermPrior
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.pde.terms import Source

if TYPE_CHECKING:
    from fluxid_cli.config.settings import InferenceSettings

KNOT_COUNT = 21  # about two between each pair of sensors of a typical rig
# The global scale, in ranges of c per crossing time: from below any sensor's noise to all of it.
_SCALE_MEDIAN = 0.005
_SCALE_LOG_STD = 2.0
_LOCAL_LOG_STD = 1.2  # of one knot against the rest, so that a source can be local; heuristic
_INITIAL_LATENT = 2.3  # the optimiser never finds a source whose scale starts too small


class SourcePrior(TermPrior):
    """s at each knot is a standard normal, times a global and a local log-normal scale."""

    term_type = Source
    is_nuisance = True
    is_optional = True

    def __init__(self, flux_model: FluxModel, span: tuple[float, float]) -> None:
        self._span = span
        self._scale = np.ptp(flux_model.c_range) * flux_model.speed / np.ptp(span)
        global_scales = {"size": (_SCALE_MEDIAN, _SCALE_LOG_STD)}
        self.block = build_shrinkage_block(
            "source", global_scales, KNOT_COUNT, _LOCAL_LOG_STD, _INITIAL_LATENT
        )

    @classmethod
    def from_settings(
        cls, settings: "InferenceSettings", flux_model: FluxModel, experiments: Sequence[Experiment]
    ) -> Self | None:
        # A source could pass for settling in a closed column, and for anything without c readings.
        has_sensors = any(e.observations.is_sensor.any() for e in experiments)
        is_closed = all(e.scenario.is_closed for e in experiments)
        if settings.source_term == "none" or is_closed or not has_sensors:
            return None
        lows, highs = zip(*(e.scenario.domain for e in experiments), strict=True)
        return cls(flux_model, (min(lows), max(highs)))

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        scales = self.block.compute_scales(block_values.hyperparameters)
        return ensemble.set_term(Source(self._span, self._scale * scales * block_values.z))
