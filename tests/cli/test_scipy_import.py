"""The command hides SciPy's BLAS from Numba for a faster start, but not from a plug-in."""

import subprocess
import sys
from pathlib import Path

import pytest
from samples import QUICK_RUN

pytest.importorskip("scipy")

PLUGIN_SOURCE = """
import sys

from fluxid_cli.config.settings import MethodSettings
from plugins.importance_sampler import ImportanceSampler


def use_scipy():
    is_after_probe = "numba.np.arraymath" in sys.modules
    was_loaded = "scipy.linalg" in sys.modules
    from scipy.optimize import brentq

    root = brentq(lambda x: x - 0.25, 0, 1)
    print(f"{is_after_probe=} {was_loaded=} {root=:.2f}")


class ScipySampler(ImportanceSampler):
    def draw_samples(self, *arguments):
        samples = super().draw_samples(*arguments)
        use_scipy()
        return samples


class ScipySettings(MethodSettings, frozen=True):
    def build_sampler(self, ensemble):
        return ScipySampler(ensemble.size, 100)
"""

# Registers the plug-in, and then runs the command as `python -m fluxid_cli` does.
LAUNCHER = f"""
import runpy, sys
from fluxid_cli.registry import SAMPLERS

sys.path += [".", {str(Path(__file__).parents[1])!r}]
SAMPLERS.register("scipy", "scipy_plugin:ScipySettings")
runpy.run_module("fluxid_cli", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("top_level_code", "expected_output"),
    [
        ("use_scipy()", "is_after_probe=False was_loaded=False root=0.25"),
        ("", "is_after_probe=True was_loaded=False root=0.25"),
    ],
    ids=["before_probe", "after_probe"],
)
def test_plugin_imports_scipy_but_numba_does_not(
    working_directory, top_level_code, expected_output
):
    (working_directory / "scipy_plugin.py").write_text(PLUGIN_SOURCE + top_level_code)
    command = [sys.executable, "-c", LAUNCHER, "run", "method=scipy", *QUICK_RUN.split()]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert expected_output in process.stdout
