name: rusanov
cells: 1000
