"""Space-time kriging of a travelling disturbance, one temporal frequency at a time.

The field is the sum of a primary and a secondary wave. At angular frequency w, the coherence of
two positions a distance d apart is

    C(d, w) = (W1 + r(w) W2) / (1 + r(w)),    Wk = exp(-|d| decay_k(w) - i w d slowness_k),

where r is the ratio of the waves' powers and each decay rate grows with w. Each sensor adds
independent noise (the nugget). Distances are fractions of the span of the sensors, and times are
counted in steps of the record.

The covariance parameters are transforms of standard normal latents. The coefficients of these
transforms define the prior, and are heuristic.
"""

from typing import NamedTuple

import numpy as np

from fluxid_cli.arrays import Floats

_PADDING_DECAY_STEPS = 10  # e-folding time of a record's end values in its padding; heuristic
_REFERENCE_FREQUENCY = 0.2  # rad/step, the pivot of the power law r(w); heuristic
_FREQUENCY_OFFSET = 0.02  # rad/step, keeps r(0) finite and positive; heuristic
_JITTER = 1e-9  # relative to the signal's variance, keeps the covariance invertible
_DISTANCE_DECIMALS = 9  # distances that agree to this precision are evaluated once


class _CovarianceLatents(NamedTuple):
    """The entries of a latent vector, by the parameter that each one controls."""

    primary_slowness: float
    primary_decay: float
    primary_dispersion: float  # the frequency-dependent part of the decay rate
    primary_dispersion_exponent: float
    secondary_slowness: float
    secondary_decay: float
    secondary_dispersion: float
    power_ratio: float
    power_ratio_exponent: float
    white_nugget: float
    high_frequency_nugget: float


KRIGING_PARAMETER_COUNT = len(_CovarianceLatents._fields)


def krige_series(latents: Floats, positions: Floats, field: Floats, targets: Floats) -> Floats:
    """Estimate a zero-mean field at `targets` by simple kriging, k^T K^-1 y at each frequency.

    Args:
        latents: Covariance latents, (KRIGING_PARAMETER_COUNT,). The first sets the slowness of the
            primary wave.
        positions: Sensor positions as fractions of the span, (sensors,).
        field: Evenly sampled series with zero mean, (times, sensors).
        targets: Positions to estimate, on the scale of `positions`, (targets,).

    Returns:
        The estimate, (times, targets), in the unit of `field`.
    """
    spectrum, frequencies, padded_length = _compute_spectrum(field)
    covariance = _compute_covariance(latents, positions, frequencies)
    weights = np.linalg.solve(covariance, spectrum[..., None])
    cross_covariance = _compute_coherence(latents, targets[:, None] - positions, frequencies)
    return np.fft.irfft((cross_covariance @ weights)[..., 0], padded_length, axis=0)[: len(field)]


def compute_leave_one_out_errors(latents: Floats, positions: Floats, field: Floats) -> Floats:
    """Compute each sensor's series minus its kriging estimate from all other sensors.

    At each frequency, the error of sensor i is (K^-1 y)_i / (K^-1)_ii. The arguments are those of
    `krige_series`, and the result has the shape of `field`.
    """
    spectrum, frequencies, padded_length = _compute_spectrum(field)
    precision = np.linalg.inv(_compute_covariance(latents, positions, frequencies))
    errors = (precision @ spectrum[..., None])[..., 0] / np.einsum("kii->ki", precision)
    return np.fft.irfft(errors, padded_length, axis=0)[: len(field)]


def _compute_spectrum(field: Floats) -> tuple[np.ndarray, Floats, int]:
    """Return the FFT of the padded field, its frequencies in rad/step, and the padded length."""
    taper = np.exp(-np.arange(1, len(field) // 2 + 1) / _PADDING_DECAY_STEPS)[:, None]
    padded = np.vstack([field, field[-1] * taper + field[0] * taper[::-1]])
    frequencies = 2 * np.pi * np.fft.rfftfreq(len(padded))
    return np.fft.rfft(padded, axis=0), frequencies, len(padded)


def _compute_covariance(latents: Floats, positions: Floats, frequencies: Floats) -> np.ndarray:
    """Return K, the coherence plus the nugget, (frequencies, sensors, sensors)."""
    z = _CovarianceLatents(*latents)
    white_variance = np.exp(2 * z.white_nugget - 4)
    nugget = white_variance + (frequencies * np.exp(1.5 * z.high_frequency_nugget - 1)) ** 2
    coherence = _compute_coherence(latents, positions[:, None] - positions, frequencies)
    return coherence + (nugget[:, None, None] + _JITTER) * np.eye(positions.size)


def _compute_coherence(latents: Floats, distances: Floats, frequencies: Floats) -> np.ndarray:
    """Return C(d, w), (frequencies, *distances.shape)."""
    z = _CovarianceLatents(*latents)
    distinct, index = np.unique(distances.round(_DISTANCE_DECIMALS), return_inverse=True)
    w = frequencies[:, None]

    def compute_wave(slowness: float, decay: Floats) -> np.ndarray:
        return np.exp(-abs(distinct) * decay - 1j * w * distinct * slowness)

    dispersion_exponent = 1 + 0.9 * np.tanh(0.7 * z.primary_dispersion_exponent)
    dispersion = (w * np.exp(1.2 * z.primary_dispersion + 0.5)) ** dispersion_exponent
    primary = compute_wave(
        slowness=4 * np.sinh(2 * z.primary_slowness),
        decay=np.exp(1.5 * z.primary_decay - 0.7) + dispersion,
    )
    secondary = compute_wave(
        slowness=2 * np.sinh(z.secondary_slowness),
        decay=np.exp(1.5 * z.secondary_decay) + w * np.exp(z.secondary_dispersion),
    )
    relative_frequency = (w + _FREQUENCY_OFFSET) / _REFERENCE_FREQUENCY
    ratio_exponent = 2 * np.tanh(z.power_ratio_exponent / 2)
    power_ratio = np.exp(1.5 * z.power_ratio - 1.5) * relative_frequency**ratio_exponent
    coherence = (primary + power_ratio * secondary) / (1 + power_ratio)
    return coherence[:, index.reshape(distances.shape)]
