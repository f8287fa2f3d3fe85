"""Matplotlib figures of results, sweeps and the paper. Every module imports Matplotlib."""
