"""Input parsing: from files and arrays to measurement series, with their units and times."""
