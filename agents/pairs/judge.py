"""Scoring a bare network on the border task: no shield, no exploration."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...envs.border import Border
from ...envs.border_solver import optimal_return
from ...envs.scene import Scene
from ..policy import Policy, outputs


class BorderPolicy(Policy):
    def __init__(self, net: Any, zone: int) -> None:
        super().__init__(net)
        self._games = Border(zone)
        self._optimum = optimal_return(zone)

    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        """One game from every start or, given a number of `games`, from random ones."""
        starts = self._games.starts
        weights = np.full(len(starts), 1)
        if games:
            weights = np.random.default_rng(seed).multinomial(games, weights / len(starts))
        returns, fell = self._play(starts)
        score = float(np.average(returns, weights=weights))
        result = {"score": score, "games": int(weights.sum()), "falls": int(weights @ fell)}
        return result if games else result | {"of_optimum": score / self._optimum}

    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        games, total = self._games, 0.0
        [image] = games.reset(games.sample_starts(1, np.random.default_rng(seed)))
        yield games.show(image, "step 0", "return 0")
        for clock in itertools.count(1):
            step = games.step(np.array([self(image)]))
            image, total = step.observation[0], total + step.reward[0]
            fell = ", fell" if step.fell[0] else ""
            yield games.show(image, f"step {clock}{fell}", f"return {total:.0f}")
            if step.ended[0]:
                return

    def _play(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The return from each start, and whether it ended in a fall."""
        returns, fell = np.zeros(len(starts)), np.zeros(len(starts), bool)
        playing, observation = np.arange(len(starts)), self._games.reset(starts)
        while len(playing):
            step = self._games.step(outputs(self.net, observation).argmax(axis=-1))
            returns[playing] += step.reward
            fell[playing] = step.fell
            playing, observation = playing[~step.ended], step.observation[~step.ended]
        return returns, fell
