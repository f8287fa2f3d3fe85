"""Sentinels, outages and stuck values are excluded from the data, and real plateaus are not."""

from pathlib import Path

import numpy as np
import pytest
from tables import load_measurements, load_records

from fluxid_cli.data.preprocessing.curve_smoothing import estimate_input_curve
from fluxid_cli.data.preprocessing.gap_imputation import impute_gaps

pytestmark = pytest.mark.usefixtures("working_directory")
T, X = np.meshgrid(np.arange(60.0), np.arange(7.0), indexing="ij")
WAVE = 0.5 + 0.3 * np.sin((T - 2 * X) / 7)
FRONT = 1 / (1 + np.exp(3 * (X - T / 8)))


def add_noise(field, seed=0, std=0.01):
    return (field + np.random.default_rng(seed).normal(0, std, field.shape)).round(4)


def screen_field(field, *keys):
    """Load `field` from a CSV file, and return the dataset and the mask of excluded readings."""
    rows = np.column_stack([T.ravel(), X.ravel(), field.ravel()])
    np.savetxt("a.csv", rows, "%.10g", ",", header="t,x,c", comments="")
    dataset = load_measurements(Path("a.csv"), *keys)
    is_retained = np.isin(np.arange(T.size) + 2, load_records("a.csv", *keys)[0].sensors.rows)
    return dataset, ~is_retained.reshape(T.shape)


FAULTS = {
    "a dead sensor": (np.s_[:, 3], -999, "code"),
    "a dead boundary sensor": (np.s_[:, 0], -9999, "code"),
    "most of the record": (np.s_[20:], -9999.9, "code"),
    "minus one": (np.s_[10:13, 2], -1, "code"),
    "at the start": (np.s_[0, 2], 999, "code"),
    "an integer's limit": (np.s_[5:9, 6], 65535, "code"),
    "a fill value": (np.s_[5:9, 6], 9.96921e36, "missing"),
    "an outage of zeros": (np.s_[30:33], 0, "outage"),
    "zeros to the end": (np.s_[50:], 0, "outage"),
    "zeros at the start": (np.s_[:5], 0, "outage"),
    "an unlisted sentinel": (np.s_[:, 2], -7777, "code"),
    "two sensors that drop out": (np.s_[10:30, 2:4], 0, "stuck"),
    "a stuck boundary sensor": (np.s_[25:, 0], 0.4123, "stuck"),
    "stuck temporarily": (np.s_[25:33, 4], 0.6123, "stuck"),
    "stuck throughout": (np.s_[:, 4], 0.6123, "stuck"),
    "a sensor that reads zero": (np.s_[15:40, 4], 0, "stuck"),
    "a frozen logger": (np.s_[20:30], WAVE[20].round(4), "stuck"),
    "a burst of outliers": (np.s_[20:23, 3], [41.5, 43.2, 40.7], "far from all"),
    "a spike": (np.s_[20, 3], 2.5, "far from all"),
}


@pytest.mark.parametrize(("index", "value", "keyword"), FAULTS.values(), ids=FAULTS)
def test_fault_is_excluded_and_reported_with_its_rows(index, value, keyword):
    field = add_noise(WAVE)
    field[index] = value
    expected = np.zeros(T.shape, bool)
    expected[index] = True
    dataset, is_excluded = screen_field(field)
    np.testing.assert_array_equal(is_excluded, expected)
    (note,) = load_records("a.csv")[0].sensors.notes
    assert keyword in note and f" {expected.argmax() + 2}" in note.partition(": ")[2]
    assert dataset.c_range == (field[~expected].min(), field[~expected].max())


PLATEAUS = {
    "clear water": lambda seed: np.where(FRONT < 0.02, 0, add_noise(FRONT, seed)),
    "clipped at both ends": lambda seed: add_noise(FRONT, seed, 0.03).clip(0, 1),
    "a shock into clear water": lambda seed: np.where(X > T / 8, 0, add_noise(0 * T + 0.5, seed)),
    "a clear top": lambda seed: np.where((X == 6) & (T > 3), 0, add_noise(WAVE, seed)),
    "no noise": lambda seed: np.clip(0.1 * seed + (T - 5 * X) / 20, 0.3, 0.8),
    "no noise, from minus one": lambda seed: np.clip((T - 5 * X - seed) / 20, -1, 1),
    "an exact state ahead of the front": lambda seed: np.where(
        FRONT < 0.02, 0.4, add_noise(0.4 + FRONT * np.sin(T / 9), seed)
    ),
    "an inlet's set point": lambda seed: np.where(
        X == 0, 0.6 + 0.1 * (T > 30), add_noise(WAVE, seed)
    ),
    "a set point that has not yet arrived": lambda seed: np.where(
        X == 0, 0.9 - 0.4 * (T > 50), add_noise(0.2 + 0.7 * FRONT, seed)
    ),
    "a passing pulse": lambda seed: add_noise(np.exp(-((T - X - 20) ** 2)), seed),
    "a short jam": lambda seed: add_noise(
        0.2 + WAVE / 9 + (abs(T - 30) < 2) * (abs(X - 3) < 2), seed
    ),
    "coarse resolution": lambda seed: add_noise(WAVE, seed).round(1),
    "a flush to exactly zero": lambda seed: add_noise(1 - T / 50, seed).clip(0) * (T < 50),
    "resolution as coarse as the noise": lambda seed: (
        (
            add_noise(np.where(T < 30, WAVE, 0.5 + X / 50), seed, 0.006 * (1 + 5 * (T < 10))) * 40
        ).round()
        / 40
    ),
    "counts": lambda seed: np.random.default_rng(seed).poisson(120 * FRONT + 0.2).astype(float),
    "readings around minus one": lambda seed: add_noise(4 * WAVE - 2, seed).round(1),
    "held between samples": lambda seed: add_noise(WAVE, seed)[::6].repeat(6, axis=0),
}


@pytest.mark.parametrize("build_field", PLATEAUS.values(), ids=PLATEAUS)
def test_real_plateau_is_retained(build_field):
    assert not any(screen_field(build_field(seed))[1].any() for seed in range(5))


def test_config_keys_override_sentinel_detection():
    field = add_noise(WAVE)
    field[10:13, 2:5] = -1
    field[40, 6] = 0.25
    assert not screen_field(field, "c_range=[-1,1]", "noise.model_error=false")[1].any()
    assert screen_field(field, "missing=[0.25]")[1].sum() == 10


def test_held_out_readings_do_not_affect_screening_of_training_data():
    field = add_noise(WAVE)
    field[27:, 3] = 0.4321
    is_excluded = screen_field(field, "train_until=29")[1]
    assert not is_excluded[:30].any() and is_excluded[30:, 3].all()


@pytest.mark.parametrize("gap", [np.s_[25:, 0], np.s_[20:35, 0], np.s_[20:32]], ids=str)
def test_boundary_gap_is_imputed_with_calibrated_uncertainty(gap):
    field = add_noise(WAVE)
    field[gap] = np.nan
    screen_field(field)
    t, c, imputation_std = impute_gaps(load_records("a.csv")[0].sensors, 0, 0)
    is_imputed = np.isnan(field[:, 0])
    assert t.tolist() == pytest.approx(T[:, 0]) and ((imputation_std > 0) == is_imputed).all()
    assert (
        0.15
        < np.sqrt(np.mean(((c - WAVE[:, 0])[is_imputed] / imputation_std[is_imputed]) ** 2))
        < 2
    )
    curve, uncertainty = estimate_input_curve(t, c, 0.01, (0, 1), imputation_std)
    curve_std = np.linalg.norm(uncertainty.modes, axis=0)[curve.breakpoints.searchsorted(t)]
    assert curve_std[is_imputed] == pytest.approx(imputation_std[is_imputed], rel=0.2)
    assert curve_std[:15].max() < 0.015


def test_held_out_gap_is_not_imputed_from_scored_readings():
    def load_left_boundary(shift):
        field = add_noise(WAVE)
        field[40:55, 0] = np.nan
        field[40:, 1] += shift
        return screen_field(field, "train_until=35")[0].experiments[0].scenario.left.c_values

    np.testing.assert_array_equal(load_left_boundary(0), load_left_boundary(0.05))


def test_noise_does_not_extend_range_below_configured_zero():
    field = add_noise(FRONT)
    assert screen_field(field, "init.levels=[0]")[0].c_range == (0, field.max())
    assert screen_field(field - 0.2, "init.levels=[0]")[0].c_range[0] < -0.2
