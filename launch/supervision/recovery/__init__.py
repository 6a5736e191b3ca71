"""Going on after a fleet has failed."""
