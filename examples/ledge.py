"""A task and a network of your own:

agentctl up --pairs 2 --env examples/ledge.py:Ledge --net examples/ledge.py:Table
"""

from typing import Any

import gymnasium
from gymnasium import spaces
from torch import Tensor, nn


class Ledge(gymnasium.Env):
    """Walk along a ledge. At each place one of three ways leads on, and the others lead off it."""

    def __init__(self, length: int = 8) -> None:
        self.length = length
        self.observation_space = spaces.Discrete(length + 1)
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.place = 0
        return self.place, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        if action != self.place**2 % 3:
            return self.place, -1.0, True, False, {"fall": True}
        self.place += 1
        return self.place, 1.0, self.place == self.length, False, {"fall": False}


class Table(nn.Module):
    """One value for each place and way."""

    def __init__(self, observation_space: spaces.Discrete, action_space: spaces.Discrete) -> None:
        super().__init__()
        self.values = nn.Embedding(int(observation_space.n), int(action_space.n))
        nn.init.zeros_(self.values.weight)

    def forward(self, place: Tensor) -> Tensor:
        return self.values(place)
