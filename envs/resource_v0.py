"""The PettingZoo parallel interface to the resource game."""

from typing import Any, override

import numpy as np
from gymnasium import spaces

from .parallel import TeamEnv
from .resource.game import MOVES, ResourceGames, Rules


class ResourceEnv(TeamEnv):
    """Takes any field of `Rules` as a keyword."""

    metadata = {"name": "resource_v0", "render_modes": []}  # noqa: RUF012

    def __init__(self, **rules: Any) -> None:
        self.rules = Rules(**rules)
        highest = max(self.rules.size - 1, self.rules.observer_count)
        observations = spaces.Box(0, highest, (self.rules.observation_size,), np.int16)
        super().__init__(self.rules.names, observations, len(MOVES))

    @override
    def _begin(self, rng: np.random.Generator) -> None:
        self.games = ResourceGames(self.rules, 1, rng)

    @override
    def _observe(self) -> np.ndarray:
        return self.games.observe()[:, 0]

    @override
    def _play(self, actions: np.ndarray) -> tuple[Any, bool, bool, dict[str, Any]]:
        step = self.games.step(actions[None])
        rewards = step.contributions if self.rules.reward == "contribution" else step.reward
        return rewards[0], step.terminated[0], step.truncated[0], {}


parallel_env = ResourceEnv
