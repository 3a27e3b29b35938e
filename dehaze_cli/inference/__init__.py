"""Running a model on photos: devices, engines, tiles, and the folder pipeline."""
