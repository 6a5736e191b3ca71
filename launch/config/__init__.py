"""From options and topology files to the plan of a run."""
