"""Agent-0, which decides for a group of collectors (Ahmady-Moghaddam, 2022)."""

from typing import TYPE_CHECKING, Any

from .collector import Collector
from .world import World

if TYPE_CHECKING:
    from .agent_zero import AgentZero

__all__ = ["AgentZero", "Collector", "World"]


def __getattr__(name: str) -> Any:
    if name != "AgentZero":
        raise AttributeError(name)
    from .agent_zero import AgentZero  # Late, as it brings torch, which the others do without.

    return AgentZero
