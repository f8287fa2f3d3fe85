"""Bayesian design of the next experiment: its initial state and its sensor positions."""
