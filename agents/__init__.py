"""`Agent`, its run loop, and the roles of the built-in systems."""

from typing import TYPE_CHECKING

from .budget import Budget
from .loading import lazily
from .settings import Section

if TYPE_CHECKING:
    from .agent import Agent
    from .policy import Policy, load_policy

__all__ = ["Agent", "Budget", "Policy", "Section", "load_policy"]
__getattr__ = lazily(__name__, Agent="agent", Policy="policy", load_policy="policy")
