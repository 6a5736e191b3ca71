"""The resource game of Agent-0 and its collectors."""

from .game import Rules

__all__ = ["Rules"]
