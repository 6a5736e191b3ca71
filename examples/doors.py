"""A game that only talk can win, and a model of talk for it. `docs/guide-talk.md` explains both.

agentctl up team --env examples/doors.py:Doors --comm examples/doors.py:Strongest --steps 20000
"""

from typing import override

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from agentctl.envs import BatchedEnv, TimeStep
from agentctl.nets import Comm


class Doors(BatchedEnv):
    """One of three scouts is shown which of four doors is right. Each is paid 1 for opening it."""

    names = ("ann", "bob", "cy")
    observation_space = spaces.Discrete(5)  # The right door, or 4 for a scout who was not shown.
    action_space = spaces.Discrete(4)

    def __init__(self, games: int, rng: np.random.Generator) -> None:
        super().__init__(games, rng)
        self.right, self.shown = np.zeros((2, games, 1), int)

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        self.right[which] = self.rng.integers(4, size=(which.sum(), 1))
        self.shown[which] = self.rng.integers(3, size=(which.sum(), 1))
        return TimeStep(np.where(self.shown == np.arange(3), self.right, 4))

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        return TimeStep(np.full_like(actions, 4), reward=actions == self.right, terminated=True)


class Strongest(Comm):
    """Each member sends 8 numbers. A listener keeps the greatest of each that it hears."""

    def __init__(self, features: int) -> None:
        super().__init__(features)
        self.say = nn.Linear(features, 8)

    def transmit(self, f: Tensor) -> tuple[Tensor, Tensor]:
        return self.say(f), torch.ones(len(f), device=f.device)

    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        return messages.masked_fill(~heard[..., None], -torch.inf).amax(dim=1)
