"""Screening, gap imputation and smoothing of readings before a fit."""
