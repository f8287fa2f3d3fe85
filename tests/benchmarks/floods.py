"""The table of docs/core-floods.md: relative permeabilities fitted to simulated floods."""

import numpy as np
from flood_data import FIVE_RATES, ONE_RATE, SATURATIONS, draw_truth, write_case
from harness import enter_temporary_directory, print_table_header, print_table_row
from joblib import Parallel, delayed

from fluxid_cli import fit

SEEDS = range(100, 112)
# The true law, the fitted law and the capillary pressure.
CONFIGURATIONS = [
    ("corey", "corey", "none"),
    ("corey", "free", "none"),
    ("let", "free", "none"),
    ("corey", "corey", "pc.csv"),
    ("corey", "free", "pc.csv"),
    ("let", "free", "pc.csv"),
    ("corey", "corey", "inferred"),
    ("let", "free", "inferred"),
]


def score_relperms(result, truth, saturations):
    """Return the mean relative error and the coverage of both curves.

    They are scored from the Welge front saturation to the median of the final profile.
    """
    injected_mobility = truth.injected / truth.viscosities[0]
    displaced_mobility = truth.displaced / truth.viscosities[1]
    fractional_flow = injected_mobility / (injected_mobility + displaced_mobility)
    chord_slopes = fractional_flow / np.maximum(SATURATIONS - truth.initial, 1e-3)
    front_saturation = SATURATIONS[chord_slopes.argmax()]

    curves = result["relperm"]
    is_scored = (curves["c"] >= front_saturation) & (curves["c"] <= np.median(saturations[-1]))
    errors = []
    is_covered = []
    for fluid in ("injected", "displaced"):
        expected = np.interp(curves["c"], SATURATIONS, getattr(truth, fluid))[is_scored]
        mean, q05, q95 = (curves[fluid + suffix][is_scored] for suffix in ("", "_q05", "_q95"))
        errors.append(abs(mean / expected - 1))
        is_covered.append((q05 <= expected) & (expected <= q95))
    return np.mean(errors), np.mean(is_covered)


def run_trial(true_law, fitted_law, capillary, seed):
    truth = draw_truth(true_law, seed, has_capillarity=capillary != "none")
    schedule = ONE_RATE if capillary == "none" else FIVE_RATES
    with enter_temporary_directory():
        case_path, saturations = write_case(".", truth, *schedule, seed, capillary)
        result = fit(case_path, law=fitted_law, seed=seed, plots=False)
    return score_relperms(result, truth, saturations)


def main():
    print_table_header("Truth", "`law=`", "Pc", "Error", "Worst", "Coverage")
    for configuration in CONFIGURATIONS:
        scores = Parallel(-1)(delayed(run_trial)(*configuration, seed) for seed in SEEDS)
        errors, coverages = np.transpose(scores)
        cells = f"{errors.mean():.1%}", f"{errors.max():.1%}", f"{coverages.mean():.0%}"
        print_table_row(*configuration, *cells)


if __name__ == "__main__":
    main()
