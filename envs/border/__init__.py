"""The border task of the Explorer/Accumulator pairs."""

from .game import Rules

__all__ = ["Rules"]
