"""Numba kernels that solve the conservation law for a batch of ensemble members.

    Entry point                     Supporting modules
    rusanov.solve_rusanov
    front_tracking.track_fronts     riemann (Riemann problems), front_list (fronts and probes)
    viscous.solve_viscous           viscous_scheme (fluxes, one time step), viscous_probes

Common to several schemes are `flux_table` (piecewise linear tables), `grid` (cell averages and
probes on a grid), `simd` and `simd_table_lookup` (explicit vector operations).

All kernels work in the units of `kernel_inputs`, where c is u and flux is f / node_spacing.
`pde.boundary_conditions` lists the functions that implement each boundary condition.
"""
