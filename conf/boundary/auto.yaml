# `measured` at a boundary that has a sensor, and `open` otherwise.
left: auto
right: auto
