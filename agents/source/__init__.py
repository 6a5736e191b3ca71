"""Importing the code that a run has stored."""
