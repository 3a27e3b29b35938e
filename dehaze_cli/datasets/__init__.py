"""Finding training and evaluation data on disk, and synthesising haze."""
