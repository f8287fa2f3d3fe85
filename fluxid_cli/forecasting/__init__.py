"""Predictions from a posterior, with noise: of the fitted data, and of new scenarios."""
