"""Scoring a bare network on the border task: no shield, no exploration."""

from typing import Any

import numpy as np

from ...envs.border import Border
from ...envs.border_solver import optimal_return
from ..policy import Policy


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

    def _play(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The return from each start, and whether it ended in a fall."""
        returns, fell = np.zeros(len(starts)), np.zeros(len(starts), bool)
        playing, observation = np.arange(len(starts)), self._games.reset(starts)
        while len(playing):
            step = self._games.step(self.values(observation).argmax(axis=-1))
            returns[playing] += step.reward
            fell[playing] = step.fell
            playing, observation = playing[~step.ended], step.observation[~step.ended]
        return returns, fell
