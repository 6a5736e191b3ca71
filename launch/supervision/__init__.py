"""Running a fleet: checkpoints, swaps, recovery and stops."""
