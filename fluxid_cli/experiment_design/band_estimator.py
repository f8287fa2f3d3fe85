"""Estimates the credible band after an experiment, without fitting its data.

The method is iterated posterior linearisation (García-Fernández, Svensson, Morelande and Särkkä
2015). About each flux sample, the data are regressed on the latents z, over an ensemble with the
posterior covariance of the previous iteration. With regression coefficients J and residual
variances r, in units of the noise, the next covariance is (I + Jᵀ diag(1 + r)⁻¹ J)⁻¹.

Because the residuals count as noise, a shock that merely passes a sensor is not treated as a
precise measurement.
"""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.experiment_design.flux_samples import FluxSamples, Simulator

# Members, in antithetic pairs. Heuristic: enough to fit every mode and to estimate the residual.
ENSEMBLE_SIZE = 32
BAND_WIDTH_IN_STDS = 2 * 1.645  # from the 5% to the 95% quantile of a normal distribution
# Limits the first ensemble's std along each mode, as a fraction of the table's RMS.
# Heuristic: about that of a final band.
_INITIAL_RELATIVE_STD = 0.017


class BandEstimator:
    """Uses one ensemble for every layout, so that the estimate is a deterministic cost."""

    def __init__(
        self, samples: FluxSamples, iteration_count: int, rng: np.random.Generator
    ) -> None:
        self._samples = samples
        self._iteration_count = iteration_count
        sample_count, mode_count = samples.latents.shape
        normal_draws = rng.standard_normal((sample_count, ENSEMBLE_SIZE // 2, mode_count))
        basis = np.linalg.qr(normal_draws)[0]
        # (samples, members, modes), with exactly zero mean and identity covariance
        self._ensemble = np.sqrt(ENSEMBLE_SIZE / 2) * np.concatenate([basis, -basis], axis=1)
        table_norms = np.linalg.norm(samples.tables, axis=1)
        relative_stds = np.linalg.norm(samples.modes, axis=2) / table_norms[:, None]
        shrinkage = np.hypot(1, relative_stds / _INITIAL_RELATIVE_STD)
        self._initial_factors = np.eye(mode_count) / shrinkage[:, None]

    def estimate_covariance_factors(self, simulate: Simulator) -> Floats:
        """Return R (samples, modes, modes), where Rᵀ R is the posterior covariance of z."""
        factors = self._initial_factors
        mode_count = factors.shape[1]
        degrees_of_freedom = ENSEMBLE_SIZE - mode_count - 1
        for _ in range(self._iteration_count):
            tables = self._samples.perturb_tables(self._ensemble @ factors)
            data = np.nan_to_num(simulate(tables), copy=False)
            data -= data.mean(axis=1, keepdims=True)
            coefficients = self._ensemble.mT @ data / ENSEMBLE_SIZE
            total_squares = np.einsum("smd,smd->sd", data, data)
            residual_squares = total_squares - ENSEMBLE_SIZE * (coefficients**2).sum(axis=1)
            noise_std = np.sqrt(1 + residual_squares.clip(0) / degrees_of_freedom)
            jacobian = np.linalg.inv(factors) @ (coefficients / noise_std[:, None])
            precision = np.eye(mode_count) + jacobian @ jacobian.mT
            factors = np.linalg.inv(np.linalg.cholesky(precision))
        return factors

    def estimate_widths(self, simulate: Simulator) -> Floats:
        """Return the width of the 90% band of f, (samples, grid), in model units."""
        posterior_modes = self.estimate_covariance_factors(simulate) @ self._samples.grid_modes
        variance = (posterior_modes**2).sum(axis=1)
        return BAND_WIDTH_IN_STDS * np.sqrt(variance + self._samples.truncated_variance)
