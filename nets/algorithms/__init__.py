"""Algorithms, their losses, and exploration."""
