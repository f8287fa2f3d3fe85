name: smc
# The maximum number of Metropolis steps per stage; the last stage may take twice as many.
# null means 52, or 16 per round when sampling starts from the MAP estimate.
moves: null
