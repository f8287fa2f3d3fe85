"""The unknowns other than the flux, each a block of the prior with its effect on an ensemble."""
