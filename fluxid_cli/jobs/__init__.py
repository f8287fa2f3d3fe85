"""Runs commands as jobs: output directories, sweeps, resuming and launchers."""
