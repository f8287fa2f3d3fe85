"""The case schema of a core flood, and the loader of its histories and saturation profiles."""
