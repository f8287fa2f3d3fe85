"""The kernels' source files: cache invalidation, and the references to them in docstrings."""

import importlib
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fluxid_cli import jit
from fluxid_cli.pde import boundary_conditions, probes
from fluxid_cli.pde.solvers import kernel_inputs
from fluxid_cli.pde.solvers.kernels import flux_table, front_tracking, rusanov, viscous

# The script replaces the installed package with the minimal one in its own directory.
KERNEL_SOURCE = """
import pathlib, sys, types
package = sys.modules["fluxid_cli"] = types.ModuleType("fluxid_cli")
package.__path__ = [str(pathlib.Path(__file__).with_name("fluxid_cli"))]

from fluxid_cli.jit import compile_kernel
from fluxid_cli.scaling import scale_value

@compile_kernel
def run_kernel(x):
    return scale_value(x)

print(run_kernel(21), sum(run_kernel.stats.cache_hits.values()))
"""
INLINE_SOURCE = """
from fluxid_cli.jit import compile_inline
{import_statement}

@compile_inline
def scale_value(x):
    return constants.FACTOR * x
"""


@pytest.mark.parametrize("kernel_module", [front_tracking, rusanov, viscous])
def test_kernel_dependencies_include_enums_and_inlined_functions(kernel_module):
    dependencies = jit.find_source_dependencies(Path(kernel_module.__file__))
    for module in (kernel_module, boundary_conditions, probes, kernel_inputs, flux_table):
        assert Path(module.__file__) in dependencies


@pytest.mark.parametrize(
    "import_statement",
    [
        "import fluxid_cli.settings.constants as constants",
        "from fluxid_cli.settings import constants",
        "from .settings import constants",
    ],
)
def test_edit_to_indirectly_imported_constant_invalidates_cache(tmp_path, import_statement):
    package = tmp_path / "fluxid_cli"
    (package / "settings").mkdir(parents=True)
    shutil.copy(jit.__file__, package)
    (package / "scaling.py").write_text(INLINE_SOURCE.format(import_statement=import_statement))
    (tmp_path / "kernel.py").write_text(KERNEL_SOURCE)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_kernel(factor):
        """Return the kernel's result and the number of cache hits."""
        (package / "settings" / "constants.py").write_text(f"FACTOR = {factor}")
        command = [sys.executable, "-B", str(tmp_path / "kernel.py")]
        output = subprocess.check_output(command, env=environment, text=True)
        return [int(word) for word in output.split()]

    assert run_kernel(2) == [42, 0]
    assert run_kernel(2) == [42, 1]
    assert run_kernel(3) == [63, 0]


def test_boundary_condition_docstring_is_complete_and_names_existing_functions():
    docstring = inspect.getdoc(boundary_conditions)
    for boundary_type in boundary_conditions.BoundaryType:
        assert f"\n{boundary_type.name} (" in docstring
    references = re.findall(r"`(\w+)\.(\w+)`", docstring)
    assert references
    for module_name, function_name in references:
        module = importlib.import_module(f"fluxid_cli.pde.solvers.kernels.{module_name}")
        assert hasattr(module, function_name)
