"""`run` from end to end: simulated data, flux recovery, reproducibility and interruption."""

import numpy as np
import pytest
from reference import NODES, SENSORS, TIMES, build_piecewise_cells, solve_rusanov_numpy
from summary_checks import get_warning_codes

from fluxid_cli import RunError, load, run
from fluxid_cli.pde.flux_laws import compute_displacement_flux
from fluxid_cli.progress import ProgressCallback
from fluxid_cli.simulation.twin import TwinExperiment

QUICK_OVERRIDES = ["ensemble=smoke", "plots=false"]


def get_training_mask(result):
    return ~result["observed_data"]["held_out"]


def test_readme_run_recovers_flux(main_run):
    scores = main_run.scores
    assert scores["error"] < 0.015
    assert scores["coverage"] > 0.85
    assert 0.9 < scores["misfit"] < 1.1
    assert scores["held_out_rmse"] < 0.04
    assert not main_run.summary["warnings"]
    assert np.nansum(1 / main_run["iterates"]["alpha"]) == pytest.approx(1)


def test_simulated_data_match_reference_implementation_of_paper(main_run):
    flux = compute_displacement_flux(NODES, 1, 200, 1)
    profiles = solve_rusanov_numpy(NODES, flux, build_piecewise_cells(), 0.01, TIMES)
    x = (np.arange(1000) + 0.5) / 100
    sensor_values = np.array([np.interp(SENSORS, x, c) for c in profiles])
    mixing_zone_edges = np.array([np.interp([-0.975, -0.025], -c, x) for c in profiles])
    readings = np.hstack([sensor_values, mixing_zone_edges])
    rates = (readings[2:] - readings[:-2]) / 0.1
    expected = np.concatenate([readings, rates]).ravel()
    assert expected.size == 228

    noiseless = main_run["truth"]["value"]
    np.testing.assert_allclose(noiseless[get_training_mask(main_run)], expected, atol=5e-3)
    noise = (main_run["observed_data"]["value"] - noiseless).reshape(-1, 6)
    assert noise[:, :4].std() == pytest.approx(0.03, rel=0.2)  # the sensors
    assert noise[:, 4:].std() == pytest.approx(0.06, rel=0.2)  # the mixing zone


def test_interior_of_leading_shock_is_not_identifiable(main_run):
    is_identifiable = np.interp([0.12, 0.45], main_run.c, main_run["band"]["decided"])
    assert is_identifiable.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("override", "expected_count"),
    [
        ("observations=no_mixing_zone", 152),
        ("observations=no_rates", 120),
        ("noise.applies_to=readings", 120),
    ],
)
def test_override_sets_training_data_count(working_directory, override, expected_count):
    assert get_training_mask(run(QUICK_OVERRIDES, override)).sum() == expected_count


def test_run_is_reproducible_and_data_depend_on_seed_but_not_ensemble_size(working_directory):
    first = run(QUICK_OVERRIDES)
    np.testing.assert_array_equal(run(QUICK_OVERRIDES).flux, first.flux)
    data = first["observed_data"]["value"]
    larger_ensemble = run(QUICK_OVERRIDES, ensemble={"size": 60})
    other_seed = run(QUICK_OVERRIDES, seed=1)
    assert np.array_equal(larger_ensemble["observed_data"]["value"], data)
    assert not np.array_equal(other_seed["observed_data"]["value"], data)


def test_paper_schedule_fails_with_warning_at_negative_chi(working_directory):
    paper = run(chi=-200, ensemble="paper", plots=False)
    default = run(chi=-200, plots=False)
    assert get_warning_codes(paper)[0] == "misfit_above_noise"
    assert default.scores["error"] < 0.02 < paper.scores["error"]


@pytest.mark.parametrize("solver", ["rusanov", "exact"])
@pytest.mark.parametrize("method", ["esmda", "mcmc", "smc"])
def test_every_method_recovers_flux_with_every_solver(working_directory, method, solver):
    overrides = ["ensemble.size=100", "chi=50", "observations=no_rates", "plots=false"]
    if method == "smc":
        overrides.append("method.moves=8")
    result = run(overrides, method=method, solver=solver)
    assert result.scores["error"] < 0.035
    assert result.scores["misfit"] < 1.5


@pytest.mark.parametrize("truth", ["displacement", "triangular"])
def test_realistic_preset_covers_smooth_and_kinked_fluxes(working_directory, truth):
    result = run(experiment="realistic", truth=truth, chi=100, plots=False)
    assert result.scores["error"] < 0.07
    assert result.scores["coverage"] > 0.7
    assert np.isfinite(result.summary["diagnostics"]["log_evidence"])


@pytest.mark.parametrize(("method", "prior"), [("esmda", "gaussian"), ("smc", "adaptive")])
@pytest.mark.slow
def test_unknown_noise_level_is_inferred(working_directory, method, prior):
    overrides = ["experiment=realistic", "ensemble.size=100", "noise.infer=true", "plots=false"]
    results = [
        run(overrides, noise=0.06, method=method, prior=prior, chi=0, seed=seed)
        for seed in range(5)
    ]
    for result in results:
        assert result.summary["noise"][0]["scale"] == pytest.approx(0.06, rel=0.25)
    assert np.median([result.scores["error"] for result in results]) < 0.05
    assert np.median([result.scores["coverage"] for result in results]) > 0.8


def test_tabulated_truth_between_walls_is_shifted_to_zero_flux(working_directory):
    c = np.linspace(0, 1, 50)
    np.savetxt("flux.txt", np.column_stack([c, 5 - c * (1 - c)]))
    setup = ["domain=[4,6]", "init.levels=[0.4]", "init.edges=[]", "observations=sensors_only"]
    result = run(QUICK_OVERRIDES, setup, "truth=table", "truth.path=flux.txt", boundary="wall")
    np.testing.assert_allclose(result["truth"]["flux"], -result.c * (1 - result.c), atol=2e-4)
    np.testing.assert_allclose(result.flux[:, -1], 0, atol=1e-9)


def test_inference_uses_neither_true_flux_nor_held_out_data(working_directory, monkeypatch):
    original = run(QUICK_OVERRIDES)
    is_held_out = original["observed_data"]["held_out"]
    corrupted = original["truth"]["value"] + np.where(is_held_out, 5, 0)
    monkeypatch.setattr(TwinExperiment, "simulate_observations", lambda _: corrupted)
    np.testing.assert_array_equal(run(QUICK_OVERRIDES, chi=-50).flux, original.flux)


@pytest.mark.parametrize(
    ("injected_error", "expected_error", "expected_status"),
    [(KeyboardInterrupt, KeyboardInterrupt, "interrupted"), (MemoryError, RunError, "failed")],
)
def test_completed_iterations_are_stored_after_interrupt_or_failure(
    working_directory, monkeypatch, injected_error, expected_error, expected_status
):
    def raise_at_second_iteration(self, iteration, fraction, misfit):
        if iteration == 2:
            raise injected_error

    monkeypatch.setattr(ProgressCallback, "report_iteration", raise_at_second_iteration)
    with pytest.raises(expected_error):
        run(QUICK_OVERRIDES, "hydra.run.dir=out")
    result = load("out")
    assert result.status == expected_status
    assert len(result["iterates"]["misfit"]) == 3
    assert "posterior" not in result
