# For `predict`: keep the boundary conditions of the source result.
left: null
right: null
