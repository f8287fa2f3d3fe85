"""The first two tables of docs/trust.md. Arguments select sections: rigs, methods."""

import os
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import rigs
from harness import (
    compute_geometric_mean,
    enter_temporary_directory,
    print_table_header,
    print_table_row,
    select_sections,
)

from fluxid_cli import fit, run, solve
from fluxid_cli.inference.flux_constraints import build_interpolation_matrix
from fluxid_cli.inference.gaussian_processes import build_paper_process
from fluxid_cli.inference.prior import Prior
from fluxid_cli.inference.samplers.particles import MAX_R_HAT
from fluxid_cli.inference.scores import compute_flux_scores

RIG_SEEDS = range(3, 8)  # the defaults were tuned on lower seeds
RUN_SEEDS = range(100, 116)
CHI_VALUES = -200, -100, 50, 120, 200, 300
# The peer library is driven through `solve`, which has no mixing zone, so it gets sensors alone.
SENSORS_ONLY = "observations=sensors_only observations.width=0"
PEER_MEMBER_COUNT = 100
OVERRIDES_BY_METHOD = {
    "smc, exact, adaptive prior": "",
    "smc, exact, the paper's prior": "prior=gaussian",
    "smc, rusanov, the paper's prior": "prior=gaussian solver=rusanov ensemble.size=200",
    "esmda, exact": "prior=gaussian method=esmda",
    "esmda, rusanov": "prior=gaussian method=esmda solver=rusanov",
    "esmda, rusanov, `ensemble=paper`": "prior=gaussian method=esmda solver=rusanov ensemble=paper",
    "mcmc, exact": "prior=gaussian method=mcmc",
    "mcmc, rusanov": "prior=gaussian method=mcmc solver=rusanov",
    "sensors alone: smc, exact, adaptive prior": SENSORS_ONLY,
}


def create_worker_pool():
    os.environ["NUMBA_NUM_THREADS"] = "1"
    return ProcessPoolExecutor(mp_context=get_context("spawn"))


# The paper's experiment.


def run_experiment(overrides, chi, seed):
    with enter_temporary_directory():
        return run("experiment=realistic", overrides.split(), chi=chi, seed=seed, plots=False)


def score_fluxid(overrides, chi, seed):
    return run_experiment(overrides, chi, seed).scores


def score_peer(solver, chi, seed):
    """Score the ES-MDA of iterative_ensemble_smoother at its default of 5 equal steps."""
    import iterative_ensemble_smoother as peer

    simulation = run_experiment(f"{SENSORS_ONLY} method=esmda ensemble=smoke", chi, seed)
    data = simulation["observed_data"]
    is_training = ~data["held_out"]
    times = np.unique(data["t"][is_training])
    sensors = np.unique(data["where"])
    c0 = np.repeat([1, 0.6, 0.3, 0], [450, 50, 50, 450])
    block, nodes, basis, _ = build_paper_process("gaussian", 52, 0.25, 20, (0, 2))

    def compute_fluxes(theta):
        return (theta[:, :1] * theta[:, 1:]) @ basis  # the first column is the paper's γ

    theta = Prior(block).draw_samples(np.random.default_rng(seed), PEER_MEMBER_COUNT)
    variances = np.full(is_training.sum(), 0.03**2)
    smoother = peer.ESMDA(variances, data["value"][is_training], seed=seed)
    for _ in range(smoother.num_assimilations()):
        readings = solve(nodes, compute_fluxes(theta), c0, 0.01, times, sensors, solver)
        smoother.prepare_assimilation(Y=readings.reshape(PEER_MEMBER_COUNT, -1).T)
        theta = smoother.assimilate_batch(X=theta.T).T
    fluxes = compute_fluxes(theta) @ build_interpolation_matrix(nodes, simulation.c)
    return compute_flux_scores(fluxes - fluxes[:, :1], simulation["truth"]["flux"])


def benchmark_methods():
    methods = {name: (score_fluxid, overrides) for name, overrides in OVERRIDES_BY_METHOD.items()}
    for solver in ("exact", "rusanov"):
        methods[f"sensors alone: iterative_ensemble_smoother, {solver}"] = score_peer, solver
    print_table_header("Method", "Error", "At the worst χ", "Coverage", "Band width", "CRPS")
    with create_worker_pool() as pool:
        for name, method in methods.items():
            futures = [pool.submit(*method, *case) for case in product(CHI_VALUES, RUN_SEEDS)]
            errors, coverages, widths, crps = (
                np.reshape([future.result()[key] for future in futures], (len(CHI_VALUES), -1))
                for key in ("error", "coverage", "band_width", "crps")
            )
            print_table_row(
                name,
                f"{np.median(errors):.1%}",
                f"{np.median(errors, axis=1).max():.1%}",
                f"{coverages.mean():.0%}",
                f"{np.median(widths):.1%}",
                f"{np.median(crps):.1%}",
            )


# Simulated rigs.


class RigScores(NamedTuple):
    error: float
    coverage: float
    identified_coverage: float  # NaN if no interval of c is identified
    band_width: float
    r_hat: float
    fitted_diffusion: float  # the mean over c, or 0 if none is detected
    true_diffusion: float


def score_rig(simulate, overrides, *arguments):
    """Fit the rig `simulate(*arguments)` with `overrides`, and score the fit against its truth."""
    rig = simulate(*arguments)
    with enter_temporary_directory():
        result = fit(tuple(rig.readings.T), overrides, plots=False)
    true_flux = np.interp(result.c, rigs.NODES, rig.flux)
    true_flux -= true_flux[0]
    scores = compute_flux_scores(result.flux, true_flux)
    band = result["band"]
    # f is zero by definition at the first point.
    is_identified = band["decided"][1:]
    is_covered = ((band["q05"] <= true_flux) & (true_flux <= band["q95"]))[1:]
    return RigScores(
        error=scores["error"],
        coverage=scores["coverage"],
        identified_coverage=is_covered[is_identified].mean() if is_identified.any() else np.nan,
        band_width=scores["band_width"],
        r_hat=result.summary["diagnostics"]["r_hat"],
        fitted_diffusion=result["diffusion"]["mean"].mean() if "diffusion" in result else 0,
        true_diffusion=np.interp(result.c, rigs.NODES, rig.diffusion).mean(),
    )


def print_rig_row(name, all_scores):
    columns = RigScores(*np.transpose(all_scores))
    diffusion_cell = str(np.count_nonzero(columns.fitted_diffusion > 0))
    if (has_diffusion := columns.true_diffusion > 0).any():
        ratios = columns.fitted_diffusion[has_diffusion] / columns.true_diffusion[has_diffusion]
        diffusion_cell += f", error {np.median(abs(ratios - 1)):.0%}"
    print_table_row(
        name,
        len(all_scores),
        f"{compute_geometric_mean(columns.error):.1%}",
        f"{columns.error.max():.0%}",
        f"{columns.coverage.mean():.0%}",
        f"{np.nanmean(columns.identified_coverage):.0%}",
        f"{compute_geometric_mean(columns.band_width):.1%}",
        diffusion_cell,
        np.count_nonzero(columns.r_hat > MAX_R_HAT),
    )


def benchmark_rigs():
    print_table_header(
        *("Rig", "Fits", "Error", "Worst", "Coverage", "Where identified", "Band width"),
        *("D detected", f"R̂ > {MAX_R_HAT}"),
    )
    with create_worker_pool() as pool:

        def score_group(name, simulate, overrides, variants):
            cases = product(rigs.FLUX_FAMILIES, variants, RIG_SEEDS)
            futures = [pool.submit(score_rig, simulate, overrides, *case) for case in cases]
            group_scores = [future.result() for future in futures]
            print_rig_row(name, group_scores)
            return group_scores

        all_scores = []
        for rig_type in rigs.RIG_TYPES:
            all_scores += score_group(rig_type, rigs.simulate_rig, [], [rig_type])
        print_rig_row("**all of these**", all_scores)
        stated = rigs.simulate_stated_rig, rigs.STATED_OVERRIDES
        score_group("stated, D from 0.001 to 0.01", *stated, [1e-3, 3e-3, 1e-2])
        score_group("stated, no D", *stated, [0])
        score_group("f varies along x", rigs.simulate_rig, [], rigs.MISSPECIFIED_RIG_TYPES)


SECTIONS = {"rigs": benchmark_rigs, "methods": benchmark_methods}

if __name__ == "__main__":
    for run_section in select_sections(SECTIONS).values():
        run_section()
        print()
