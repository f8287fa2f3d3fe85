left: open
right: open
