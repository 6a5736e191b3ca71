"""Taking checkpoints, and keeping those that the run may go back to."""
