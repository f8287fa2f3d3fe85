"""The interfaces of a model's unknowns other than the flux."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import numpy as np

from fluxid_cli.inference.prior import BlockValues, ParameterBlock
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.pde.terms import Term

if TYPE_CHECKING:
    from fluxid_cli.config.settings import InferenceSettings


class ModelComponent(Protocol):
    """A block of the prior, and its effect on an ensemble."""

    @property
    def block(self) -> ParameterBlock: ...

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        """Return `ensemble` with this component's effect, at its block's part of θ."""


class TermPrior(ABC):
    """A component that adds one term to the conservation law. `registry.TERMS` lists them."""

    term_type: ClassVar[type[Term]]
    is_nuisance: ClassVar[bool] = False  # whether it is marginalised rather than sampled
    is_optional = False  # whether a fit may drop the term when the data do not show it
    block: ParameterBlock

    @classmethod
    @abstractmethod
    def from_settings(
        cls, settings: "InferenceSettings", flux_model: FluxModel, experiments: Sequence[Experiment]
    ) -> Self | None:
        """Return the prior for these experiments, or None to leave the term out."""

    @abstractmethod
    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        """Return `ensemble` with the term set, at its block's part of θ."""


@dataclass(frozen=True)
class FixedTerm:
    """A term that is held at the values of its one member."""

    term: Term

    @property
    def block(self) -> ParameterBlock:
        return ParameterBlock(self.term.name)

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        return ensemble.set_term(self.term.take(np.zeros(len(ensemble), int)))
