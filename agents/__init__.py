"""`Agent`, its run loop, and the roles of the built-in systems."""

from .agent import Agent
from .budget import Budget
from .policy import Policy, load_policy
from .settings import Section

__all__ = ["Agent", "Budget", "Policy", "Section", "load_policy"]
