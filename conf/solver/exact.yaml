name: exact
smooth_fans: true  # interpolate across each rarefaction fan, as for a smooth flux
