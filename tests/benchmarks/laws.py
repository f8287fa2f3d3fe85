"""The table of docs/laws.md: the coverage of the true parameters by `fit law=...`.

Each trial draws new parameters, and simulates the data with an independent solver on a fine grid.
Arguments select laws: greenshields, corey, vesilind.
"""

import numpy as np
import sludge_data
from harness import enter_temporary_directory, print_table_header, print_table_row, select_sections
from joblib import Parallel, delayed
from rigs import CLIPPED_NODES, NODES, NOISE_STD, OPEN_BOUNDARY, simulate_profiles

from fluxid_cli import fit

TRIAL_COUNT = 100
TIMES = np.linspace(0, 1, 41)
SENSORS = np.linspace(0, 1, 11)


def simulate_readings(rng, flux, diffusion, initial_profile, inlet, times=TIMES, sensors=SENSORS):
    """Return t, x and noisy c, for a constant `diffusion` and an open outlet."""
    boundaries = np.array([inlet, np.full(inlet.size, OPEN_BOUNDARY)])
    diffusion_table = np.full(NODES.size, diffusion)
    x, profiles = simulate_profiles(
        initial_profile, flux, diffusion_table, np.zeros_like, boundaries, times
    )
    c = np.array([np.interp(sensors, x, profile) for profile in profiles])
    return times, sensors, c + rng.normal(0, NOISE_STD, c.shape)


def draw_greenshields_case(rng):
    """Initial and boundary conditions are measured, and half of the trials have diffusion."""
    truth = {"free_speed": rng.uniform(0.8, 1.3), "jam_density": rng.uniform(1.0, 1.5)}
    flux = truth["free_speed"] * NODES * (1 - NODES / truth["jam_density"])
    phase = 7 * rng.random()
    inlet = 0.45 + 0.3 * np.sin(phase + 8 * np.linspace(0, 1, 500))
    diffusion = rng.choice([0, 0.005])

    def compute_initial_profile(x):
        return 0.45 + 0.3 * np.sin(phase + 5 * x)

    return simulate_readings(rng, flux, diffusion, compute_initial_profile, inlet), [], truth


def draw_corey_case(rng):
    """The initial condition and the inlet value are stated."""
    truth = {
        "speed": rng.uniform(0.6, 1.0),
        "exponent": rng.uniform(1.6, 3),
        "viscosity_ratio": np.exp(rng.uniform(-0.7, 1.6)),
    }
    injected = CLIPPED_NODES ** truth["exponent"]
    displaced = (1 - CLIPPED_NODES) ** truth["exponent"]
    flux = truth["speed"] * injected / (injected + displaced / truth["viscosity_ratio"])
    readings = simulate_readings(rng, flux, 0, np.zeros_like, np.ones(2), TIMES[1:], SENSORS[1:-1])
    overrides = ["domain=[0,1]", "c_range=[0,1]", "init.levels=[0]", "boundary.left=1"]
    return readings, overrides, truth


def draw_vesilind_case(rng):
    """The data are five settling curves of a compressible sludge."""
    compression_onset = rng.uniform(4, 8)
    truth = {"v0": rng.uniform(0.08, 0.16), "k": rng.uniform(2, 3.5) / compression_onset}
    velocity = truth["v0"] * np.exp(-truth["k"] * sludge_data.CONCENTRATIONS)
    rows = sludge_data.simulate_settling_curves(velocity, compression_onset, rng)
    return dict(zip(("c0", "t", "height"), rows.T, strict=True)), ["field=settling"], truth


# Each returns the readings, the overrides of the fit and the true parameters.
CASE_GENERATORS = {
    "greenshields": draw_greenshields_case,
    "corey": draw_corey_case,
    "vesilind": draw_vesilind_case,
}


def run_trial(law, seed):
    """Return, for each parameter, whether its band contains the truth, and its relative error."""
    rng = np.random.default_rng([seed, *law.encode()])
    readings, overrides, truth = CASE_GENERATORS[law](rng)
    with enter_temporary_directory():
        estimates = fit(readings, overrides, law=law, seed=seed, plots=False).parameters
    scores = []
    for name, true_value in truth.items():
        estimate = estimates[name]
        is_covered = estimate["q05"] <= true_value <= estimate["q95"]
        scores.append([is_covered, estimate["mean"] / true_value - 1])
    return scores


def main():
    print_table_header("Law", "Coverage of each parameter", "Median error")
    for law in select_sections(CASE_GENERATORS):
        scores = Parallel(-1)(delayed(run_trial)(law, seed) for seed in range(TRIAL_COUNT))
        is_covered, errors = np.transpose(scores)  # each of shape (parameters, trials)
        print_table_row(
            law,
            ", ".join(f"{coverage:.0%}" for coverage in is_covered.mean(axis=1)),
            ", ".join(f"{error:.1%}" for error in np.median(abs(errors), axis=1)),
        )


if __name__ == "__main__":
    main()
