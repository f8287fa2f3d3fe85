"""The paper's question (iv): do fluxes identified at several χ predict the flux at another?"""

import numpy as np

from fluxid_cli.arrays import Floats
from fluxid_cli.results.comparisons import FluxFamily
from fluxid_cli.results.result import Result
from fluxid_cli.results.sweep_directory import FinishedJobs

_MIN_CHI_COUNT = 3  # one to leave out, and two that define a line
_FAMILY_KEYS = ("chi", "chi.value", "seed")  # the keys that may vary within a family


def build_flux_family(results: list[Result]) -> FluxFamily | None:
    """Cross-validate the fluxes of runs that differ only in χ and seed.

    Each χ in turn is left out, and its flux is predicted linearly from one run at each of its two
    neighbours. The errors are relative, in the 2-norm over c.

    Returns:
        The family, or None if there are fewer than three values of χ.
    """
    runs_by_chi: dict[float, list[Result]] = {}
    for result in results:
        runs_by_chi.setdefault(float(result.config["chi"]["value"]), []).append(result)
    if len(runs_by_chi) < _MIN_CHI_COUNT:
        return None
    chi = np.array(sorted(runs_by_chi))
    seed_count = min(map(len, runs_by_chi.values()))
    runs = [runs_by_chi[value][:seed_count] for value in chi]
    means = np.array([[run["band"]["mean"] for run in seed_runs] for seed_runs in runs])
    truth = np.array([seed_runs[0]["truth"]["flux"] for seed_runs in runs])

    def compute_errors(fluxes: Floats, index: int) -> Floats:
        return np.linalg.norm(fluxes - truth[index], axis=1) / np.linalg.norm(truth[index])

    indices = range(chi.size)
    return FluxFamily(
        chi=chi,
        c=results[0]["band"]["c"],
        identified=means.mean(axis=1),
        truth=truth,
        fitted_errors=[compute_errors(means[i], i) for i in indices],
        left_out_errors=[
            compute_errors(_predict_from_neighbors(chi, means, i), i) for i in indices
        ],
    )


def build_sweep_families(jobs: FinishedJobs) -> dict[str, FluxFamily]:
    """Group a sweep's runs of the displacement flux into families, labelled by the other keys."""
    groups: dict[str, list[Result]] = {}
    for record, result in jobs:
        if "truth" in result and result.config["truth"]["law"] == "displacement":
            swept = record.swept_values
            label = " ".join(f"{key}={swept[key]}" for key in swept if key not in _FAMILY_KEYS)
            groups.setdefault(label, []).append(result)
    families = {label: build_flux_family(results) for label, results in groups.items()}
    return {label: family for label, family in families.items() if family}


def _predict_from_neighbors(chi: Floats, means: Floats, index: int) -> Floats:
    """Interpolate `means` (χ, seeds, points) to `chi[index]`, or extrapolate at either end."""
    if index == 0:
        lower, upper = 1, 2
    elif index == chi.size - 1:
        lower, upper = index - 2, index - 1
    else:
        lower, upper = index - 1, index + 1
    # One seed gives every χ the same noise, so the two neighbours are taken from different seeds.
    upper_means = np.roll(means[upper], 1, axis=0)
    weight = (chi[index] - chi[lower]) / (chi[upper] - chi[lower])
    return means[lower] + weight * (upper_means - means[lower])
