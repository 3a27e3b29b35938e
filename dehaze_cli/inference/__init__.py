"""Running a model on photos: devices, engines, tiles, and the folder pipeline."""

MAX_STRENGTH = 1.5
