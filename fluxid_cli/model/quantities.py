"""The posterior of the flux, as applications need it to derive engineering quantities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.model.flux.parametric import ParametricFlux
from fluxid_cli.pde.flux_laws import MAX_LATENT

# Values of c at which peaks and fronts are searched for: four per step of the reporting grid.
EVALUATION_POINT_COUNT = 801
# Fraction of the range of c. Heuristic: this close to an identifiable interval counts as inside.
IDENTIFIABILITY_MARGIN = 0.03
# Heuristic: a parameter is identifiable if the data reduce its prior std at least to this fraction.
MAX_POSTERIOR_PRIOR_STD_RATIO = 0.5
# Points of the table that inverts a parameter's transform, 0.05 standard deviations apart.
_LATENT_POINT_COUNT = 241
# Observations of these dimensions depend on f itself, and not only on f'.
_ABSOLUTE_FLUX_DIMENSIONS = frozenset({"flux", "velocity", "amount"})


class DerivedQuantity(NamedTuple):
    """The posterior draws of one engineering quantity."""

    draws: Floats  # (members,), in model units
    dimension: str  # a key of the result's `units`
    is_identifiable: bool  # whether the data determine it, rather than the prior


@dataclass(frozen=True)
class FluxPosterior:
    """The posterior draws of a fit, in model units.

    Attributes:
        identifiable_mask: Where on `flux_model.grid` the data determine f.
        experiments: The training parts of the fitted experiments.
    """

    flux_model: FluxModel
    ensemble: Ensemble
    identifiable_mask: Mask
    experiments: Sequence[Experiment]

    @cached_property
    def c(self) -> Floats:
        """Evenly spaced values across the range of c, (points,)."""
        return np.linspace(*self.flux_model.c_range, EVALUATION_POINT_COUNT)

    @cached_property
    def f(self) -> Floats:
        """The flux at `c`, (members, points)."""
        return self.evaluate_flux(self.c)

    @property
    def is_parametric(self) -> bool:
        """Whether f has a formula, which is exact between the nodes and beyond the range of c."""
        return isinstance(self.flux_model, ParametricFlux)

    def evaluate_flux(self, c: Floats) -> Floats:
        """Return f(c), shape (members, len(c)), from the law's formula or else from the tables."""
        if isinstance(self.flux_model, ParametricFlux):
            return self.flux_model.evaluate_law(c, self.ensemble.parameters)
        nodes = self.flux_model.nodes
        return np.array([np.interp(c, nodes, table) for table in self.ensemble.law.flux])

    def is_identifiable_at(self, c: Floats | float) -> bool:
        """Return whether the data determine f near c, or near most of an array of draws of c."""
        identifiable_c = self.flux_model.grid[self.identifiable_mask]
        distances = abs(np.reshape(c, (-1, 1)) - identifiable_c).min(axis=1, initial=np.inf)
        max_distance = IDENTIFIABILITY_MARGIN * np.ptp(self.flux_model.c_range)
        return bool(np.median(distances) <= max_distance)

    @cached_property
    def is_offset_identifiable(self) -> bool:
        """Whether the data determine the additive constant of f.

        Readings of c determine only f', so they must reach the low end of the range, where f is
        known. Measured flows, speeds and totals determine the constant directly.
        """
        dimensions = {
            operator.dimension
            for experiment in self.experiments
            for operator in experiment.observations.operators
        }
        return bool(dimensions & _ABSOLUTE_FLUX_DIMENSIONS) or self.is_identifiable_at(self.c[0])


QuantityFunction = Callable[[FluxPosterior], dict[str, DerivedQuantity]]


def compute_law_parameters(posterior: FluxPosterior) -> dict[str, DerivedQuantity]:
    """Return the parameters of a named law. A free flux has none.

    Identifiability is judged on each parameter's latent variable, whose prior std is 1.
    """
    latents = np.linspace(-MAX_LATENT, MAX_LATENT, _LATENT_POINT_COUNT)
    quantities = {}
    for name, parameter in posterior.flux_model.get_parameters().items():
        draws = posterior.ensemble.parameters[name]
        latent_std = np.interp(draws, np.sort(parameter.transform(latents)), latents).std()
        dimension = "velocity" if parameter.dimension == "speed" else parameter.dimension
        is_identifiable = latent_std < MAX_POSTERIOR_PRIOR_STD_RATIO
        quantities[name] = DerivedQuantity(draws, dimension, is_identifiable)
    return quantities


def generate_golden_sequence(count: int) -> Floats:
    """Return multiples of the golden ratio modulo 1, any run of which covers [0, 1) evenly."""
    return (0.5 + (5**0.5 - 1) / 2 * np.arange(count)) % 1
