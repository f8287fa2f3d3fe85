"""The keys `observations.*`, `noise.*` and `train_until` of a simulated experiment."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

RAREFACTION = "truth=greenshields init=jump truth_solver=exact"
DENSE_SAMPLING = "observations.interval=0.004 observations.horizon=1"


def compute_rarefaction(x, t):
    """Return the exact solution for Greenshields' flux and a jump from 1 to 0 at x = 5."""
    return np.clip((1 - (x - 5) / t) / 2, 0, 1)


def get_noiseless_data(result, kind=0, is_rate=False):
    """Return the times, the positions (or levels) and the true values of one observation type."""
    data = result["observed_data"]
    rows = (data["kind"] == kind) & (data["is_rate"] == is_rate)
    return data["t"][rows], data["where"][rows], result["truth"]["value"][rows]


def compute_noise(result):
    return result["observed_data"]["value"] - result["truth"]["value"]


def classify_data(data):
    """Label each datum 0 (sensor reading), 1 (front position), 2 or 3 (the rate of either)."""
    return np.where(data["kind"] == 0, 0, 1) + np.where(data["is_rate"], 2, 0)


def test_sensors_are_sampled_every_interval_up_to_horizon(minimal_run):
    overrides = "observations.sensors=[4.9,5.3] observations.interval=0.3 observations.horizon=1.6"
    t, x, c = get_noiseless_data(minimal_run(RAREFACTION, overrides))
    assert_allclose(t, np.repeat([0.3, 0.6, 0.9, 1.2, 1.5], 2))
    assert_allclose(x, [4.9, 5.3] * 5)
    assert_allclose(c, compute_rarefaction(x, t), atol=5e-4)


def test_sensor_averages_over_its_width(minimal_run):
    result = minimal_run(RAREFACTION, "observations.width=0.8")
    t, x, c = get_noiseless_data(result)
    offsets = np.linspace(-0.4, 0.4, 2001)[:, None]
    assert_allclose(c, compute_rarefaction(x + offsets, t).mean(axis=0), atol=5e-4)
    assert (result["posterior"]["sensor_width"] == 0.8).all()


@pytest.mark.parametrize(
    ("overrides", "margin"), [("", 0.025), ("observations.mixing_zone_margin=0.2", 0.2)]
)
def test_mixing_zone_levels_are_one_margin_inside_end_states(minimal_run, overrides, margin):
    initial_state = "c_range=[2,6] initial_state.levels=[6,2] initial_state.edges=[5]"
    result = minimal_run("truth=greenshields truth_solver=exact", initial_state, overrides)
    for kind, expected_level, direction in [(2, 6 - 4 * margin, -1), (3, 2 + 4 * margin, 1)]:
        t, levels, positions = get_noiseless_data(result, kind)
        assert_allclose(levels, np.full(40, expected_level))
        assert_allclose(positions, 5 + direction * (1 - 2 * margin) * t, atol=2e-3)


def test_mixing_zone_of_increasing_state_starts_above_low_state(minimal_run):
    initial_state = "initial_state.levels=[0,0.5,1] initial_state.edges=[3,7]"
    result = minimal_run("truth=greenshields truth_solver=exact", initial_state)
    for kind, edge, speed in [(1, 3, 0.5), (4, 7, -0.5)]:
        t, _, positions = get_noiseless_data(result, kind)
        assert t.size == 40
        assert_allclose(positions, edge + speed * t, atol=2e-3)


def test_rates_are_central_differences_of_training_data(minimal_run):
    result = minimal_run(RAREFACTION)
    for kind, series_count in [(0, 4), (2, 1), (3, 1)]:
        _, _, values = get_noiseless_data(result, kind)
        training = values.reshape(40, series_count)[:20]
        t, _, rates = get_noiseless_data(result, kind, is_rate=True)
        assert_allclose(t, np.repeat(np.arange(2, 20) / 20, series_count))
        assert_allclose(rates, ((training[2:] - training[:-2]) / 0.1).ravel(), atol=1e-9)


@pytest.mark.parametrize(
    ("overrides", "expected_counts"),
    [
        ("observations=full", [80, 40, 72, 36]),
        ("observations=no_mixing_zone", [80, 0, 72, 0]),
        ("observations=no_rates", [80, 40, 0, 0]),
        ("observations=sensors_only", [80, 0, 0, 0]),
        ("observations.rates=false observations.sensor_weight=0", [0, 40, 0, 0]),
        ("noise.applies_to=readings", [80, 40, 0, 0]),
        ("train_until=0.35", [28, 14, 20, 10]),
    ],
)
def test_overrides_select_training_readings_positions_and_rates(
    minimal_run, overrides, expected_counts
):
    data = minimal_run(overrides)["observed_data"]
    training_classes = classify_data(data)[~data["held_out"]]
    assert np.bincount(training_classes, minlength=4).tolist() == expected_counts


def test_readings_after_train_until_are_held_out_and_do_not_affect_flux(minimal_run):
    short_run, long_run = (
        minimal_run(f"observations=no_rates train_until=0.6 observations.horizon={horizon}")
        for horizon in (0.6, 3)
    )
    assert_array_equal(long_run["observed_data"]["held_out"], long_run["observed_data"]["t"] > 0.61)
    assert_allclose(short_run.flux, long_run.flux, atol=1e-9)
    assert "held_out_rmse" in long_run.scores
    assert "held_out_rmse" not in short_run.scores


@pytest.mark.parametrize(
    ("overrides", "sensor_std", "position_std"),
    [
        ("noise=3pct", 0.03, 0.06),
        ("noise=6pct", 0.06, 0.12),
        ("noise=9pct", 0.09, 0.18),
        ("noise=15pct", 0.15, 0.3),
        ("noise=0.011", 0.011, 0.022),
        ("observations.sensor_weight=3 observations.mixing_zone_weight=0.1", 0.01, 0.3),
        ("noise.sigma=0.2 c_range=[-1,4]", 0.2, 0.4),
    ],
)
def test_noise_std_is_sigma_divided_by_weight(minimal_run, overrides, sensor_std, position_std):
    result = minimal_run(DENSE_SAMPLING, overrides)
    data = result["observed_data"]
    expected_std = np.where(data["kind"] == 0, sensor_std, position_std)
    assert_allclose(result["predictions"]["scale"], expected_std)
    for data_class in range(4):
        standardized = (compute_noise(result) / expected_std)[classify_data(data) == data_class]
        assert standardized.std() == pytest.approx(1, abs=0.12)
        assert abs(standardized.mean()) < 0.17


def test_seed_determines_noise(minimal_run):
    first, repeated, other = (compute_noise(minimal_run(f"seed={seed}")) for seed in (4, 4, 5))
    assert_array_equal(first, repeated)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.25


def test_noise_infer_estimates_scale_from_data(quick_run):
    result = quick_run(
        "truth=greenshields init=jump solver=exact observations=sensors_only",
        "noise=0.07 noise.infer=true",
    )
    is_training = ~result["observed_data"]["held_out"]
    scale = result["predictions"]["scale"][0]
    assert scale == pytest.approx(compute_noise(result)[is_training].std(), rel=0.1)
    assert scale != pytest.approx(0.07, rel=1e-6)
