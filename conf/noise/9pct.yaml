sigma: 0.09
