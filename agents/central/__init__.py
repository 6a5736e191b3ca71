"""Agent-0, which decides for a group of collectors (Ahmady-Moghaddam, 2022)."""

from typing import TYPE_CHECKING

from ..source.loading import lazily
from .collector import Collector
from .world import World

if TYPE_CHECKING:
    from .agent_zero import AgentZero

__all__ = ["AgentZero", "Collector", "World"]
__getattr__ = lazily(__name__, AgentZero="agent_zero")
