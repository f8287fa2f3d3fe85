"""Gaussian-process priors for a flux, with c scaled to [0, 1] and wave speeds of order 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.inference.prior import (
    MAX_LATENT,
    BlockValues,
    NamedValues,
    ParameterBlock,
    TransformedNormal,
    Uniform,
    build_log_normal,
)

# The correlation at a distance of d correlation lengths.
KERNELS: dict[str, Callable[[Floats], Floats]] = {
    "gaussian": lambda d: np.exp(-(d**2)),
    "matern52": lambda d: (1 + 5**0.5 * d + 5 * d**2 / 3) * np.exp(-(5**0.5) * d),
    "matern32": lambda d: (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d),
}


class _LogNormal(NamedTuple):
    median: float
    log_std: float


# The remaining constants define the adaptive prior. Lengths are fractions of the range of c.

# The sines' domain extends this far beyond each end of the range, so that the flux is not forced
# to zero where they vanish. Heuristic.
_DOMAIN_MARGIN = 0.5
# Standard deviation of the linear trend's slope; small, since the sines add slope too. Heuristic.
_LINEAR_SLOPE_STD = 0.3
# Decay length of the exponential boundary layer at each end of the range. Heuristic.
_BOUNDARY_LAYER_WIDTH = 0.1
# Corner frequency of the Matérn spectrum, which gives a correlation length of about half the range.
_MATERN_FREQUENCY = 3.0
# About √(2π), which gives the smooth process a variance of order 1.
_SMOOTH_SPECTRUM_FACTOR = 2.5
# Limit on the exponent of the smooth spectrum, which keeps every scale positive.
_MAX_SPECTRUM_EXPONENT = 60

# These two hyperpriors span the named flux laws at wave speeds of order 1.
_AMPLITUDE = _LogNormal(median=0.7, log_std=0.7)
_CORRELATION_LENGTH = _LogNormal(median=0.26, log_std=0.2)
# These two are relative to the amplitude. Heuristic.
_ROUGHNESS = _LogNormal(median=0.015, log_std=1.2)
_BOUNDARY_LAYER_SCALE = _LogNormal(median=0.08, log_std=1.2)

# With a polynomial trend (degree > 1). These three were tuned on `make trust`, where a polynomial
# extrapolates best into intervals of c with few observations.
_TREND_SLOPE = _LogNormal(median=1.5, log_std=0.6)
_TREND_DECAY = _LogNormal(median=1.0, log_std=0.4)  # ratio of each term's scale to the previous
_AMPLITUDE_WITH_TREND = _LogNormal(median=0.12, log_std=1.2)
# The boundary layers are then relative to this fraction of the trend's slope. Heuristic.
_BOUNDARY_LAYER_TREND_FRACTION = 0.3

# The jump in wave speed at the kink is `_MAX_KINK_JUMP tanh(core sinh(tail latent))`. These
# heuristic values make it negligible in most draws, and larger than 1 in one draw of 9.
_MAX_KINK_JUMP = 12
_KINK_CORE_SCALE = 0.005
_KINK_TAIL_RATE = 2.2
# Makes the kink's position, (1 + tanh(rate latent)) / 2, nearly uniform.
_KINK_POSITION_RATE = 0.7
# Regularisation of the basis's approximation to a kink, which affects only proposals. Heuristic.
_KINK_FIT_RIDGE = 1e-4
_KINK_FIT_BOUNDARY_LAYER_SCALE = 0.01
# Of the largest eigenvalue of a covariance matrix. Smaller ones are mostly rounding error.
_MIN_RELATIVE_VARIANCE = 1e-12


class GaussianProcess(NamedTuple):
    """A flux prior whose values at `nodes` are `(scales * z) @ basis`, plus an optional kink."""

    block: ParameterBlock  # defines the hyperparameters, z and the scales
    nodes: Floats  # (nodes,): scaled values of c
    basis: Floats  # (modes, nodes)
    compute_kink: Callable[[NamedValues], Floats] | None = None  # returns (members, nodes)

    def evaluate_at_nodes(self, block_values: BlockValues) -> Floats:
        """Return each member's flux at `nodes`, shape (members, nodes)."""
        coefficients = self.block.compute_scales(block_values.hyperparameters) * block_values.z
        fluxes = coefficients @ self.basis
        if self.compute_kink is None:
            return fluxes
        return fluxes + self.compute_kink(block_values.hyperparameters)


def build_paper_process(
    kernel: str, node_count: int, sigma: float, length: float, gamma_range: tuple[float, float]
) -> GaussianProcess:
    """Build the prior f = γ ψ of Evje, Skadsem and Nævdal (2023), with ψ a Gaussian process.

    The paper adds a constant μ to ψ. It is omitted, since no observation and no reported flux
    depends on it.

    Args:
        kernel: The correlation function of ψ, a key of `KERNELS`.
        node_count: The number of nodes, which are the centres of equal cells on [-0.1, 1.1].
        sigma: The standard deviation of ψ.
        length: The correlation length of ψ, in node spacings.
        gamma_range: The bounds of the uniform prior on γ. Equal bounds fix it.
    """
    index = np.arange(node_count)
    covariance = sigma**2 * KERNELS[kernel](abs(index[:, None] - index) / length)
    # The Gaussian kernel's matrix is numerically singular, so it has no Cholesky factor.
    variances, eigenvectors = np.linalg.eigh(covariance)
    retained = np.flatnonzero(variances > _MIN_RELATIVE_VARIANCE * variances[-1])[::-1]
    # Fixing the signs makes a seed give the same draws with any LAPACK.
    signs = np.where(eigenvectors[0, retained] < 0, -1, 1)
    basis = (eigenvectors[:, retained] * signs * np.sqrt(variances[retained])).T

    min_gamma, max_gamma = gamma_range
    if min_gamma == max_gamma:
        block = ParameterBlock("flux", (), retained.size, lambda _: min_gamma)
    else:
        gamma = Uniform("gamma", min_gamma, max_gamma)
        block = ParameterBlock(
            "flux", (gamma,), retained.size, lambda values: values["gamma"][:, None]
        )
    nodes = -0.1 + (index + 0.5) * 1.2 / node_count
    return GaussianProcess(block, nodes, basis)


def build_adaptive_process(
    node_count: int, mode_count: int, hyperprior_scale: float = 1, degree: int = 1
) -> GaussianProcess:
    """Build the prior f = trend + boundary layers + smooth process + rough process + kink.

    Each component has an unknown scale that the data determine, so a smooth flux is not penalised
    for the flexibility that a steep or kinked one needs. The two processes are expanded in one
    basis of sines, in which their spectra add (Solin and Särkkä 2020). The sine of frequency ω has
    the variance

        amplitude² [2.5 length exp(-(length ω)² / 2) + roughness² / (1 + (ω / 3)²)²],

    whose terms are the spectra of a Gaussian and a Matérn 3/2 kernel.

    Args:
        node_count: The number of evenly spaced nodes on [0, 1].
        mode_count: The number of basis functions: `degree` monomials, 2 boundary layers, and sines.
        hyperprior_scale: A multiplier on the log standard deviation of every log-normal hyperprior.
        degree: The degree of the polynomial trend.
    """
    c = np.linspace(0, 1, node_count)
    powers = np.arange(1, degree + 1)
    sine_count = mode_count - degree - 2
    frequencies = np.pi * np.arange(1, sine_count + 1) / (1 + 2 * _DOMAIN_MARGIN)
    rough_scales = 1 / (1 + (frequencies / _MATERN_FREQUENCY) ** 2)

    trend = (c - 0.5) ** powers[:, None] if degree > 1 else c[None]
    boundary_layers = np.exp(-np.array([c, 1 - c]) / _BOUNDARY_LAYER_WIDTH)
    sines = np.sin(np.outer(frequencies, c + _DOMAIN_MARGIN))
    basis = np.vstack([trend, boundary_layers, sines])
    kink_projection = _build_kink_projection(basis, degree, rough_scales)

    def compute_scales(hyperparameters: NamedValues) -> Floats:
        length = hyperparameters["length"][:, None]
        amplitude = hyperparameters["amplitude"][:, None]
        exponent = np.minimum((length * frequencies) ** 2 / 2, _MAX_SPECTRUM_EXPONENT)
        smooth_spectrum = _SMOOTH_SPECTRUM_FACTOR * length * np.exp(-exponent)
        rough_spectrum = (hyperparameters["roughness"][:, None] * rough_scales) ** 2
        sine_scales = amplitude * np.sqrt(smooth_spectrum + rough_spectrum)
        if degree > 1:
            slope = hyperparameters["trend"][:, None]
            trend_scales = slope * hyperparameters["trend_decay"][:, None] ** (powers - 1)
            layer_reference = slope * _BOUNDARY_LAYER_TREND_FRACTION
        else:
            trend_scales = np.full_like(length, _LINEAR_SLOPE_STD)
            layer_reference = amplitude
        layer_scale = layer_reference * hyperparameters["end_bend"][:, None]
        return np.hstack([trend_scales, layer_scale, layer_scale, sine_scales])

    def compute_kink(hyperparameters: NamedValues) -> Floats:
        """Return a hat function that is zero at both ends and whose slope jumps by `kink`."""
        position = hyperparameters["kink_place"][:, None]
        hat = np.maximum(position * (c - 1), (position - 1) * c)
        hat *= hyperparameters["kink"][:, None]
        return hat

    def compute_shift(hyperparameters: NamedValues) -> Floats:
        return compute_kink(hyperparameters) @ kink_projection

    hyperpriors = _build_hyperpriors(hyperprior_scale, degree)
    block = ParameterBlock("flux", hyperpriors, mode_count, compute_scales, compute_shift)
    return GaussianProcess(block, c, basis, compute_kink)


def _build_hyperpriors(hyperprior_scale: float, degree: int) -> tuple[TransformedNormal, ...]:
    """Return the adaptive prior's hyperparameters. Their names label columns in `result.h5`."""

    def build_scaled(name: str, prior: _LogNormal) -> TransformedNormal:
        return build_log_normal(name, prior.median, prior.log_std * hyperprior_scale)

    hyperpriors = [
        build_scaled("amplitude", _AMPLITUDE_WITH_TREND if degree > 1 else _AMPLITUDE),
        build_scaled("length", _CORRELATION_LENGTH),
        build_scaled("roughness", _ROUGHNESS),
        build_scaled("end_bend", _BOUNDARY_LAYER_SCALE),
        TransformedNormal("kink", _transform_kink_jump),
        TransformedNormal("kink_place", _transform_kink_position),
    ]
    if degree > 1:
        hyperpriors.append(build_scaled("trend", _TREND_SLOPE))
        hyperpriors.append(build_scaled("trend_decay", _TREND_DECAY))
    return tuple(hyperpriors)


def _build_kink_projection(basis: Floats, degree: int, rough_scales: Floats) -> Floats:
    """Return the matrix (nodes, modes) that maps a kink to basis coefficients, by ridge regression.

    The penalty on each coefficient is relative to its scale in the rough process.
    """
    layer_scales = np.full(2, _KINK_FIT_BOUNDARY_LAYER_SCALE)
    scales = np.concatenate([np.ones(degree), layer_scales, rough_scales])[:, None]
    design = scales * (basis - basis[:, :1])
    normal_matrix = design @ design.T + _KINK_FIT_RIDGE * np.eye(len(basis))
    return np.linalg.solve(normal_matrix, design).T * scales.T


def _transform_kink_jump(latent: Floats) -> Floats:
    clipped = latent.clip(-MAX_LATENT, MAX_LATENT)
    return _MAX_KINK_JUMP * np.tanh(_KINK_CORE_SCALE * np.sinh(_KINK_TAIL_RATE * clipped))


def _transform_kink_position(latent: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(_KINK_POSITION_RATE * latent)
