"""Agents that join, leave and fail alone while the others go on."""
