sigma: 0.03
