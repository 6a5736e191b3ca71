"""What the PettingZoo parallel interfaces share."""

import copy
from collections.abc import Iterable
from typing import Any, override

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

type ByAgent = dict[str, Any]


class TeamEnv(ParallelEnv[str, Any, Any]):
    """One game for a team whose members all stay until it ends."""

    render_mode = None

    def __init__(self, names: list[str], observations: spaces.Space[Any], actions: int) -> None:
        self.possible_agents, self.agents = names, []
        self.observation_spaces = {name: copy.deepcopy(observations) for name in names}
        self.action_spaces = {name: spaces.Discrete(actions) for name in names}
        self._actions = actions
        self._rng = np.random.default_rng()

    @override
    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    @override
    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    @override
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        self._rng = self._rng if seed is None else np.random.default_rng(seed)
        self._begin(self._rng)
        self.agents = self.possible_agents.copy()
        return self._by_agent(self._observe()), {name: {} for name in self.agents}

    @override
    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not (names := self.agents):
            raise RuntimeError("the episode is over: call reset() before step()")
        for name in names:
            if name not in actions or not self.action_spaces[name].contains(actions[name]):
                wanted = f"an action from 0 to {self._actions - 1}"
                raise ValueError(f"{name} needs {wanted}, not {actions.get(name)!r}")
        rewards, terminated, truncated, info = self._play(np.array([actions[n] for n in names]))
        self.agents = [] if terminated or truncated else names
        return (
            self._by_agent(self._observe()),
            self._by_agent(np.broadcast_to(rewards, len(names)).tolist()),
            dict.fromkeys(names, bool(terminated)),
            dict.fromkeys(names, bool(truncated)),
            {name: info.copy() for name in names},
        )

    def _by_agent(self, values: Iterable[Any]) -> ByAgent:
        return dict(zip(self.possible_agents, values, strict=True))

    def _begin(self, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _observe(self) -> Iterable[Any]:
        raise NotImplementedError

    def _play(self, actions: np.ndarray) -> tuple[Any, bool, bool, dict[str, Any]]:
        """The team's reward or each member's, terminated, truncated, and the info."""
        raise NotImplementedError
