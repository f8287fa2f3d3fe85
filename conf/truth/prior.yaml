# A draw from the prior.
law: prior
