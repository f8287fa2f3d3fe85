law: triangular
peak: 0.35
