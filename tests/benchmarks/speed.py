"""The tables of docs/speed.md.

Arguments select sections: kernels, avx2, viscous, core, first_use, commands, python.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from flood_data import FIVE_RATES, RECIPE_CELL_COUNT, RECIPE_TRUTH, write_case
from harness import enter_temporary_directory, print_table_header, print_table_row, select_sections
from plain import build_ensemble_case, solve_baseline_rusanov, solve_baseline_viscous
from rigs import simulate_rig

import fluxid_cli
from fluxid_cli.applications.coreflood.capillarity import CapillaryPressurePrior
from fluxid_cli.applications.coreflood.data.schedules import apply_pump_schedule
from fluxid_cli.applications.coreflood.observations import PressureDrop, ProducedVolume
from fluxid_cli.applications.coreflood.relperm_model import (
    CoreProperties,
    RelativePermeabilityModel,
)
from fluxid_cli.model.experiment import Experiment
from fluxid_cli.model.forward_model import ForwardModel
from fluxid_cli.model.model import Model
from fluxid_cli.model.observation_table import ObservationTable
from fluxid_cli.pde.piecewise import PiecewiseConstant
from fluxid_cli.pde.scenario import UNIT_RATE, Scenario
from fluxid_cli.pde.solvers.viscous import ViscousSolver, count_graded_steps

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
DOCS_DIRECTORY = BENCHMARK_DIRECTORY.parents[1] / "docs"
sys.path.insert(0, str(BENCHMARK_DIRECTORY.parent))
from reference import solve_rusanov_numpy  # noqa: E402
from samples import COLUMN_SETUP, simulate_column  # noqa: E402

# The member count, the cell count, and whether the initial condition is smooth.
KERNEL_CASES = [
    (1, 1000, False),
    (2, 1000, False),
    (10, 1000, False),
    (100, 1000, False),
    (1000, 1000, False),
    (10, 10_000, False),
    (100, 1000, True),
]
VISCOUS_TOLERANCE = 1e-3  # the RMS error in c at which the viscous solvers are compared
# A command is repeated until either limit is reached, and its median is reported.
MAX_TOTAL_SECONDS = 3
MAX_REPEAT_COUNT = 7

READING_COUNTS = 1000, 10_000, 100_000
PAPER_OVERRIDES = "ensemble=paper plots=false"
COLUMN_OVERRIDES = " ".join(COLUMN_SETUP).replace(", ", ",")
COMMANDS = [
    "--help",
    f"run {PAPER_OVERRIDES}",
    "run",
    "run plots=false hydra.run.dir=first",
    "run plots=false ensemble.size=5000",
    "run experiment=realistic plots=false",
    f"run -m {PAPER_OVERRIDES} seed=range(100) hydra.sweep.dir=serial",
    f"run -m {PAPER_OVERRIDES} seed=range(100) hydra/launcher=joblib",
    f"run -m {PAPER_OVERRIDES} seed=range(1000) hydra/launcher=joblib hydra.sweep.dir=large",
    "report serial",
    "report large",
    "predict first",
    "predict first observations.interval=0.002",
    "design experiment=realistic",
    "design first",
    "report first",
    *(f"fit {count}.csv {COLUMN_OVERRIDES}" for count in READING_COUNTS),
    "fit rig.csv",
    "fit column.csv boundary=wall c_range=[0,12]",
    "fit curves.csv field=settling law=vesilind",
    "compare curves.csv field=settling",
    "fit road.csv field=traffic law=triangular",
    "compare road.csv field=traffic",
    "fit case.yaml law=corey",
    "fit case.yaml",
]
# A child's peak memory starts from its parent's, so each command runs under a small parent.
TIMER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def time_call(call, repeat_count):
    """Return the median duration of `call` in seconds, after one warm-up call."""
    call()
    time.sleep(0.05)  # the baseline solver's threads spin for a while after it returns
    return np.median(timeit.repeat(call, number=1, repeat=repeat_count))


def measure_process(*python_arguments):
    """Return the duration in seconds, and the peak memory of the largest process in MB."""
    command = [sys.executable, "-c", TIMER_SCRIPT, *python_arguments]
    seconds, kilobytes = map(float, subprocess.check_output(command, text=True).split())
    return seconds, kilobytes / 1024


def measure_command(command):
    return measure_process("-m", "fluxid_cli", *command.split())


def benchmark_kernels():
    print_table_header("Case", "Baseline, ms", "NumPy", "rusanov", "exact", "Largest difference")
    for member_count, cell_count, is_smooth in KERNEL_CASES:
        case = build_ensemble_case(member_count, cell_count, is_smooth)
        nodes, fluxes, c0, dx, times, _ = case
        repeat_count = 3 + 10**8 // (member_count * cell_count**2)
        baseline_seconds = time_call(partial(solve_baseline_rusanov, *case), repeat_count)
        solve_one_member = partial(solve_rusanov_numpy, nodes, fluxes[0], c0, dx, times)
        durations = [member_count * time_call(solve_one_member, 1)]
        for solver in ("rusanov", "exact"):
            durations.append(time_call(partial(fluxid_cli.solve, *case, solver), 5 * repeat_count))
        difference = abs(fluxid_cli.solve(*case) - solve_baseline_rusanov(*case)).max()
        print_table_row(
            f"{member_count} × {cell_count} cells{', smooth' if is_smooth else ''}",
            f"{1e3 * baseline_seconds:.3g}",
            *(f"{baseline_seconds / seconds:.3g}×" for seconds in durations),
            f"{difference:.0e}",
        )


def benchmark_avx2_kernels():
    """Repeat `benchmark_kernels` with both solvers compiled for a processor without AVX-512."""
    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+avx"}
    subprocess.run([sys.executable, __file__, "kernels"], env=os.environ | haswell, check=True)


def solve_fluxid_viscous(nodes, fluxes, diffusion, c0, dx, times, sensors):
    return fluxid_cli.solve(nodes, fluxes, c0, dx, times, sensors, "viscous", diffusion)


def build_viscous_call(solver, diffusivity, member_count, cell_count):
    nodes, fluxes, *grid_arguments = build_ensemble_case(member_count, cell_count)
    return partial(solver, nodes, fluxes, diffusivity * (0.5 + nodes), *grid_arguments)


def find_min_cell_count(solver, diffusivity, reference):
    """Return the coarsest grid on which `solver` is within `VISCOUS_TOLERANCE` of `reference`."""
    for cell_count in 20 * np.unique(np.geomspace(2, 400, 60).astype(int)):
        readings = build_viscous_call(solver, diffusivity, 1, cell_count)()
        if np.std(readings - reference) < VISCOUS_TOLERANCE:
            return cell_count
    raise RuntimeError(f"{solver.__name__} does not converge at D = {diffusivity}")


def benchmark_viscous_solver():
    print_table_header("D", "Baseline: cells", "Baseline: ms", "viscous: cells", "Speed-up")
    for diffusivity in (0.01, 0.03, 0.1, 1):
        fine_cell_count = 8000 if diffusivity < 0.1 else 2000
        reference = build_viscous_call(solve_baseline_viscous, diffusivity, 1, fine_cell_count)()
        measurements = []
        for solver in (solve_baseline_viscous, solve_fluxid_viscous):
            cell_count = find_min_cell_count(solver, diffusivity, reference)
            seconds = time_call(build_viscous_call(solver, diffusivity, 100, cell_count), 5)
            measurements.append((cell_count, seconds))
        (baseline_cells, baseline_seconds), (viscous_cells, viscous_seconds) = measurements
        print_table_row(
            diffusivity,
            baseline_cells,
            f"{1e3 * baseline_seconds:.3g}",
            viscous_cells,
            f"{baseline_seconds / viscous_seconds:.2g}×",
        )


def benchmark_core_flood():
    """Time an ensemble of floods at five rates, with about 400 implicit steps on 50 cells."""
    properties = CoreProperties((140.0, 28.0), None, 0.4)
    flux_model = RelativePermeabilityModel("corey", properties, (0.2, 1))
    model = Model([], flux_model, components=[CapillaryPressurePrior(flux_model)])
    ensemble = model.build_ensemble(0.3 * model.prior.draw_samples(np.random.default_rng(0), 200))

    hours, rates = FIVE_RATES
    rate = PiecewiseConstant(rates[::40] / np.pi, hours[39:-1:40])
    scenario = apply_pump_schedule(
        Scenario((0, 8), (0.2, 1), PiecewiseConstant(np.array([0.2]))), rate, UNIT_RATE
    )
    observations = ObservationTable.concatenate(
        ObservationTable.from_arrays(ProducedVolume(), hours, 0),
        ObservationTable.from_arrays(PressureDrop(), hours, 0),
    )
    steps = next(n for n in range(50, 400) if count_graded_steps(scenario, hours[-1], n) >= 400)
    solver = ViscousSolver(50, implicit_steps=steps)
    forward_model = ForwardModel(solver, flux_model.nodes, [Experiment("", scenario, observations)])

    flood_seconds = time_call(partial(forward_model, ensemble), 9) / len(ensemble)
    baseline_seconds = time_call(partial(solve_baseline_rusanov, *build_ensemble_case()), 9)
    print(
        f"One flood takes {1e3 * flood_seconds:.2f} ms, "
        f"1/{baseline_seconds / flood_seconds:.0f} of the baseline solver's call."
    )


def benchmark_first_use():
    """Time the compilation of the kernels, with an empty Numba cache."""
    measure_process(DOCS_DIRECTORY / "make_examples.py")
    for command in ("run", "fit road.csv"):
        with patch.dict(os.environ, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=".")):
            cold_seconds, _ = measure_command(command)
            warm_seconds, _ = measure_command(command)
        print(f"The first `{command}` takes {cold_seconds - warm_seconds:.1f} s longer.")


def write_input_files():
    for count in READING_COUNTS:
        table = np.column_stack(simulate_column(time_count=count // 8))
        np.savetxt(f"{count}.csv", table, "%.8g", ",", header="t,x,c", comments="")
    np.savetxt("rig.csv", simulate_rig("convex", "several", 1).readings, delimiter=",")
    measure_process(DOCS_DIRECTORY / "make_examples.py")
    measure_process(DOCS_DIRECTORY / "make_column.py")
    write_case(".", RECIPE_TRUTH, *FIVE_RATES, seed=0, cells=RECIPE_CELL_COUNT)


def benchmark_commands():
    write_input_files()
    for command in ("fit road.csv", f"fit 1000.csv {COLUMN_OVERRIDES}", "run"):
        measure_command(f"{command} ensemble=smoke")  # compiles the kernels
    baseline_script = BENCHMARK_DIRECTORY / "plain.py"
    baseline_seconds = np.median([measure_process(baseline_script)[0] for _ in range(8)])
    print(f"The baseline process takes {baseline_seconds:.3f} s.\n")

    print_table_header("fluxid …", "s", "Relative to the baseline", "Peak MB")
    for command in COMMANDS:
        max_count = 1 if ".dir=" in command else MAX_REPEAT_COUNT  # a directory is written once
        runs = []
        while sum(seconds for seconds, _ in runs) < MAX_TOTAL_SECONDS and len(runs) < max_count:
            runs.append(measure_command(command))
        seconds, megabytes = np.median(runs, axis=0)
        print_table_row(
            f"`{command.removesuffix(COLUMN_OVERRIDES).strip()}`",
            f"{seconds:.2f}",
            f"{seconds / baseline_seconds:.2f}",
            f"{megabytes:.0f}",
        )


def benchmark_python_calls():
    directory = fluxid_cli.run(plots=False).folder
    readings = simulate_column(time_count=125)
    calls = {
        "`run()`": partial(fluxid_cli.run, plots=False),
        "the same, with 5000 members": partial(fluxid_cli.run, "ensemble.size=5000", plots=False),
        "`fit(t, x, c)`": partial(fluxid_cli.fit, readings, COLUMN_SETUP, plots=False),
        "`predict(folder)`": partial(fluxid_cli.predict, directory, plots=False),
        "`design(folder)`": partial(fluxid_cli.design, directory, plots=False),
        "`load(folder)`": partial(fluxid_cli.load, directory),
    }
    print_table_header("Call", "s")
    for name, call in calls.items():
        print_table_row(name, f"{time_call(call, 1):.3f}")


SECTIONS = {
    "kernels": benchmark_kernels,
    "avx2": benchmark_avx2_kernels,
    "viscous": benchmark_viscous_solver,
    "core": benchmark_core_flood,
    "first_use": benchmark_first_use,
    "commands": benchmark_commands,
    "python": benchmark_python_calls,
}

if __name__ == "__main__":
    with enter_temporary_directory():
        for run_section in select_sections(SECTIONS).values():
            run_section()
            print()
