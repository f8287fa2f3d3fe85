"""The prior of two relative permeabilities, which give a core's fractional flow and mobility.

c is the injected fluid's saturation, and that fluid is immobile at c_min. With the normalised
saturation s = (c - c_min) / (c_max - c_min - residual), the relative permeabilities are

    kr_injected = end_point_injected k_injected(s)
    kr_displaced = end_point_displaced k_displaced(1 - s)

The solver's tables hold apparent values, as the pressure gauge and the stated pore volume show
them. Reported values are corrected for the gain errors of both.
"""

from typing import NamedTuple

import numpy as np

from fluxid_cli.applications.coreflood.relperm_laws import (
    END_POINT_PRIORS,
    FLUIDS,
    RELPERM_LAWS,
    RESIDUAL_PRIOR,
)
from fluxid_cli.applications.coreflood.two_phase import (
    MobilityCoordinates,
    TwoPhaseProperties,
    add_capillary_pressure,
    build_two_phase_law,
)
from fluxid_cli.arrays import Floats
from fluxid_cli.inference.prior import (
    BlockValues,
    NamedValues,
    ParameterBlock,
    Prior,
    build_log_normal,
)
from fluxid_cli.model.flux.base import UNCONSTRAINED, FluxModel
from fluxid_cli.pde.flux_laws import LawParameter, transform_latents
from fluxid_cli.pde.interpolation import interpolate_tables
from fluxid_cli.pde.terms import ConservationLaw

APPARENT_RESIDUAL = "apparent_residual"  # a key of `Ensemble.parameters`: the tables' residual
# Heuristic: the capillary pressure is steep near both ends, so it needs a fine table.
_NODE_COUNT = 129
# The typical slope of a fractional flow, times the range of c. Heuristic.
_TYPICAL_SLOPE = 2.0
# Log standard deviations. Heuristic. No flood can separate these errors from the curves, so they
# only widen the credible intervals.
_GAIN_LOG_STDS = {"gauge_gain": 0.015, "pore_volume_gain": 0.01}
# In the log of a mobility. Heuristic: a curve is identifiable where the data detect such a bump.
_BUMP_LOG_HEIGHT = 0.5

# A free curve's log local exponent has cosine modes, the j-th with the standard deviation
# amplitude / j. The amplitude is log-normal. All heuristic.
_EXPONENT_MODE_COUNT = 6
_EXPONENT_AMPLITUDE_MEDIAN = 0.35
_EXPONENT_AMPLITUDE_LOG_STD = 0.8
_LOG_EXPONENT_FACTOR_BOUNDS = -4, 3
_EXPONENT_KNOTS = np.linspace(0, 1, 65)  # values of s, between which the local exponent is constant
_MODE_NUMBERS = np.arange(1, 1 + _EXPONENT_MODE_COUNT)
_EXPONENT_BASIS = np.cos(
    np.pi * np.outer(_MODE_NUMBERS, (_EXPONENT_KNOTS[1:] + _EXPONENT_KNOTS[:-1]) / 2)
)


class CoreProperties(NamedTuple):
    """The rock and its fluids, in the model's units of length, time and pressure.

    Attributes:
        mobilities: k / (φ μ) of the injected and of the displaced fluid.
        capillary_table: Values of c and of Pc, or None to infer Pc.
        leverett_scale: σ / sqrt(k / φ), the typical size of Pc in such a rock.
        water: Which fluid is water, `injected` or `displaced`.
    """

    mobilities: tuple[float, float]
    capillary_table: tuple[Floats, Floats] | None
    leverett_scale: float
    water: str = "injected"


class RelativePermeabilityModel(FluxModel):
    """Two curves k(s) from a law in `RELPERM_LAWS`, or two free curves.

    A free curve is Corey's with a local exponent d log k / d log s that varies with s. That
    exponent is positive, so the curve is monotone.

    The block's z holds the latents of the law's parameters, then those of the two gain errors, and
    for free curves the modes of each fluid's exponent.
    """

    has_shape_constraints = True
    is_nonparametric = False
    has_local_optima = False  # production and pressure drop are smooth, even across a shock
    max_solve_cost = 5e5  # its few parameters need fewer solves than a Gaussian process

    def __init__(self, law_name: str, core: CoreProperties, c_range: tuple[float, float]) -> None:
        c_span = np.ptp(c_range)
        relative_nodes = np.linspace(0, 1, _NODE_COUNT)
        speed = _TYPICAL_SLOPE / c_span
        super().__init__(relative_nodes, c_range, speed, UNCONSTRAINED, is_closed=False)
        self.core = core
        self._is_free = law_name == "free"
        self._law = RELPERM_LAWS.get(law_name, RELPERM_LAWS["corey"])
        self._parameters = {
            f"{fluid}_{name}": prior
            for fluid in FLUIDS
            for name, prior in self._law.parameters.items()
        }
        self._parameters |= END_POINT_PRIORS | {"residual": RESIDUAL_PRIOR.scale_by(c_span)}
        self._latent_count = len(self._parameters) + len(_GAIN_LOG_STDS)
        if self._is_free:
            self.block = _build_free_block(self._latent_count)
        else:
            self.block = ParameterBlock("flux", (), self._latent_count)

    # From parameters to tables.

    def build_law(self, block_values: BlockValues) -> ConservationLaw:
        """Return the fractional flow and the total mobility, without capillary pressure."""
        parameters = transform_latents(self._parameters, block_values.z)
        s = self.normalize_saturation(parameters["residual"])
        coefficients = self.block.compute_scales(block_values.hyperparameters) * block_values.z
        injected_modes, displaced_modes = np.split(coefficients[:, self._latent_count :], 2, axis=1)
        return build_two_phase_law(
            self._compute_mobility("injected", s, parameters, injected_modes),
            self._compute_mobility("displaced", 1 - s, parameters, displaced_modes),
        )

    def evaluate_at_nodes(self, block_values: BlockValues) -> Floats:
        return self.build_law(block_values).flux

    def normalize_saturation(self, residual: Floats) -> Floats:
        """Return s (members, nodes), clipped to [0, 1], for residual saturations (members,)."""
        c_min, c_max = self.c_range
        return ((self.nodes - c_min) / (c_max - c_min - residual[:, None])).clip(0, 1)

    def _compute_mobility(
        self, fluid: str, s: Floats, parameters: NamedValues, exponent_coefficients: Floats
    ) -> Floats:
        """Return one fluid's mobility (members, nodes), at its own normalised saturation `s`."""
        values = {name: parameters[f"{fluid}_{name}"][:, None] for name in self._law.parameters}
        if self._is_free:
            factor = _compute_exponent_factor(exponent_coefficients, s)
            curve = self._law.evaluate_curve(s, exponent=values["exponent"] * factor)
            # Interpolating the exponent leaves small oscillations where a curve is nearly flat.
            running_extremum = np.maximum if fluid == "injected" else np.minimum
            curve = running_extremum.accumulate(curve, axis=1)
        else:
            curve = self._law.evaluate_curve(s, **values)
        single_phase_mobility = self.core.mobilities[FLUIDS.index(fluid)]
        return single_phase_mobility * parameters[f"{fluid}_end_point"][:, None] * curve

    # For the optimiser, the sampler and the identifiability test.

    def draw_start_points(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw the law's parameters from the prior, with no gain errors and constant exponents."""
        prior = Prior(self.block)
        theta = np.tile(prior.get_initial_point(), (count, 1))
        parameter_count = len(self._parameters)
        prior.get_modes(theta)[:, :parameter_count] = rng.standard_normal((count, parameter_count))
        return theta

    def build_surrogate_coordinates(
        self, centre: ConservationLaw, length: float
    ) -> MobilityCoordinates:
        return MobilityCoordinates(centre, self.nodes)

    def perturb_law(self, law: ConservationLaw, bumps: Floats) -> ConservationLaw:
        """Raise and lower each fluid's mobility in turn, because both must be identifiable."""
        properties = law.require_term(TwoPhaseProperties)
        factors = np.exp(_BUMP_LOG_HEIGHT * bumps)
        ones = np.ones(bumps.shape)
        injected = np.vstack([ones[:1], factors, 1 / factors, ones, ones]) * law.flux
        displaced = np.vstack([ones[:1], ones, ones, factors, 1 / factors]) * (1 - law.flux)
        perturbed = build_two_phase_law(
            injected / properties.inverse_mobility, displaced / properties.inverse_mobility
        )
        pc = properties.capillary_pressure.repeat(len(perturbed), axis=0)
        return add_capillary_pressure(perturbed, self.nodes, pc)

    # For the result.

    def get_parameters(self) -> dict[str, LawParameter]:
        return {} if self._is_free else self._parameters

    def compute_parameter_values(self, block_values: BlockValues) -> NamedValues:
        """Return the apparent residual, the gain errors, and a named law's corrected parameters."""
        parameters = transform_latents(self._parameters, block_values.z)
        gains = {
            name: np.exp(log_std * block_values.z[:, column])
            for column, (name, log_std) in enumerate(_GAIN_LOG_STDS.items(), len(self._parameters))
        }
        common_values = {APPARENT_RESIDUAL: parameters["residual"], **gains}
        if self._is_free:
            return common_values

        c_span = np.ptp(self.c_range)
        mobile_range = (c_span - parameters["residual"]) / gains["pore_volume_gain"]
        parameters["residual"] = (c_span - mobile_range).clip(0)
        for name in END_POINT_PRIORS:
            parameters[name] = parameters[name] * gains["gauge_gain"]
        return common_values | parameters

    def evaluate_on_grid(self, fluxes: Floats, parameters: NamedValues) -> Floats:
        """Interpolate any tables (members, nodes) at the true saturations in `grid`."""
        c_min, c_max = self.c_range
        apparent_c = c_min + (self.grid - c_min) * parameters["pore_volume_gain"][:, None]
        apparent_c[:, -1] = c_max
        return interpolate_tables(self.nodes, fluxes, apparent_c.clip(max=c_max))

    def correct_c(self, c: Floats, parameters: NamedValues) -> Floats:
        """Convert apparent saturations (members,) to true ones."""
        c_min, c_max = self.c_range
        return (c_min + (c - c_min) / parameters["pore_volume_gain"]).clip(max=c_max)

    def compute_relative_permeabilities(
        self, law: ConservationLaw, parameters: NamedValues
    ) -> list[Floats]:
        """Return the corrected kr of the injected and the displaced fluid, each (members, grid)."""
        inverse_mobility = law.require_term(TwoPhaseProperties).inverse_mobility
        total_mobility = parameters["gauge_gain"][:, None] / inverse_mobility
        fractional_flows = law.flux, 1 - law.flux
        injected, displaced = (
            self.evaluate_on_grid(fraction * total_mobility / mobility, parameters).clip(0)
            for fraction, mobility in zip(fractional_flows, self.core.mobilities, strict=True)
        )
        displaced[:, -1] = 0  # removes rounding error
        return [injected, displaced]


def _build_free_block(latent_count: int) -> ParameterBlock:
    """Return a block of `latent_count` standard normal latents, and both exponents' modes."""
    amplitudes = tuple(
        build_log_normal(f"{fluid}_bend", _EXPONENT_AMPLITUDE_MEDIAN, _EXPONENT_AMPLITUDE_LOG_STD)
        for fluid in FLUIDS
    )

    def compute_scales(hyperparameters: NamedValues) -> Floats:
        mode_scales = [hyperparameters[prior.name][:, None] / _MODE_NUMBERS for prior in amplitudes]
        return np.hstack([np.ones((len(mode_scales[0]), latent_count)), *mode_scales])

    mode_count = latent_count + len(FLUIDS) * _EXPONENT_MODE_COUNT
    return ParameterBlock("flux", amplitudes, mode_count, compute_scales)


def _compute_exponent_factor(coefficients: Floats, s: Floats) -> Floats:
    """Return the factor m(s) for which k = s^(n m(s)) has the local exponent n exp(g(s)).

    m(s) is the mean of exp(g) over log s, from s to 1, and g is a cosine series.

    Args:
        coefficients: Those of g, (members, modes).
        s: Normalised saturations, (members, nodes).
    """
    local_factors = np.exp((coefficients @ _EXPONENT_BASIS).clip(*_LOG_EXPONENT_FACTOR_BOUNDS))
    # The first interval, which is infinite in log s, is left out.
    log_widths = np.diff(np.log(_EXPONENT_KNOTS[1:]))
    integrals = (local_factors[:, :0:-1] * log_widths[::-1]).cumsum(axis=1)[:, ::-1]
    interior_means = integrals / -np.log(_EXPONENT_KNOTS[1:-1])
    means = np.hstack([interior_means[:, :1], interior_means, local_factors[:, -1:]])
    return interpolate_tables(_EXPONENT_KNOTS, means, s)
