"""The solver classes, and the Numba kernels that they call (`kernels`)."""
