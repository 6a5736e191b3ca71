"""Traffic Junction, the standard test of learnt communication."""

from .game import Rules

__all__ = ["Rules"]
