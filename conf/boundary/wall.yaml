left: wall
right: wall
