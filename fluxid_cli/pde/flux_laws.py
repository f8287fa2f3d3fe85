"""Parametric flux laws and the priors of their parameters.

`FLUX_LAWS` is the registry for both the laws that are fitted and the true fluxes of simulations.
Priors are stated in *prior units*, in which the typical wave speed and the largest |c| are 1.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats

Dimension = Literal["speed", "c", "1/c", ""]
# In standard deviations. The prior has negligible mass beyond it, and no law overflows within it.
MAX_LATENT = 6
_MIN_DIVISOR = 1e-300  # prevents 0 / 0


class LawParameter(NamedTuple):
    """The prior of one parameter of a law.

    Attributes:
        transform: Maps a standard normal latent variable to the parameter, in prior units.
        dimension: Selects the scale from prior units to the user's. It is "" if there is none.
        bounds: (lower, upper) if the user has set them, and empty otherwise.
    """

    transform: Callable[[Floats], Floats]
    dimension: Dimension = ""
    bounds: tuple[float, ...] = ()

    def scale_by(self, factor: float) -> "LawParameter":
        """Return the prior of `factor` times this parameter."""
        return self._replace(transform=lambda latent: factor * self.transform(latent))


def transform_latents(parameters: dict[str, LawParameter], latents: Floats) -> dict[str, Floats]:
    """Return each parameter's values, shape (members,), from the leading columns of `latents`."""
    columns = latents.clip(-MAX_LATENT, MAX_LATENT).T
    return {
        name: parameter.transform(column)
        for (name, parameter), column in zip(parameters.items(), columns, strict=False)
    }


class FluxLaw(NamedTuple):
    """A parametric family of fluxes.

    Attributes:
        flux: f(c, **parameters).
        parameters: The priors, in the order of their latent variables.
        truth_bounds: The config keys of the law as a simulation's true flux, with their bounds.
        build_truth_parameters: Maps the values of those keys to the parameters, in prior units.
        spans_range: Whether `flux` takes c normalised to [0, 1] over `c_range`, instead of c.
    """

    flux: Callable[..., Floats]
    parameters: dict[str, LawParameter]
    truth_bounds: dict[str, tuple[float, float]] = {}  # noqa: RUF012
    build_truth_parameters: Callable[..., dict[str, float]] = dict
    spans_range: bool = False

    def evaluate_flux(
        self, c: Floats, c_range: tuple[float, float], **values: Floats | float
    ) -> Floats:
        """Return f(c) for the parameters' `values`. All are in the user's units."""
        if not self.spans_range:
            return self.flux(c, **values)
        c_min, c_max = c_range
        c_span = c_max - c_min
        return c_span * self.flux(((c - c_min) / c_span).clip(0, 1), **values)

    def get_parameter_scales(self, c_range: tuple[float, float], speed: float) -> dict[str, float]:
        """Return each parameter's factor from prior units to the user's, at a typical `speed`."""
        c_scale = max(map(abs, c_range))
        scales = {"speed": speed, "c": c_scale, "1/c": 1 / c_scale, "": 1.0}
        return {name: scales[parameter.dimension] for name, parameter in self.parameters.items()}


def compute_linear_flux(c: Floats, speed: Floats) -> Floats:
    """Return f = speed c, the flux of a passive tracer."""
    return speed * c


def compute_greenshields_flux(c: Floats, free_speed: Floats, jam_density: Floats) -> Floats:
    """Return the traffic flux of Greenshields (1935), whose speed falls linearly with density."""
    return free_speed * c * np.maximum(1 - c / jam_density, 0)


def compute_triangular_flux(
    c: Floats, free_speed: Floats, jam_density: Floats, wave_speed: Floats
) -> Floats:
    """Return the traffic flux of Newell (1993). The congested `wave_speed` is negative."""
    return np.minimum(free_speed * c, wave_speed * np.minimum(c - jam_density, 0))


def compute_vesilind_flux(c: Floats, v0: Floats, k: Floats) -> Floats:
    """Return the settling flux of Vesilind (1968), f = -v0 c exp(-k c), with x upward."""
    return -v0 * c * np.exp(-k * c)


def compute_richardson_zaki_flux(c: Floats, v0: Floats, c_max: Floats, exponent: Floats) -> Floats:
    """Return the settling flux of Richardson and Zaki (1954), with x upward."""
    return -v0 * c * np.maximum(1 - c / c_max, 0) ** exponent


def compute_corey_flux(
    c: Floats, speed: Floats, exponent: Floats, viscosity_ratio: Floats
) -> Floats:
    """Return the fractional flow with Corey's (1954) relative permeabilities, times `speed`.

    f = speed cⁿ / (cⁿ + (1 - c)ⁿ / M), for the saturation 0 <= c <= 1, n = `exponent` and
    M = `viscosity_ratio`, the displaced fluid's viscosity over the injected fluid's.
    """
    return speed * _compute_fractional_flow(c**exponent, (1 - c) ** exponent, viscosity_ratio)


def compute_let_flux(
    c: Floats, speed: Floats, lower: Floats, elevation: Floats, top: Floats, viscosity_ratio: Floats
) -> Floats:
    """Return the fractional flow with the same LET curve for both fluids, times `speed`."""
    injected = compute_let_curve(c, lower, elevation, top)
    displaced = compute_let_curve(1 - c, lower, elevation, top)
    return speed * _compute_fractional_flow(injected, displaced, viscosity_ratio)


def compute_let_curve(s: Floats, lower: Floats, elevation: Floats, top: Floats) -> Floats:
    """Return the relative permeability of Lomeland, Ebeltoft and Thomas (2005).

    k = sᴸ / (sᴸ + E (1 - s)ᵀ), for the saturation 0 <= s <= 1, L = `lower`, E = `elevation` and
    T = `top`.
    """
    return s**lower / (s**lower + elevation * (1 - s) ** top + _MIN_DIVISOR)


def _compute_fractional_flow(
    injected: Floats, displaced: Floats, viscosity_ratio: Floats
) -> Floats:
    """Return Buckley and Leverett's (1942) fractional flow for two relative permeabilities."""
    return injected / (injected + displaced / viscosity_ratio + _MIN_DIVISOR)


def compute_displacement_flux(
    c: Floats, speed: Floats, chi: Floats, viscosity_ratio: Floats
) -> Floats:
    """Return the flux of one fluid displacing another in a channel (Evje, Skadsem, Nævdal 2023).

    Args:
        c: The volume fraction of the displacing fluid, 0 <= c <= 1.
        speed: The mean velocity, which equals f(1).
        chi: χ, the ratio of buoyant to viscous stress.
        viscosity_ratio: M, the displaced fluid's viscosity over the displacing fluid's.
    """
    m = viscosity_ratio
    viscous = c * (3 + (2 * m - 3) * c**2) / 2
    buoyant = chi / 48 * c**2 * (1 - c) ** 3 * (3 + (4 * m - 3) * c)
    return speed * (viscous + buoyant) / (1 + (m - 1) * c**3)


def build_log_normal_parameter(
    median: float, log_std: float, dimension: Dimension = "", lower_bound: float = 0
) -> LawParameter:
    """Build the prior lower_bound + (median - lower_bound) exp(log_std z), with z ~ N(0, 1).

    If `median` is below `lower_bound`, the prior is mirrored and that bound is an upper one.
    """
    return LawParameter(
        lambda latent: lower_bound + (median - lower_bound) * np.exp(log_std * latent), dimension
    )


# All priors below are heuristic and in prior units. The typical speed is estimated from the waves
# in the data, and a law's speed parameter is often several times that.
_SIGNED_SPEED = LawParameter(lambda latent: np.sinh(1.8 * latent), "speed")
_FREE_SPEED = build_log_normal_parameter(2.5, 1.0, "speed")
_MAX_CONCENTRATION = build_log_normal_parameter(1.2, 0.6, "c")
_VISCOSITY_RATIO = build_log_normal_parameter(1, 1.3)
_VISCOSITY_RATIO_BOUNDS = (1e-3, 1e3)


def _add_unit_speed(**values: float) -> dict[str, float]:
    return {"speed": 1, **values}


FLUX_LAWS = {
    "linear": FluxLaw(
        compute_linear_flux,
        parameters={"speed": _SIGNED_SPEED},
        build_truth_parameters=_add_unit_speed,
    ),
    "greenshields": FluxLaw(
        compute_greenshields_flux,
        parameters={"free_speed": _FREE_SPEED, "jam_density": _MAX_CONCENTRATION},
        build_truth_parameters=lambda: {"free_speed": 1, "jam_density": 1},
    ),
    "triangular": FluxLaw(
        compute_triangular_flux,
        parameters={
            "free_speed": _FREE_SPEED,
            "jam_density": _MAX_CONCENTRATION,
            "wave_speed": build_log_normal_parameter(-0.8, 0.9, "speed"),
        },
        truth_bounds={"peak": (1e-9, 1 - 1e-9)},
        build_truth_parameters=lambda peak: {
            "free_speed": 1,
            "jam_density": 1,
            "wave_speed": peak / (peak - 1),
        },
    ),
    "vesilind": FluxLaw(
        compute_vesilind_flux,
        parameters={"v0": _SIGNED_SPEED, "k": build_log_normal_parameter(4, 0.9, "1/c")},
        truth_bounds={"decay": (0, 50)},
        build_truth_parameters=lambda decay: {"v0": 1, "k": decay},
    ),
    "richardson_zaki": FluxLaw(
        compute_richardson_zaki_flux,
        parameters={
            "v0": _SIGNED_SPEED,
            "c_max": _MAX_CONCENTRATION,
            "exponent": build_log_normal_parameter(4, 0.8, lower_bound=0.5),
        },
        truth_bounds={"exponent": (1, 50)},
        build_truth_parameters=lambda exponent: {"v0": -1, "c_max": 1, "exponent": exponent},
    ),
    "corey": FluxLaw(
        compute_corey_flux,
        parameters={
            "speed": _SIGNED_SPEED,
            "exponent": build_log_normal_parameter(2.4, 0.8, lower_bound=0.9),
            "viscosity_ratio": _VISCOSITY_RATIO,
        },
        truth_bounds={"exponent": (1, 20), "viscosity_ratio": _VISCOSITY_RATIO_BOUNDS},
        build_truth_parameters=_add_unit_speed,
        spans_range=True,
    ),
    "let": FluxLaw(
        compute_let_flux,
        parameters={
            "speed": _SIGNED_SPEED,
            "lower": build_log_normal_parameter(2.4, 0.7, lower_bound=0.9),
            "elevation": build_log_normal_parameter(2, 1.0),
            "top": build_log_normal_parameter(1.4, 0.6, lower_bound=0.4),
            "viscosity_ratio": _VISCOSITY_RATIO,
        },
        truth_bounds={
            "lower": (1, 20),
            "elevation": (1e-3, 1e3),
            "top": (0.5, 20),
            "viscosity_ratio": _VISCOSITY_RATIO_BOUNDS,
        },
        build_truth_parameters=_add_unit_speed,
        spans_range=True,
    ),
    "displacement": FluxLaw(
        compute_displacement_flux,
        parameters={
            "speed": _SIGNED_SPEED,
            "chi": LawParameter(lambda latent: 150 * np.sinh(latent)),
            "viscosity_ratio": _VISCOSITY_RATIO,
        },
        truth_bounds={"chi": (-1e100, 1e100), "viscosity_ratio": _VISCOSITY_RATIO_BOUNDS},
        build_truth_parameters=_add_unit_speed,
        spans_range=True,
    ),
}


def extrapolate_flux(
    flux: Callable[[Floats], Floats], c_min: float, c_max: float
) -> Callable[..., Floats]:
    """Return `flux` extended quadratically beyond [c_min, c_max], where the outer nodes may lie.

    At the distance h beyond a limit b, the result is 3 f(b) - 3 f(b ∓ h) + f(b ∓ 2 h), from the
    parabola through b and two points inside the range.
    """

    def evaluate_extended_flux(c: Floats) -> Floats:
        clipped = c.clip(c_min, c_max)
        is_inside = c == clipped
        if is_inside.all():
            return flux(c)
        near, far = (flux((clipped + k * (clipped - c)).clip(c_min, c_max)) for k in (1, 2))
        clipped_flux = flux(clipped)
        return np.where(is_inside, clipped_flux, 3 * clipped_flux - 3 * near + far)

    return evaluate_extended_flux
