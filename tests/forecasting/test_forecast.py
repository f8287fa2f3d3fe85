"""The noise distribution of a forecast, and its selection of posterior draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fluxid_cli.errors import RunError
from fluxid_cli.forecasting.forecast import compute_empirical_quantiles, simulate_draws
from fluxid_cli.model.ensemble import Ensemble
from fluxid_cli.pde.terms import ConservationLaw


def simulate_values(values):
    """Run `simulate_draws` on members whose one prediction is their entry of `values`."""
    ensemble = Ensemble(ConservationLaw.from_tables(values[:, None]), np.zeros(values.size))
    return simulate_draws(lambda members: members.law.flux, ensemble, data_count=1).ravel()


def test_one_sided_residuals_give_symmetric_noise_quantiles():
    quantiles = compute_empirical_quantiles(np.linspace(0, 2, 2001))
    assert_allclose(quantiles, np.linspace(-1.995, 1.995, 400), atol=2e-3)


def test_simulated_draws_are_evenly_spaced_over_all_chains():
    assert simulate_values(np.arange(1200.0)).tolist() == list(range(0, 1200, 3))


def test_failed_draws_are_dropped_unless_they_are_the_majority():
    assert simulate_values(np.array([0, np.nan, 2, np.nan])).tolist() == [0, 2]
    with pytest.raises(RunError, match="only 2 of 5 posterior draws could be simulated"):
        simulate_values(np.array([0, np.nan, 2, np.nan, np.nan]))
