"""The domain constraints that every draw of a flux model must satisfy."""

import numpy as np
import pytest

from fluxid_cli.applications.settling.hindered_flux import HinderedSettlingFlux
from fluxid_cli.inference.gaussian_processes import build_adaptive_process
from fluxid_cli.model.flux.base import DomainConstraints
from fluxid_cli.model.flux.gaussian_process import GaussianProcessFlux


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("model_type", [GaussianProcessFlux, HinderedSettlingFlux])
def test_prior_draws_have_required_sign_and_nonincreasing_velocity(model_type, sign):
    constraints = DomainConstraints(sign, velocity_nonincreasing=True)
    flux_model = model_type(build_adaptive_process(33, 12), (0, 4), 1.0, constraints=constraints)
    magnitudes = sign * flux_model.draw_fluxes(np.random.default_rng(0), 300)
    assert magnitudes.min() == 0
    assert not magnitudes[:, 0].any()
    assert np.median(magnitudes.max(axis=1)) > 0
    assert np.diff(magnitudes[:, 1:] / flux_model.nodes[1:]).max() < 1e-9
