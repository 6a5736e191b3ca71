"""An environment that steps all its games at once.

agentctl up team --env examples/rendezvous.py:Rendezvous --steps 50000
"""

from typing import override

import numpy as np
from gymnasium import spaces

from agentctl.envs import BatchedEnv, TimeStep


class Rendezvous(BatchedEnv):
    """Two walkers on a line each see their own cell. They are paid 1 if they meet in time."""

    names = ("ann", "bob")
    action_space = spaces.Discrete(3)  # Left, stay or right.

    def __init__(self, games: int, rng: np.random.Generator, cells: int = 9) -> None:
        super().__init__(games, rng)
        self.cells, self.observation_space = cells, spaces.Discrete(cells)
        self.places, self.clock = np.zeros((games, 2), int), np.zeros(games, int)

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        self.places[which] = self.rng.integers(self.cells, size=(which.sum(), 2))
        self.clock[which] = 0
        return TimeStep(self.places)

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        self.places = (self.places + actions - 1).clip(0, self.cells - 1)
        self.clock += 1
        met = self.places[:, 0] == self.places[:, 1]
        return TimeStep(self.places, met, met, self.clock == 5, info={"success": met})
