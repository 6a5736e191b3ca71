"""Writing each type of object into a pickle, and rebuilding it with no call of unlisted code."""
