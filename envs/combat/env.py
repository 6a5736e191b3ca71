"""The combat game as a batched environment."""

from typing import Any, override

import numpy as np
from gymnasium import spaces

from ..api import BatchedEnv, TimeStep
from .game import WIN, CombatGames, Rules

STATE_SIZE = 8


class CombatBatch(BatchedEnv):
    """Every member gets the team's reward. `info` has its part for `hits`, and the flag `won`."""

    def __init__(self, games: int, rng: np.random.Generator, rules: Rules) -> None:
        super().__init__(games, rng)
        self.names, self.board = rules.names, CombatGames(rules, games, rng)
        shape = (rules.observation_size,)
        self.observation_space = spaces.Box(-rules.sight, rules.highest, shape, rules.dtype)
        self.action_space = spaces.Discrete(rules.actions)

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        self.board.reset(which)
        return self._show()

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        hits = self.board.step(actions.T)
        won, ended = self.board.results()
        reward, info = (hits + WIN * won)[:, None], {"hits": hits.astype(np.float32), "won": won}
        return self._show(reward=reward, terminated=ended, info=info)

    @override
    def state_dict(self) -> Any:
        return self.board.state_dict()

    @override
    def load_state_dict(self, state: Any) -> None:
        self.board.load_state_dict(state)

    def _show(self, **outcome: Any) -> TimeStep:
        board = self.board
        seen, mask = (x.transpose(2, 0, 1) for x in (board.observe(), board.allowed()))
        alive, state = board.alive[board.learners].T, self._state()
        step = TimeStep(seen, mask=mask, alive=alive, state=state, clock=board.clock, **outcome)
        position = np.stack([board.row[board.learners].T, board.col[board.learners].T], axis=2)
        return step._replace(position=position).filled(board.rules.actions)

    def _state(self) -> np.ndarray:
        """The clock, each side's strength, and the mean distances within and between the sides."""
        board = self.board
        rules, us, them = board.rules, board.learners, board.enemies
        both = board.alive & board.alive[:, None]
        numbers = [board.clock / rules.horizon]
        for side in (us, them):
            numbers += [board.alive[side].mean(axis=0), board.hp[side].mean(axis=0) / rules.hp]
        for pair in ((us, us), (them, them), (us, them)):
            total = (board.distance[pair] * both[pair]).sum(axis=(0, 1), dtype=np.int32)
            numbers.append(total / np.maximum(both[pair].sum(axis=(0, 1)), 1) / rules.size * 3)
        return np.stack(numbers, axis=1, dtype=np.float32)
