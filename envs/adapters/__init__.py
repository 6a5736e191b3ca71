"""Other libraries' environments as batched ones, with a check of all that they return."""
