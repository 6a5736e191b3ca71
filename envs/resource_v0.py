"""The PettingZoo parallel interface to the resource game."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from .resource import MOVES, ResourceGames, Rules, collector_names

Observations = dict[str, np.ndarray]
Infos = dict[str, dict[str, Any]]


class ResourceEnv(ParallelEnv[str, np.ndarray, Any]):
    """Takes any field of `Rules` as a keyword."""

    metadata = {"name": "resource_v0", "render_modes": []}  # noqa: RUF012
    render_mode = None

    def __init__(self, **rules: Any) -> None:
        self.rules = Rules(**rules)
        self.possible_agents = collector_names(self.rules)
        self.agents = []
        self.games = ResourceGames(self.rules, 1, np.random.default_rng())
        highest = max(self.rules.size - 1, self.rules.observer_count)
        shape = (self.rules.observation_size,)
        self.observation_spaces = {
            name: spaces.Box(0, highest, shape, np.int16) for name in self.possible_agents
        }
        self.action_spaces = {name: spaces.Discrete(len(MOVES)) for name in self.possible_agents}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, Infos]:
        rng = self.games.rng if seed is None else np.random.default_rng(seed)
        self.games = ResourceGames(self.rules, 1, rng)
        self.agents = self.possible_agents.copy()
        return self._observe(), {name: {} for name in self.agents}

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[Observations, dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        names = self.agents
        if not names:
            raise RuntimeError("the episode is over: call reset() before step()")
        for name in names:
            if name not in actions or not self.action_spaces[name].contains(actions[name]):
                raise ValueError(f"{name} needs an action from 0 to 4, not {actions.get(name)!r}")
        step = self.games.step(np.array([[actions[name] for name in names]]))
        own = self.rules.reward == "contribution"
        rewards = step.contributions[0] if own else np.repeat(step.reward, len(names))
        self.agents = [] if step.ended[0] else names
        return (
            self._observe(),
            dict(zip(names, rewards.tolist(), strict=True)),
            dict.fromkeys(names, bool(step.terminated[0])),
            dict.fromkeys(names, bool(step.truncated[0])),
            {name: {} for name in names},
        )

    def _observe(self) -> Observations:
        return dict(zip(self.possible_agents, self.games.observe()[:, 0], strict=True))


parallel_env = ResourceEnv
