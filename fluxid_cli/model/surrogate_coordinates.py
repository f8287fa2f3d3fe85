"""Coordinates of a conservation law in which observations are nearly linear.

The surrogate likelihood (`estimation/surrogate.py`) linearises the forward model in these rather
than in θ, whose map to the law is far from linear but cheap to evaluate.
"""

from typing import Protocol

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.pde.terms import Coefficient, ConservationLaw, Diffusion, Flux

# The basis is as fine as the default priors of f and D.
_FLUX_MODE_COUNT = 24
_DIFFUSION_KNOT_COUNT = 6
# Finite-difference steps of about a credible interval's width.
_FLUX_STEP = 0.02  # fraction of the wave speeds
_LOG_DIFFUSION_STEP = 0.2
# Fraction of (speed × length). Below it, data respond to D itself, and above it to log D.
_LINEAR_DIFFUSION_LIMIT = 1e-3


class SurrogateCoordinates(Protocol):
    """A coordinate system around one member."""

    steps: Floats  # (count, coordinates): small steps that span the posterior's variation

    def compute_coordinates(self, law: ConservationLaw) -> Floats:
        """Return the coordinates (members, coordinates) of `law`."""

    def build_law(self, coordinates: Floats, template: ConservationLaw) -> ConservationLaw:
        """Return the nearest solvable law. Terms without coordinates come from `template`."""


class FluxDiffusionCoordinates:
    """The total f and log(1 + D / D₀) at the nodes. A constant step takes up the offset of f."""

    def __init__(self, centre: ConservationLaw, nodes: Floats, diffusion_scale: float) -> None:
        self._nodes = nodes
        self._linear_limit = _LINEAR_DIFFUSION_LIMIT * diffusion_scale
        coefficients = centre.compute_coefficients(nodes)
        increments = np.diff(coefficients[Coefficient.FLUX][0])
        amplitude = _FLUX_STEP * (increments.std() + abs(increments.mean())) * nodes.size
        u = np.linspace(0, 1, nodes.size)
        frequencies = np.pi * np.arange(1, min(_FLUX_MODE_COUNT, nodes.size // 2))[:, None]
        sines = np.sin(frequencies * u) / frequencies
        self.steps = amplitude * np.vstack([np.ones(u.size), u, sines])
        if Coefficient.DIFFUSION in coefficients:
            hats = _LOG_DIFFUSION_STEP * build_hat_basis(_DIFFUSION_KNOT_COUNT, nodes.size)
            self.steps = np.block([[self.steps, 0 * self.steps], [0 * hats, hats]])

    def compute_coordinates(self, law: ConservationLaw) -> Floats:
        coefficients = law.compute_coefficients(self._nodes)
        flux = coefficients[Coefficient.FLUX]
        if Coefficient.DIFFUSION not in coefficients:
            return flux
        return np.hstack([flux, np.log1p(coefficients[Coefficient.DIFFUSION] / self._linear_limit)])

    def build_law(self, coordinates: Floats, template: ConservationLaw) -> ConservationLaw:
        flux, log_diffusion = np.split(coordinates, [self._nodes.size], axis=1)
        diffusion = self._linear_limit * np.expm1(log_diffusion.clip(0))
        # The coordinates are totals, of which the template's other terms supply a part.
        other_terms = template.remove_term(Flux).remove_term(Diffusion).terms
        supplied = ConservationLaw(other_terms).compute_coefficients(self._nodes)
        flux = flux - supplied.get(Coefficient.FLUX, 0.0)
        diffusion = diffusion - supplied.get(Coefficient.DIFFUSION, 0.0)
        law = ConservationLaw.from_tables(flux, diffusion if diffusion.size else None)
        return ConservationLaw((*law.terms, *other_terms))


def build_hat_basis(knot_count: int, node_count: int) -> Floats:
    """Return the piecewise linear basis (knots, nodes) on evenly spaced knots."""
    distances = np.linspace(0, knot_count - 1, node_count) - np.arange(knot_count)[:, None]
    return np.maximum(1 - abs(distances), 0)
