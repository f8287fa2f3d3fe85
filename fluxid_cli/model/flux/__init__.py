"""Priors of the flux f(c): the common interface, a Gaussian process, and parametric laws."""
