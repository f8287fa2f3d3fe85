"""HTML pages of results and sweeps."""
