"""The games' rules, batched in NumPy, and the adapters for other environments."""

import gymnasium

from .api import BatchedEnv, TimeStep
from .episodes import Trajectory

__all__ = ["BatchedEnv", "TimeStep", "Trajectory"]

gymnasium.register("agentctl/Border-v0", entry_point=f"{__name__}.border.env:BorderEnv")
