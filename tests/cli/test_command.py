"""The `fluxid` command: validation, output, help, completion, imports and signals."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import yaml
from samples import QUICK_RUN

from fluxid_cli import load
from fluxid_cli.cli.completion import list_completions

FLUXID = [sys.executable, "-m", "fluxid_cli"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("chi=nan", "chi.value: expected a finite number"),
        ("chi=1e9", "chi: expected waves no faster"),
        ("chi=1,2", "add -m"),
        ("chi=big", "chi: expected a number or one of"),
        ("noise.sigma=0", "noise.sigma: expected a number above 0"),
        ("ensemble.size=1", "ensemble.size: expected an integer >= 2"),
        ("ensemble.size=1e9", "ensemble.size: expected an integer <="),
        ("solver.cells=100000", "core-hours"),
        ("observations.interval=1e-9", "observations.interval"),
        ("observations.sensors=[5,11]", "observations.sensors: expected positions in [0, 10]"),
        ("initial_state.edges=[5,4,6]", "initial_state.edges: expected increasing"),
        ("initial_state.edges=[4,5,16]", "initial_state.edges: expected positions"),
        ("initial_state.levels=[2,1,0,0]", "initial_state.levels: expected values within"),
        ("+ensemble.sise=3", "did you mean ensemble.size?"),
        ("prior=gausian", "prior: expected one of"),
        ("boundary=wall", "truth: expected zero at both ends"),
        ("boundary.left=leaky", "boundary.left: expected open, wall"),
        ("truth=table", "truth.path: expected text"),
        ("seed=-1", "seed: expected"),
        ("seed=[", "seed: cannot read"),
        ("stray", "expected key=value"),
        ("--bogus", "unrecognized"),
    ],
)
def test_invalid_input_exits_2_with_one_line_and_no_output_directory(
    fluxid, working_directory, override, message
):
    status, _, error = fluxid("run", override)
    assert status == 2 and message in error and error.count("\n") == 1
    assert not list(working_directory.iterdir())


def test_piped_output_is_plain_and_ends_with_output_directory(fluxid):
    status, output, _ = fluxid("run", QUICK_RUN)
    assert status == 0 and "\x1b" not in output and "iteration 6  misfit" in output
    assert load(output.split()[-1]).status == "complete"


def test_interactive_terminal_prints_styled_summary(fluxid, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    output = fluxid("run", QUICK_RUN, "hydra.run.dir=[red]x")[1]
    assert "\x1b" in output and "Flux error" in output and "[red]x" in output


def test_output_directory_with_special_characters_is_not_overwritten(fluxid, working_directory):
    output_directory = working_directory / "rø,n=(1)~${x}"
    override = r"hydra.run.dir=rø,n=(1)~\${x}"
    assert fluxid("run", QUICK_RUN, override)[0] == 0
    original_content = (output_directory / "result.h5").read_bytes()
    status, _, error = fluxid("run seed=1", QUICK_RUN, override)
    assert status == 2 and "already holds" in error
    assert (output_directory / "result.h5").read_bytes() == original_content


@pytest.mark.parametrize("arguments", ["a/config.yaml", "--config-dir a --config-name config"])
def test_saved_config_reproduces_run(fluxid, arguments):
    fluxid("run chi=77 init=c0_05 seed=5 hydra.run.dir=a ensemble=smoke")
    assert fluxid("run", arguments, "plots=false hydra.run.dir=b")[0] == 0
    np.testing.assert_array_equal(load("a").flux, load("b").flux)


def test_cfg_and_help_print_composed_config(fluxid):
    jobs = yaml.safe_load_all(fluxid("run chi=5,6 -m init=jump --cfg job")[1])
    assert [job["chi"]["value"] for job in jobs] == [5, 6]
    for command in ("run", "fit", "predict", "calibrate", "design", "paper"):
        assert "seed: 0" in fluxid(command, "--help")[1]


def test_completion_lists_commands_keys_and_options(fluxid, monkeypatch):
    assert list_completions("fluxid r") == ["run", "report"]
    assert list_completions("fluxid run method=mcmc method.b") == [
        "method.beta=",
        "method.burn_in=",
    ]
    assert list_completions("fluxid fit ") == []
    monkeypatch.setenv("COMP_LINE", "fluxid run init=ju")
    assert fluxid("-sc query=bash")[1] == "init=jump\n"
    assert "complete -o" in fluxid("-sc install=bash")[1]


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        ("--help", {"numba", "matplotlib", "numpy"}),
        ("run --help", {"numba", "matplotlib"}),
        (f"run {QUICK_RUN}", {"matplotlib", "pandas"}),
    ],
)
def test_command_does_not_import_unneeded_libraries(
    working_directory, arguments, forbidden_modules
):
    command = [sys.executable, "-X", "importtime", *FLUXID[1:], *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "fluxid_cli" in imported and not imported & forbidden_modules


@pytest.mark.parametrize(
    "overrides", ["ensemble.size=101", "experiment=realistic ensemble.size=90"]
)
def test_result_is_bit_identical_for_any_thread_count(working_directory, overrides):
    for thread_count in "13":
        environment = os.environ | {
            "NUMBA_NUM_THREADS": thread_count,
            "OPENBLAS_NUM_THREADS": thread_count,
        }
        command = [
            *FLUXID,
            "run",
            "plots=false",
            *overrides.split(),
            f"hydra.run.dir={thread_count}",
        ]
        subprocess.run(command, env=environment, check=True, capture_output=True)
    np.testing.assert_array_equal(load("1").flux, load("3").flux)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_leaves_loadable_result_or_no_result(working_directory, stop_signal):
    overrides = ["solver.cells=4000", "ensemble.steps=60", "ensemble.ratio=1", "hydra.run.dir=out"]
    with subprocess.Popen(
        [*FLUXID, "run", *overrides], stdout=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stdout if line.startswith("iteration 1"))
        process.send_signal(stop_signal)
        status = process.wait()
    if stop_signal == signal.SIGKILL:
        assert not (working_directory / "out" / "result.h5").exists()
    else:
        assert status == 130 and load("out").status == "interrupted"
        assert 2 <= len(load("out")["iterates"]["alpha"]) < 60


def test_run_without_writable_cache_compiles_and_prints_notice(working_directory):
    # ZipCacheLocator matches no plain file, which simulates a read-only install and home.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "ZipCacheLocator"}
    command = [*FLUXID, "run", *QUICK_RUN.split()]
    output = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert output.stdout.count("Compiling") == 1 and "Flux error" in output.stdout
