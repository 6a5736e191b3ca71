"""Sweeps over seeds and settings, and reports on them."""
