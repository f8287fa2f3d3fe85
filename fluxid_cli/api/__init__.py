"""The commands and their results, for Python."""
