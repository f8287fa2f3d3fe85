sigma: 0.15
