"""Wavelet denoising of a measured series."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from fluxid_cli.arrays import Floats

# This low-pass filter preserves cubics, so it does not flatten a resolved wave.
_LOW_PASS_TAPS = np.array([-1, 4, 10, 4, -1]) / 16
_MOVING_AVERAGE_TAPS = np.full(5, 0.2)
_MAX_LEVELS = 5  # of the transform: plateaus of up to 100 readings come out flat
_NOISE_THRESHOLD = 2.5  # times the noise energy, below which a detail is removed; heuristic
_TINY = 1e-300  # prevents division by zero


def build_denoising_filter(values: Floats, noise_std: float) -> Callable[[Floats], Floats]:
    """Build a linear filter that keeps the detail that `values` have in excess of their noise.

    It applies a Wiener gain, max(1 - threshold * noise energy / local energy, 0), at each level
    and position of a shift-invariant wavelet transform (Coifman and Donoho 1995).

    Args:
        values: The series that determines the gains, (readings,), treated as evenly spaced.
        noise_std: The standard deviation of its white noise, in the unit of `values`.

    Returns:
        A function that filters an array (..., readings) along its last axis.
    """
    level_count = min(int(np.log2(max(values.size / 3, 1))), _MAX_LEVELS)
    impulse = np.eye(1, 8 * 2**level_count, 4 * 2**level_count)[0]
    impulse_responses = _compute_details(impulse, level_count)
    gains = []
    for level, detail in enumerate(_compute_details(values, level_count)):
        local_energy = _apply_filter(detail**2, _MOVING_AVERAGE_TAPS, 2**level, "even")
        threshold = _NOISE_THRESHOLD * noise_std**2 * (impulse_responses[level] ** 2).sum()
        gains.append(np.maximum(1 - threshold / (local_energy + _TINY), 0))

    def denoise(series: Floats) -> Floats:
        details = _compute_details(series, level_count)
        removed = sum((1 - gain) * detail for gain, detail in zip(gains, details, strict=True))
        return series - removed

    return denoise


def _compute_details(values: Floats, level_count: int) -> list[Floats]:
    """Return the detail coefficients of the undecimated wavelet transform, finest level first."""
    details: list[Floats] = []
    for level in range(level_count):
        approximation = _apply_filter(values, _LOW_PASS_TAPS, 2**level, "odd")
        details.append(values - approximation)
        values = approximation
    return details


def _apply_filter(
    values: Floats, taps: Floats, stride: int, reflection: Literal["even", "odd"]
) -> Floats:
    """Convolve the last axis with five symmetric `taps` that are `stride` samples apart."""
    pad_widths = [(0, 0)] * (values.ndim - 1) + [(2 * stride, 2 * stride)]
    padded = np.pad(values, pad_widths, "reflect", reflect_type=reflection)
    size = values.shape[-1]
    shifted = [padded[..., tap * stride :][..., :size] for tap in range(taps.size)]
    return np.tensordot(taps, shifted, 1)
