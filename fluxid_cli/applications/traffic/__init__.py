"""Road traffic: the engineering quantities of a fundamental diagram."""
