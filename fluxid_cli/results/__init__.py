"""A result, its summary, and its output directory of HDF5, CSV and JSON files."""
