"""The PettingZoo parallel interface to a built-in game, whose members all stay until it ends."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, override

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from .api import BatchedEnv, TimeStep

type ByAgent = dict[str, Any]


class OneGame(ParallelEnv[str, Any, Any]):
    render_mode = None
    has_mask = False
    """An observation is then `{"observation", "action_mask"}`."""
    last_info: tuple[str, ...] = ()

    def __init__(self, make: Callable[[int, np.random.Generator], BatchedEnv]) -> None:
        self._make, self._rng = make, np.random.default_rng()
        members = make(1, self._rng).members
        self.possible_agents, self.agents = members.names, []
        observed, acted = members.spaces[0]
        if self.has_mask:
            mask = spaces.Box(0, 1, (members.most_actions,), np.int8)
            observed = spaces.Dict(observation=observed, action_mask=mask)
        self.observation_spaces = self._by_agent(copy.deepcopy(observed) for _ in members.names)
        self.action_spaces = self._by_agent(copy.deepcopy(acted) for _ in members.names)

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
        self.batch, self.agents = self._make(1, self._rng), self.possible_agents.copy()
        return self._observe(self.batch.reset(np.ones(1, bool))), {n: {} for n in self.agents}

    @override
    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not (names := self.agents):
            raise RuntimeError("the episode is over: call reset() before step()")
        for name in names:
            if name not in actions or not self.action_spaces[name].contains(actions[name]):
                wanted = f"an action from 0 to {self.batch.members.most_actions - 1}"
                raise ValueError(f"{name} needs {wanted}, not {actions.get(name)!r}")
        step = self.batch.step(np.array([[actions[name] for name in names]]))
        self.agents = [] if step.ended[0] else names
        info = {key: step.info[key].item() for key in self.last_info if not self.agents}
        return (
            self._observe(step),
            self._by_agent(step.reward[0].tolist()),
            dict.fromkeys(names, step.terminated.item()),
            dict.fromkeys(names, step.truncated.item()),
            {name: info.copy() for name in names},
        )

    def _observe(self, step: TimeStep) -> ByAgent:
        return self._by_agent(
            {"observation": own, "action_mask": mask.astype(np.int8)} if self.has_mask else own
            for own, mask in zip(step.observation[0], step.mask[0], strict=True)
        )

    def _by_agent(self, values: Iterable[Any]) -> ByAgent:
        return dict(zip(self.possible_agents, values, strict=True))
