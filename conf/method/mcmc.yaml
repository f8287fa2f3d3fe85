# The paper's random-walk Metropolis sampler.
name: mcmc
beta: 0.05
burn_in: 400
steps: 2000
thin: 20
chains: 1
