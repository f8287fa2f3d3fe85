name: viscous
cells: null  # null uses enough cells to keep the discretisation error well below the noise
