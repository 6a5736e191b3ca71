"""A corridor of seven cells whose observation counts the steps, which tempts a learner to wait."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

END, LIMIT = 3, 12


class Errand(gymnasium.Env):
    """Either end finishes the game, and the one that is shown pays 1."""

    observation_space = spaces.Box(-LIMIT, LIMIT, (3,))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        self.state = np.array([0, self.np_random.choice([-END, END]), 0], np.float32)
        return self.state, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, Any]:
        place, goal, clock = self.state = self.state + np.float32([action - 1, 0, 1])
        return self.state, float(place == goal), bool(abs(place) == END), bool(clock == LIMIT), {}
