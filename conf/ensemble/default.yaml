size: 500    # members for esmda, particles for smc
steps: 16    # esmda only: the number of assimilation steps
ratio: 0.35  # esmda only: the ratio of each inflation factor α to the previous one
