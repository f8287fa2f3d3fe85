"""The flux as a named law with unknown parameters."""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.prior import BlockValues, NamedValues, ParameterBlock
from fluxid_cli.model.flux.base import UNCONSTRAINED, FluxModel
from fluxid_cli.pde.flux_laws import FluxLaw, LawParameter, extrapolate_flux, transform_latents


class ParametricFlux(FluxModel):
    """A `FluxLaw`, each of whose parameters is a transform of one standard normal latent."""

    has_shape_constraints = True
    is_nonparametric = False

    def __init__(
        self,
        law: FluxLaw,
        relative_nodes: Floats,
        c_range: tuple[float, float],
        speed: float,
        is_closed: bool = False,
    ) -> None:
        super().__init__(relative_nodes, c_range, speed, UNCONSTRAINED, is_closed)
        self.law = law
        self.block = ParameterBlock("flux", (), len(law.parameters))

    def get_parameters(self) -> dict[str, LawParameter]:
        scales = self.law.get_parameter_scales(self.c_range, self.speed)
        return {name: prior.scale_by(scales[name]) for name, prior in self.law.parameters.items()}

    def compute_parameter_values(self, block_values: BlockValues) -> NamedValues:
        return transform_latents(self.get_parameters(), block_values.z)

    def evaluate_law(self, c: Floats, parameters: NamedValues) -> Floats:
        """Return f(c) from the law's formula, shape (members, len(c))."""
        columns = {name: parameters[name][:, None] for name in self.law.parameters}
        return self.law.evaluate_flux(c, self.c_range, **columns)

    def evaluate_at_nodes(self, block_values: BlockValues) -> Floats:
        parameters = self.compute_parameter_values(block_values)
        evaluate_flux = extrapolate_flux(lambda c: self.evaluate_law(c, parameters), *self.c_range)
        fluxes = evaluate_flux(self.nodes)
        # c_min may lie between two nodes, so the table is shifted to equal the formula there.
        interpolated_at_c_min = fluxes @ self._grid_weights[:, :1]
        exact_at_c_min = self.evaluate_law(self.grid[:1], parameters)
        return self._close_upper_end(fluxes - interpolated_at_c_min + exact_at_c_min)

    def evaluate_on_grid(self, fluxes: Floats, parameters: NamedValues) -> Floats:
        """Prefer the formula, whose credible interval can be narrower than the table's error."""
        if self.is_closed:
            return self.interpolate_to_grid(fluxes)
        return self.evaluate_law(self.grid, parameters)

    def draw_start_points(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.standard_normal((count, self.block.mode_count))
