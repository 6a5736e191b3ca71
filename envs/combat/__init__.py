"""The combat game of the communicating team."""

from .game import Rules

__all__ = ["Rules"]
