"""Additional prior variance of the flux where it is not identifiable, such as inside a shock.

A smooth prior infers its smoothness where the data determine f, and would extrapolate that to the
other intervals of c. This component adds a Gaussian process to f' in those intervals alone. The
likelihood still constrains each shock's chord and its entropy condition.
"""

import numpy as np

from fluxid_cli.arrays import Floats, Mask
from fluxid_cli.inference.prior import BlockValues, ParameterBlock, build_log_normal
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.model.flux.base import FluxModel
from fluxid_cli.pde.terms import Flux

_STORED_NAME = "hidden"  # of the block and its amplitude, in `result.h5`
# Relative to the RMS of the fitted f'. Heuristic: usually small, but sometimes as large as f'.
_AMPLITUDE_MEDIAN = 0.2
_AMPLITUDE_LOG_STD = 1.0
# Fraction of the range of c. Heuristic.
_CORRELATION_LENGTH = 0.2
# At that correlation length, these hold nearly all the variance even if f is nowhere identifiable.
_MODE_COUNT = 6


class FluxDiscrepancy:
    """A change of f that is zero at c_min and at every fixed value."""

    def __init__(self, flux_model: FluxModel, map_flux: Floats, prior_only_mask: Mask) -> None:
        """Compute the modes of the change.

        Args:
            flux_model: The prior that this component widens.
            map_flux: f at the MAP estimate, (nodes,). It sets the scale.
            prior_only_mask: Where on `flux_model.grid` the data do not determine f.
        """
        increment_modes = _compute_increment_modes(flux_model, prior_only_mask)
        rms_increment = np.sqrt(np.mean(np.diff(map_flux) ** 2))
        modes = np.pad(increment_modes.cumsum(axis=1), ((0, 0), (1, 0))) * rms_increment
        at_c_min = [np.interp(flux_model.c_range[0], flux_model.nodes, mode) for mode in modes]
        self._modes = flux_model.preserve_fixed_values(modes - np.array(at_c_min)[:, None])
        self.block = ParameterBlock(
            _STORED_NAME,
            (build_log_normal(_STORED_NAME, _AMPLITUDE_MEDIAN, _AMPLITUDE_LOG_STD),),
            len(modes),
            lambda hyperparameters: hyperparameters[_STORED_NAME][:, None],
        )

    def apply_to(self, block_values: BlockValues, ensemble: Ensemble) -> Ensemble:
        coefficients = self.block.compute_scales(block_values.hyperparameters) * block_values.z
        return ensemble.set_term(Flux(ensemble.law.flux + coefficients @ self._modes))


def _compute_increment_modes(flux_model: FluxModel, prior_only_mask: Mask) -> Floats:
    """Return Karhunen-Loève modes (modes, segments) of the increments of f between nodes.

    Their covariance is m(c) exp(-(c - c')² / l²) m(c'), for the mask m and correlation length l.
    """
    c_min, c_max = flux_model.c_range
    midpoints = (flux_model.nodes[1:] + flux_model.nodes[:-1]) / 2
    mask = np.interp(midpoints, flux_model.grid, prior_only_mask)
    distances = (midpoints - midpoints[:, None]) / (_CORRELATION_LENGTH * (c_max - c_min))
    covariance = mask[:, None] * np.exp(-(distances**2)) * mask
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    modes = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, ::-1][:, :_MODE_COUNT].T
    # The sign of an eigenvector depends on the LAPACK build, so fix it against an arbitrary vector.
    modes *= np.where(modes @ np.cos(np.arange(midpoints.size)) < 0, -1, 1)[:, None]
    return modes
