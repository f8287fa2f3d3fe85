"""Simulated experiments: a known flux, its synthetic data, and the studies of the paper."""
