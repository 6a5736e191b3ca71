"""The resource game as a batched environment."""

from typing import Any, override

import numpy as np
from gymnasium import spaces

from ..api import BatchedEnv, TimeStep
from ..rendering import Scene
from .game import MOVES, ResourceGames, Rules
from .render import show


class ResourceBatch(BatchedEnv):
    """`info` has each collector's `contributions` to the reward and its `collections`, [B, M],
    and which resources were `collected`, which are `new`, and their `watchers`, [B, N]."""

    def __init__(self, games: int, rng: np.random.Generator, rules: Rules) -> None:
        super().__init__(games, rng)
        self.names, self.board = rules.names, ResourceGames(rules, games, rng)
        highest = max(rules.size - 1, rules.observer_count)
        self.observation_space = spaces.Box(0, highest, (rules.observation_size,), np.int16)
        self.action_space = spaces.Discrete(len(MOVES))

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        self.board.reset(which)
        return self._show(info={"new": self.board.present & which[:, None]})

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        board, rules = self.board, self.board.rules
        contributions, shares = board.step(actions)
        is_own = rules.reward == "contribution"
        reward = contributions if is_own else contributions.sum(axis=1, keepdims=True)
        terminated, collected = ~board.present.any(axis=1), shares.any(axis=1)
        info = {"contributions": contributions, "collections": shares.sum(axis=2)}
        info |= {"collected": collected, "new": collected & board.present}
        truncated = ~terminated & (board.clock >= rules.horizon)
        return self._show(reward=reward, terminated=terminated, truncated=truncated, info=info)

    @override
    def render(self) -> Scene:
        return show(self.board)

    @override
    def state_dict(self) -> Any:
        return self.board.state_dict()

    @override
    def load_state_dict(self, state: Any) -> None:
        self.board.load_state_dict(state)

    def _show(self, info: dict[str, np.ndarray], **outcome: Any) -> TimeStep:
        board, info = self.board, info | {"watchers": self.board.watchers()}
        step = TimeStep(board.observe(), info=info, clock=board.clock.copy(), **outcome)
        return step.filled(len(MOVES))
