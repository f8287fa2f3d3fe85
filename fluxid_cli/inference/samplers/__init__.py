"""Algorithms that draw from a `Posterior`: one `Sampler` subclass per algorithm."""
