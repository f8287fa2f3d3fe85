"""The parametric flux laws, against values calculated from their formulae."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fluxid_cli.pde.flux_laws import FLUX_LAWS, compute_displacement_flux

TRUTH_DIRECTORY = Path(__file__).parents[2] / "conf" / "truth"

# For c_range = (0, 4): the parameters, and f at c = 1 and c = 4.
REFERENCE_VALUES = {
    "linear": ({"speed": -3}, [-3, -12]),
    "greenshields": ({"free_speed": 6, "jam_density": 3}, [4, 0]),
    "triangular": ({"free_speed": 6, "jam_density": 5, "wave_speed": -2}, [6, 2]),
    "vesilind": ({"v0": 2, "k": np.log(2)}, [-1, -0.5]),
    "richardson_zaki": ({"v0": 8, "c_max": 2, "exponent": 3}, [-1, 0]),
    "corey": ({"speed": 2, "exponent": 2, "viscosity_ratio": 3}, [2, 8]),
    "let": ({"speed": 2, "lower": 2, "elevation": 4, "top": 1, "viscosity_ratio": 1}, [0.4292, 8]),
    "displacement": ({"speed": 2, "chi": 48, "viscosity_ratio": 1}, [3.6230, 8]),
}


@pytest.mark.parametrize("name", FLUX_LAWS)
def test_law_matches_reference_values(name):
    values, expected = REFERENCE_VALUES[name]
    assert list(values) == list(FLUX_LAWS[name].parameters)
    actual = FLUX_LAWS[name].evaluate_flux(np.array([1.0, 4]), (0, 4), **values)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("name", FLUX_LAWS)
def test_every_law_has_truth_config_with_its_keys(name):
    config = yaml.safe_load((TRUTH_DIRECTORY / f"{name}.yaml").read_text())
    assert config.pop("law") == name
    assert config.keys() == FLUX_LAWS[name].truth_bounds.keys() - {"chi"}


@given(st.sampled_from([*FLUX_LAWS]), st.lists(st.floats(-6, 6), min_size=5, max_size=5))
def test_prior_draws_are_finite_and_zero_at_origin(name, latents):
    law = FLUX_LAWS[name]
    values = {
        key: parameter.transform(np.array(latent))
        for (key, parameter), latent in zip(law.parameters.items(), latents, strict=False)
    }
    flux = law.evaluate_flux(np.linspace(0, 1, 21), (0, 1), **values)
    assert np.isfinite(flux).all()
    assert flux[0] == 0


def test_backflow_starts_at_chi_117_77():
    c = np.linspace(0, 0.9, 100_001)
    assert compute_displacement_flux(c, 1, 117.76, 1).max() < 1
    assert compute_displacement_flux(c, 1, 117.78, 1).max() > 1


@pytest.mark.parametrize("viscosity_ratio", [0.2, 1, 5])
def test_displacement_flux_spans_0_to_1_at_any_viscosity_ratio(viscosity_ratio):
    flux = compute_displacement_flux(np.array([0.0, 1.0]), 1, 80, viscosity_ratio)
    np.testing.assert_allclose(flux, [0, 1])
