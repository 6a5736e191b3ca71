"""The run folder, and all that is written to it."""
