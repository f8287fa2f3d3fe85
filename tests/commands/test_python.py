"""The Python interface: the examples in docs/python.md, and the methods of a result."""

import re
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import COLUMN_SETUP, QUICK_FIT, compute_column_flux, simulate_column, simulate_road
from summary_checks import get_check_text

import fluxid_cli
from fluxid_cli import InputError, fit, run
from fluxid_cli.verdict import Diagnostic, Severity


def test_documented_examples_run_and_recover_truth(working_directory):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    namespace = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), namespace)

    result = namespace["result"]
    assert_allclose(result["truth"]["flux"], result.c * (1 - result.c), atol=1e-6)
    assert_allclose(result.flux_at([0.3, 0.6]).mean(axis=0), [0.21, 0.24], atol=0.03)
    assert (working_directory / "flux.pdf").read_bytes().startswith(b"%PDF")

    law_fit = namespace["fitted"]
    means = [estimate["mean"] for estimate in law_fit.parameters.values()]
    assert means == pytest.approx([1.5, 0.8], rel=0.04)
    assert law_fit.diffusion_at([1]).mean() == pytest.approx(0.002, rel=0.5)

    assert [namespace["ranked"][rank]["law"] for rank in (0, -1)] == ["own", "linear"]
    assert namespace["ahead"]["predictions"]["mean"].max() == pytest.approx(1, abs=0.02)
    assert namespace["proposal"].summary["overrides"]
    assert "a" in namespace["tree"]["posterior"]


def test_result_is_evaluated_in_user_units(main_fit):
    c = np.array([1.5, 3.5])
    assert_allclose(main_fit.flux_at(c).mean(axis=0), compute_column_flux(c), rtol=0.05)
    assert_allclose(main_fit.speed_at([4]).mean(), 5e-4 * (1 - 8 / 6), rtol=0.2)
    assert main_fit.diffusion_at(c).shape == (len(main_fit.flux), 2)
    assert main_fit.to_xarray()["band"]["q95"].attrs["units"] == "g/L · m/s"
    assert main_fit.to_xarray()["predictions"]["q95"].attrs["units"] == "g/L"
    with pytest.raises(InputError, match=r"c: expected values in \[0, 5\]"):
        main_fit.flux_at([6])


def test_result_and_plots_render_in_notebook(main_fit):
    note = Diagnostic("markup", Severity.NOTE, "<b>a header</b>")
    html = main_fit.add_diagnostics([note])._repr_html_()
    assert "&lt;b&gt;a header" in html
    assert "flux f [g/L" in html
    assert main_fit.plot("fit")._repr_png_().startswith(b"\x89PNG")
    assert main_fit.plot().axes[0].get_xlabel() == "c [g/L]"
    with pytest.raises(InputError, match="plot: expected one of flux, "):
        main_fit.plot("flx")


def test_progress_is_printed_only_on_request(working_directory, capsys):
    run("ensemble=smoke", plots=False)
    assert not capsys.readouterr().out
    run("ensemble=smoke", plots=False, progress=True)
    assert "iteration 1  misfit" in capsys.readouterr().out


def test_version_matches_package_metadata():
    assert fluxid_cli.__version__ == version("fluxid")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"law": lambda c, a: a * c}, "parameters: expected 1 to 20 names"),
        ({"law": lambda c, a: a * c, "parameters": {"a": (1, 0)}}, "parameters.a: expected"),
        ({"law": lambda c, a: a * c, "parameters": {"b": (0, 1)}}, r"law: .*arrays \(c, b\)"),
        ({"law": "own"}, "only be passed from Python"),
    ],
)
def test_invalid_user_law_is_rejected(working_directory, keywords, message):
    with pytest.raises(InputError, match=message):
        fit(simulate_column(), COLUMN_SETUP, QUICK_FIT, **keywords)


def test_non_finite_true_flux_is_rejected(working_directory):
    with pytest.raises(InputError, match="truth: expected finite values"):
        run(truth=lambda c: np.where(c > 0.5, np.nan, c))


def test_pointwise_log_likelihood_is_density_of_each_reading_and_supports_loo(working_directory):
    import arviz
    from scipy import stats

    result = run("experiment=realistic", "ensemble.size=200", plots=False)
    stored = result["log_likelihood"]
    data, predictions = result["observed_data"], result["predictions"]
    assert stored["value"].shape == (2, 100, (~data["held_out"]).sum())
    log_density = stats.norm.logpdf(data["value"], predictions["mean"], predictions["scale"])
    expected = log_density[stored["datum"]]
    assert np.median(abs(stored["value"].mean(axis=(0, 1)) - expected)) < 0.1

    loo = arviz.loo(arviz.from_netcdf(result.folder / "result.h5"))
    elpd = loo["elpd_loo"] if "elpd_loo" in dir(loo) else loo.elpd  # depends on ArviZ's version
    assert 0 < expected.sum() - elpd < 40


@pytest.mark.slow
def test_pointwise_log_likelihood_is_omitted_for_correlated_errors(working_directory):
    t, x, c = simulate_road()
    assert "log_likelihood" in fit((t, x, c), QUICK_FIT)
    correlated_error = 0.2 * np.ptp(c) * np.sin(9 * t / t.max() + 7 * x / x.max())
    assert "log_likelihood" not in fit((t, x, c + correlated_error), QUICK_FIT)


def test_parameter_at_its_bound_makes_result_unreliable(working_directory):
    def fit_with_bound(upper_bound):
        law = {"law": lambda c, a: a * c * (1 - c / 6), "parameters": {"a": (0, upper_bound)}}
        return fit(simulate_column(), COLUMN_SETUP, QUICK_FIT, **law)

    result = fit_with_bound(4.5e-4)  # the true value is 5e-4
    message = get_check_text(result, "parameter_at_bound")
    assert re.search(r"\ba is .* bound of 0\.00045", message)
    assert message in result.summary["verdict"]
    assert result.summary["trust"] == "unreliable"
    assert fit_with_bound(1e-3).summary["trust"] == "sound"


def test_front_tracking_rejects_wall_where_c_would_accumulate_without_bound():
    arguments = [0, 1, 2], [[0, 1, 1.5]], np.ones(8), 1, [1.0], None, "exact"
    with pytest.raises(InputError, match="boundary: expected no wall"):
        fluxid_cli.solve(*arguments, boundary="wall")
    assert fluxid_cli.solve(*arguments, boundary=("wall", "open")).sum() == pytest.approx(7)
