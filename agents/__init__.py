"""`Agent`, its run loop, and the roles of the built-in systems."""

from typing import TYPE_CHECKING

from .budget import Budget
from .settings import Section
from .source.loading import lazily

if TYPE_CHECKING:
    from .agent import Agent
    from .policy import Policy
    from .rl.policies.saved import load_policy

__all__ = ["Agent", "Budget", "Policy", "Section", "load_policy"]
__getattr__ = lazily(__name__, Agent="agent", Policy="policy", load_policy="rl.policies.saved")
