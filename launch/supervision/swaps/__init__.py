"""Replacing agents while the run goes on."""
