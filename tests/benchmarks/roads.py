"""The road tables of docs/traffic.md and docs/public-data.md.

Arguments are CSV files of t, x and density, which replace the simulated roads. Each score function
takes t (times,), x (sensors,) and c (times, sensors), and returns ratios of fluxid's RMS error to a
baseline's, followed by the coverage of the 90% band.
"""

import subprocess
import sys

import numpy as np
import pandas as pd
from harness import (
    compute_geometric_mean,
    enter_temporary_directory,
    print_table_header,
    print_table_row,
)
from road_data import estimate_by_adaptive_smoothing, interpolate_between_sensors, simulate_road

from fluxid_cli import fit, load
from fluxid_cli.inference.scores import compute_rms

ROAD_COUNT = 8
FORECAST_ORIGINS = np.linspace(0.45, 0.85, 5)  # fractions of the record
WAVE_SPEED = 5  # m/s; typical of congested traffic


def run_prediction(source, *overrides):
    """Return the mean and the 5% and 95% quantiles, each of shape (times, sensors)."""
    command = [sys.executable, "-m", "fluxid_cli", "predict", source.folder, "plots=false"]
    output = subprocess.check_output([*command, *overrides], text=True)
    result = load(output.split()[-1])
    time_count = np.unique(result["observed_data"]["t"]).size
    return [result["predictions"][key].reshape(time_count, -1) for key in ("mean", "q05", "q95")]


def score_held_out_times(t, x, c):
    """Score the last third of the record, against adaptive smoothing and interpolation."""
    train_until = t[2 * t.size // 3]
    is_held_out = t > train_until
    scores = fit(t, x, c, train_until=train_until, plots=False).scores
    smoothed = estimate_by_adaptive_smoothing(t, x, c, ~is_held_out)
    smoothing_rmse = compute_rms((smoothed - c[:, 1:-1])[is_held_out])
    return [
        scores["held_out_rmse"] / smoothing_rmse,
        scores["held_out_rmse"] / scores["held_out_rmse_interpolation"],
        scores["held_out_coverage"],
    ]


def score_omitted_sensors(t, x, c):
    """Omit every other sensor from the fit, and score it against linear interpolation."""
    fitted_indices = np.arange(0, x.size, 2)
    omitted_indices = fitted_indices[:-1] + 1
    mean, q05, q95 = run_prediction(
        fit(t, x[fitted_indices], c[:, fitted_indices], plots=False),
        f"observations.sensors={x[omitted_indices].tolist()}",
        f"observations.interval={t[1] - t[0]}",
    )
    observed = c[1:, omitted_indices]
    interpolated = interpolate_between_sensors(x, fitted_indices, c)[1:, omitted_indices]
    return [
        compute_rms(mean - observed) / compute_rms(interpolated - observed),
        np.mean((q05 <= observed) & (observed <= q95)),
    ]


def score_forecasts(t, x, c):
    """Forecast for as long as a wave takes over half of the road, and score against persistence."""
    dt = t[1] - t[0]
    half_crossing_steps = int(np.ptp(x) / (2 * WAVE_SPEED) / dt)
    step_count = min(max(half_crossing_steps, 2), t.size // 10)
    forecast_rmses = []
    persistence_rmses = []
    is_covered = []
    for origin in (FORECAST_ORIGINS * t.size).astype(int):
        mean, q05, q95 = run_prediction(
            fit(t[: origin + 1], x, c[: origin + 1], plots=False),
            "start=last",
            f"horizon={t[origin + step_count]}",
            f"observations.interval={dt}",
        )
        observed = c[origin + 1 : origin + step_count + 1, 1:-1]
        forecast_rmses.append(compute_rms(mean - observed))
        persistence_rmses.append(compute_rms(c[origin, 1:-1] - observed))
        is_covered.append((q05 <= observed) & (observed <= q95))
    error_ratio = np.linalg.norm(forecast_rmses) / np.linalg.norm(persistence_rmses)
    return [error_ratio, np.mean(is_covered)]


def read_road(path):
    table = pd.read_csv(path).iloc[:, :3]
    table = table.pivot(index=table.columns[0], columns=table.columns[1])
    return table.index.to_numpy(float), table.columns.levels[1].to_numpy(float), table.to_numpy()


def main():
    roads = {path: read_road(path) for path in sys.argv[1:]}
    if not roads:
        roads = {seed: simulate_road(seed)[:3] for seed in range(ROAD_COUNT)}
    print_table_header(
        "Road",
        *("Held out / adaptive smoothing", "Held out / interpolation", "Coverage"),
        *("Omitted / interpolation", "Coverage"),
        *("Forecast / persistence", "Coverage"),
    )
    rows = []
    with enter_temporary_directory():
        for name, road in roads.items():
            row = score_held_out_times(*road) + score_omitted_sensors(*road)
            row += score_forecasts(*road)
            print_table_row(name, *(f"{score:.2f}" for score in row))
            rows.append(row)
    print_table_row("geometric mean", *(f"{score:.2f}" for score in compute_geometric_mean(rows)))


if __name__ == "__main__":
    main()
