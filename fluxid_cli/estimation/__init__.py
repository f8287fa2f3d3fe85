"""The MAP estimate, and the sampling problem built from it. `map_estimate` lists the stages."""
