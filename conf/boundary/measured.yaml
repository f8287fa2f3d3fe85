left: measured
right: measured
