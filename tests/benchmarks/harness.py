"""What the benchmark scripts share: a working directory, section selection and table output."""

import sys
import tempfile
from contextlib import chdir, contextmanager

import numpy as np


@contextmanager
def enter_temporary_directory():
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        yield


def select_sections(sections):
    """Return the items of the dict `sections` that the command line names, or else all."""
    names = sys.argv[1:] or list(sections)
    if unknown := [name for name in names if name not in sections]:
        sys.exit(f"section: expected one of {', '.join(sections)}, got {unknown[0]}")
    return {name: section for name, section in sections.items() if name in names}


def print_table_header(*headings):
    print_table_row(*headings)
    print("|---" * len(headings) + "|")


def print_table_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compute_geometric_mean(values):
    """Average over the first axis."""
    return np.exp(np.log(values).mean(axis=0))
