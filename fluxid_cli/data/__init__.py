"""Case files and tables of measurements, and the loader that turns them into a `Dataset`."""
