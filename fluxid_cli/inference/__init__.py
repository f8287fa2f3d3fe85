"""Priors, likelihoods, the optimiser and the samplers, for any map from θ to predictions."""
