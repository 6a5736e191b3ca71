"""The combat game of the communicating team."""
