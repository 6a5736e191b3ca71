"""Scoring a bare network on its task: no shield, no exploration."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, override

import numpy as np

from ...envs.adapters.episodes import EVALUATION_SEEDS, Episodes, Step
from ...envs.border.game import Border
from ...envs.border.solver import optimal_return
from ...envs.rendering import Scene, of_picture
from ..policy import Policy, mean_return, outputs, tally
from ..rl.exploration import best
from ..source.loading import trying

_AT_ONCE = 10
USUAL_EFFORT, _MOST_GAMES = 10_000, 300


class BorderPolicy(Policy):
    def __init__(self, net: Any, zone: int) -> None:
        super().__init__(net)
        self._games = Border(zone)
        self._optimum = optimal_return(zone)

    @override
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

    @override
    def optimum(self) -> float:
        return self._optimum

    @override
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


class EpisodePolicy(Policy):
    """For a user's environment. Pass a step's `info` too, if the action mask is in that."""

    def __init__(self, net: Any, games: Episodes, for_show: Callable[[], Episodes]) -> None:
        super().__init__(net)
        self._games, self._for_show = games, for_show
        self.effort = USUAL_EFFORT

    @override
    def __call__(self, observation: Any, info: Mapping[str, Any] | None = None) -> Any:
        games = self._games
        q = outputs(self.net, games.observations.row(observation)[None])[0]
        return games.actions[int(best(q, games.actions.allowed(observation, info or {})))]

    @override
    def evaluate(self, games: int | None = None, seed: int = 0) -> dict[str, Any]:
        """With no number of `games`, as many as take `effort` steps, from 10 to 300."""
        rng, returns, falls, steps = np.random.default_rng(seed), [], 0, 0

        def counted(step: Step) -> Step:
            nonlocal falls, steps
            falls, steps = falls + int(step.fell.sum()), steps + len(step.fell)
            return step

        while (left := (games or _MOST_GAMES) - len(returns)) and (games or steps < self.effort):
            seeds = rng.integers(*EVALUATION_SEEDS, size=min(left, _AT_ONCE))
            returns += tally(map(counted, self._play(self._games, seeds)), len(seeds))
        return mean_return(returns) | {"falls": falls}

    @override
    def scenes(self, seed: int = 0) -> Iterator[Scene]:
        games, total = self._for_show(), 0.0
        seeds = np.random.default_rng(seed).integers(*EVALUATION_SEEDS, size=1)
        for clock, step in enumerate(self._play(games, seeds), 1):
            total += step.reward[0]
            with trying("draw the environment"):
                yield of_picture(games.picture(), f"step {clock}", f"return {total:.4g}")

    def _play(self, games: Episodes, seeds: np.ndarray) -> Iterator[Step]:
        observation, allowed = games.reset(seeds)
        while len(observation):
            yield (step := games.step(best(outputs(self.net, observation), allowed)))
            observation, allowed = step.observation[~step.ended], step.allowed[~step.ended]
