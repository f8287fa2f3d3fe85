"""Plots and HTML, drawn from a stored result alone."""
