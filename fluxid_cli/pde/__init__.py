"""The forward problem: conservation laws, initial and boundary conditions, and solvers."""
