"""Displacement of one fluid by another: the front and its breakthrough time."""
