"""The tables of docs/design.md: the reported gain of a design, against the realised gain.

Arguments select sections: from_the_prior, after_a_run.
"""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
from harness import (
    compute_geometric_mean,
    enter_temporary_directory,
    print_table_header,
    print_table_row,
    select_sections,
)
from joblib import Parallel, delayed

from fluxid_cli import design, fit, run
from fluxid_cli.inference.scores import compute_flux_scores

REALISTIC_OVERRIDES = ["experiment=realistic", "plots=false"]
# The joint fit is given the solver, the noise and the sensor width of the simulation.
JOINT_FIT_OVERRIDES = [
    "solver=exact",
    "prior=adaptive",
    "prior.speed=1",
    "noise.sigma=0.03",
    "noise.model_error=false",
    "observations.width=0.02",
]
CHI_TRUTHS = [f"chi={chi}" for chi in range(-200, 301, 100)]
LAWS = "corey", "greenshields", "let", "richardson_zaki", "triangular", "vesilind"
TRUTHS_BY_FAMILY = {
    "χ from -200 to 300": CHI_TRUTHS * 5,
    "the six other named laws": [f"truth={law}" for law in LAWS] * 5,
    "draws from the prior": ["truth=prior"] * 30,
}
PAIR_COUNT = 4  # of a repeated and a designed experiment, for each truth after a first run


def map_in_parallel(function, argument_tuples):
    return np.array(Parallel(-1)(delayed(function)(*arguments) for arguments in argument_tuples))


def compute_run_error(directory, *overrides):
    with chdir(directory):
        return run(REALISTIC_OVERRIDES, *overrides).scores["error"]


def benchmark_design_from_prior():
    proposal = design(None, REALISTIC_OVERRIDES)
    layout = proposal.summary["overrides"]
    print(proposal.summary["verdict"], *layout, sep="\n")
    print_table_header("Truths", "Pairs", "Error, paper's layout", "Error, designed", "Gain")
    for family, truths in TRUTHS_BY_FAMILY.items():
        trials = [(Path.cwd(), truth, f"seed={1000 + i}") for i, truth in enumerate(truths)]
        baseline_errors = map_in_parallel(compute_run_error, trials)
        design_errors = map_in_parallel(compute_run_error, [(*trial, layout) for trial in trials])
        print_table_row(
            family,
            len(truths),
            f"{compute_geometric_mean(baseline_errors):.1%}",
            f"{compute_geometric_mean(design_errors):.1%}",
            f"{compute_geometric_mean(baseline_errors / design_errors):.2f}",
        )


def compute_joint_error(first_run, overrides, seed):
    """Return the flux error of one fit to `first_run` and to a second run with `overrides`."""
    with enter_temporary_directory():
        # Only the second run's readings are used, so its sampler is as small as possible.
        second_run = run(overrides, ["ensemble.size=16", "method.moves=1"], seed=seed)
        entries = []
        for index, result in enumerate([first_run, second_run]):
            table = np.loadtxt(result.folder / "predictions.csv", delimiter=",", skiprows=1)
            is_training = table[:, -1] == 0
            np.savetxt(f"{index}.csv", table[is_training, :3])
            scenario = {key: result.config[key] for key in ("domain", "initial_state", "boundary")}
            entries.append({"file": f"{index}.csv", **scenario})
        Path("case.yaml").write_text(json.dumps({"c_range": [0, 1], "experiments": entries}))
        joint_fit = fit("case.yaml", JOINT_FIT_OVERRIDES, plots=False)
        return compute_flux_scores(joint_fit.flux, first_run["truth"]["flux"])["error"]


def compute_joint_errors(first_run, overrides):
    trials = [(first_run, overrides, 200 + i) for i in range(PAIR_COUNT)]
    return map_in_parallel(compute_joint_error, trials)


def benchmark_design_after_run():
    print_table_header("Truth", "Reported", "Realised")
    gains = []
    for index, truth in enumerate([*CHI_TRUTHS, "truth=corey", "truth=let"]):
        overrides = [*REALISTIC_OVERRIDES, "observations=sensors_only", truth]
        first_run = run(overrides, seed=100 + index)
        proposal = design(first_run, plots=False)
        repeat_errors = compute_joint_errors(first_run, overrides)
        design_errors = compute_joint_errors(first_run, overrides + proposal.summary["overrides"])
        reported_gain = proposal.scores["gain"]
        realized_gain = compute_geometric_mean(repeat_errors / design_errors)
        gains.append((reported_gain, realized_gain))
        print_table_row(truth, f"{reported_gain:.2f}", f"{realized_gain:.2f}")
    print_table_row("all", *(f"{gain:.2f}" for gain in compute_geometric_mean(gains)))


SECTIONS = {
    "from_the_prior": benchmark_design_from_prior,
    "after_a_run": benchmark_design_after_run,
}

if __name__ == "__main__":
    with enter_temporary_directory():
        for run_section in select_sections(SECTIONS).values():
            run_section()
