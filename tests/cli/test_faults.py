"""Recovery from full disks, corrupt files, restricted encodings and interruptions."""

import errno
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import QUICK_RUN
from sweep_helpers import start_sweep

from fluxid_cli import InputError, RunError, load, run
from fluxid_cli.jobs.task import Task, run_task

KERNEL_SCRIPT = """
from fluxid_cli.jit import compile_kernel as kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def run_python(*arguments, **environment):
    process = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, timeout=100
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.decode("cp1252")


def test_corrupt_or_other_cpu_cache_entry_triggers_recompilation(working_directory):
    (working_directory / "kernel.py").write_text(KERNEL_SCRIPT)
    environment = {"NUMBA_CACHE_DIR": str(working_directory / "cache")}
    assert run_python("kernel.py", **environment).split() == ["42", "0"]
    (cache_file,) = (working_directory / "cache").rglob("*.nbc")
    assert run_python("kernel.py", NUMBA_CPU_NAME="generic", **environment).split() == ["42", "0"]
    assert len([*cache_file.parent.iterdir()]) == 2
    assert run_python("kernel.py", **environment).split()[1] == "1"
    content = cache_file.read_bytes()
    cache_file.write_bytes(content[:900] + bytes(64) + content[964:])
    assert run_python("kernel.py", **environment).split() == ["42", "0"]
    assert cache_file.read_bytes()[900:964] != bytes(64)


def test_kernel_runs_when_cache_disk_is_full(working_directory, monkeypatch, capsys):
    def raise_disk_full(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    (working_directory / "kernel.py").write_text(KERNEL_SCRIPT)
    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    exec(compile(KERNEL_SCRIPT, working_directory / "kernel.py", "exec"), {"__name__": __name__})
    assert capsys.readouterr().out == "42 0\n"


def test_full_disk_leaves_no_summary_or_result_file(working_directory, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(RunError, match="No space left"):
        run(QUICK_RUN.split(), {"hydra.run.dir": "out"})
    assert not {"summary.json", "result.h5"} & {
        path.name for path in (working_directory / "out").iterdir()
    }


CORRUPTION_SCRIPT = """
import pathlib, sys
from fluxid_cli import InputError, load
content = pathlib.Path(sys.argv[1]).read_bytes()
for offset in range(0, 40 * 512, 512):
    pathlib.Path("result.h5").write_bytes(content[:offset] + bytes(512) + content[offset + 512 :])
    try:
        load(".")
    except InputError:
        print(offset)
"""


def test_corrupt_hdf5_heap_does_not_hang_load(working_directory):
    assert (
        "3072"
        in run_python(
            "-c", CORRUPTION_SCRIPT, Path(__file__).parents[1] / "results/format_1.h5"
        ).split()
    )


def test_corrupt_result_is_rejected_or_loads_unchanged(working_directory):
    original = run(QUICK_RUN.split(), "ensemble.size=4", "observations.interval=0.5")
    content = (original.folder / "result.h5").read_bytes()
    rejected_count = 0
    for offset in np.random.default_rng(0).integers(len(content), size=60):
        (working_directory / "result.h5").write_bytes(
            content[:offset] + b"\xa5" * 8 + content[offset + 8 :]
        )
        try:
            loaded = load(working_directory)
        except InputError:
            rejected_count += 1
        else:
            np.testing.assert_equal(
                (loaded.groups, loaded.summary), (original.groups, original.summary)
            )
    (working_directory / "result.h5").write_bytes(
        content.replace(b'"train_until":1', b'"train_until":3')
    )
    with pytest.raises(InputError, match="damaged"):
        load(working_directory)
    assert rejected_count > 20


def test_output_is_complete_in_cp1252_encoding(working_directory):
    arguments = ["run", "method=smc", "method.moves=2", "ensemble.size=16", "plots=false"]
    assert "Results:" in run_python("-m", "fluxid_cli", *arguments, PYTHONIOENCODING="cp1252")


def test_interrupted_calibration_resumes_with_printed_override(fluxid, working_directory):
    command = f"calibrate trials=3 {QUICK_RUN} solver.cells=4000"
    with start_sweep(
        "hydra.run.dir=out", ready_path="out/runs/1/config.yaml", command=command
    ) as process:
        process.send_signal(signal.SIGINT)
        (override,) = re.findall(r"with (\S+)", process.communicate()[1])
    status, output, _ = fluxid(command, override)
    assert status == 0 and "of 3 jobs are already complete" in output


def test_requeued_task_archives_partial_output_and_restarts(
    working_directory, main_run, monkeypatch
):
    task = Task(
        0, "run", main_run.config | {"plots": False}, working_directory / "0", working_directory
    )
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("fluxid_cli.commands.run.compute_flux_scores", lambda *_: sys.exit(-1))
        run_task(task, 1)
    assert load("0").status == "interrupted"
    assert run_task(task, 1) is None
    assert run_task(task, 1) is None  # already complete, so nothing more is archived
    assert task.has_complete_result()
    assert [path.name for path in (working_directory / "unfinished").iterdir()] == ["0-1"]
