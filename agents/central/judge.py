"""The groups' bare networks as one team, and its score."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, override

import numpy as np

from ...envs.adapters.matches import Arena, Matches, Step
from ...envs.rendering import Scene
from ...envs.resource.game import ResourceGames, Rules
from ...envs.resource.scores import score
from ...envs.resource.solver import optimal_return
from ..policy import Policy, outputs
from ..rl import arena
from .inputs import Encoder
from .joint import Joiner, best_moves

_AT_ONCE = 2000


class TeamPolicy(Policy):
    """Called with `{collector: observation}`, it returns `{collector: action}`."""

    def __init__(self, nets: list[Any], rules: Rules, encode: Encoder) -> None:
        super().__init__(nets[0])
        self.nets, self.rules, self._encode = nets, rules, encode

    @override
    def __call__(self, observation: dict[str, Any]) -> dict[str, int]:
        names = self.rules.names
        states = np.array([observation[name] for name in names], np.int16)
        return dict(zip(names, self._moves(states[:, None])[0].tolist(), strict=True))

    def play(self, games: ResourceGames) -> np.ndarray:
        return self._moves(games.observe())

    @override
    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        return score(self.play, fresh_games(self.rules, games or 10_000, seed))

    @override
    def optimum(self) -> float | None:
        return known_optimum(self.rules)

    @override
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
        return greedy_moves(self.nets, self._encode, states)


class ArenaPolicy(Policy):
    """For a user's environment, by its own names. Pass `infos` too, if the masks are in them."""

    def __init__(self, nets: list[Any], encode: Joiner, games: Arena) -> None:
        super().__init__(nets[0])
        self.nets, self._encode, self._arena = nets, encode, games

    @override
    def __call__(self, observation: dict[Any, Any], infos: Any = None) -> dict[Any, Any]:
        views = self._arena.roster.views(observation, infos or {}, 0)
        moves = greedy_moves(self.nets, self._encode, views[:, None])
        return self._arena.roster.orders(moves[0].tolist(), observation)

    @override
    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        return arena.score(self._arena, self._play, games or 200, seed)

    @override
    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        return arena.scenes(self._arena, self._play, seed)

    def _play(self, games: Matches) -> Iterator[Step]:
        while len(games):
            yield (step := games.step(greedy_moves(self.nets, self._encode, games.observe()).T))
            games.keep(~step.ended)


def known_optimum(rules: Rules) -> float | None:
    """Only with no observers is there one layout, and so one solution, for every game."""
    if rules.observer_count:
        return None
    with suppress(ValueError):  # The game is too large to solve.
        return optimal_return(rules, np.zeros((0, 2), np.int16))


def greedy_moves(nets: list[Any], encode: Encoder | Joiner, states: np.ndarray) -> np.ndarray:
    """States [members, B, D] to moves [B, members], with a network for each group."""
    moves = []
    for net, group in zip(nets, np.split(states, len(nets)), strict=True):
        inputs, frame = encode(group)
        q = outputs(net, inputs).sum(axis=1)
        moves.append(frame.real_moves(best_moves(q, frame, encode.moves)))
    return np.concatenate(moves, axis=1)


def fresh_games(rules: Rules, games: int, seed: int) -> Iterator[ResourceGames]:
    rng = np.random.default_rng(seed)
    return (ResourceGames(rules, min(left, _AT_ONCE), rng) for left in range(games, 0, -_AT_ONCE))
