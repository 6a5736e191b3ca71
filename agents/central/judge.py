"""The groups' bare networks as one team, and its score."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...envs.resource import MOVES, ResourceGames, Rules, collector_names
from ...envs.resource_scores import score
from ...envs.scene import Scene
from ..policy import Policy, outputs
from .inputs import Encoder

_AT_ONCE = 2000


def split(joint: np.ndarray, group: int) -> np.ndarray:
    """Joint actions [B] to each collector's move, [B, G]."""
    return np.stack(np.unravel_index(joint, (len(MOVES),) * group), axis=1)


class TeamPolicy(Policy):
    """Called with `{collector: observation}`, it returns `{collector: action}`."""

    def __init__(self, nets: list[Any], rules: Rules, encode: Encoder) -> None:
        super().__init__(nets[0])
        self.nets, self.rules, self._encode = nets, rules, encode

    def __call__(self, observation: dict[str, Any]) -> dict[str, int]:
        names = collector_names(self.rules)
        states = np.array([observation[name] for name in names], np.int16)
        return dict(zip(names, self._moves(states[:, None])[0].tolist(), strict=True))

    def play(self, games: ResourceGames) -> np.ndarray:
        return self._moves(games.observe())

    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        return score(self.play, fresh_games(self.rules, games or 10_000, seed))

    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        game, total = ResourceGames(self.rules, 1, np.random.default_rng(seed)), 0.0
        yield game.show("step 0", "return 0")
        while True:
            step = game.step(self.play(game))
            total += step.reward[0]
            yield game.show(f"step {game.clock[0]}", f"return {total:.0f} ({step.reward[0]:+.0f})")
            if step.ended[0]:
                return

    def _moves(self, states: np.ndarray) -> np.ndarray:
        moves = []
        for net, group in zip(self.nets, np.split(states, len(self.nets)), strict=True):
            inputs, frame = self._encode(group)
            joint = outputs(net, inputs).sum(axis=1).argmax(axis=1)
            moves.append(frame.real_moves(split(joint, len(group))))
        return np.concatenate(moves, axis=1)


def fresh_games(rules: Rules, games: int, seed: int) -> Iterator[ResourceGames]:
    rng = np.random.default_rng(seed)
    return (ResourceGames(rules, min(left, _AT_ONCE), rng) for left in range(games, 0, -_AT_ONCE))
