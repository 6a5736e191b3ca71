"""Any Gymnasium environment, played as the border task is: a batch of whole episodes at a time."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from ..spaces import Actions, Observations

type FallRule = Callable[[Any, float, bool, bool, Mapping[str, Any]], bool]
"""It takes what `step` returns."""
TRAINING_SEEDS, EVALUATION_SEEDS = (2**30, 2**31), (0, 2**30)
HORIZON = 500  # For an environment that states no limit of its own.
SURVEY_STEPS, SURVEY_GAMES = 300, 30  # Few, as a step or a reset can take a tenth of a second.


class Step(NamedTuple):
    """What one step did to each of a batch of games."""

    observation: np.ndarray
    allowed: np.ndarray
    reward: np.ndarray
    fell: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray


class Survey(NamedTuple):
    """What random play shows. It sets scales and choices, and is not learnt from."""

    steps: Step
    has_chance: bool
    """Whether an action's outcome can vary, so that one fall does not condemn it."""


class Episodes:
    """A batch of games that start together. A game leaves the batch when it ends.

    Gymnasium's vector environments step every game each time, which this must not.
    """

    def __init__(self, make: Callable[[], Any], is_fall: FallRule, horizon: int | None) -> None:
        self._make, self._is_fall = make, is_fall
        self._envs: list[gymnasium.Env[Any, Any]] = [env := make()]
        self._playing, self._clock = self._envs[:0], 0
        self.observations = Observations(env.observation_space)
        self.actions = Actions(env.action_space)
        self.spec = getattr(env, "spec", None)
        self.horizon = horizon or (self.spec and self.spec.max_episode_steps) or HORIZON

    def begin(self, games: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The first observations of training games, and the actions that each allows."""
        return self.reset(rng.integers(*TRAINING_SEEDS, size=games))

    def reset(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._envs += [self._make() for _ in seeds[len(self._envs) :]]
        self._playing, self._clock = self._envs[: len(seeds)], 0
        starts = zip(self._playing, seeds.tolist(), strict=True)
        return self._read([env.reset(seed=seed) for env, seed in starts])

    def step(self, actions: np.ndarray) -> Step:
        """Takes one action for each game that has not ended."""
        moves = zip(self._playing, actions.tolist(), strict=True)
        results: list[Any] = [env.step(self.actions[action]) for env, action in moves]
        self._clock += 1
        rows = [(float(r[1]), bool(self._is_fall(*r)), bool(r[2]), bool(r[3])) for r in results]
        reward, fell, terminated, truncated = map(np.array, zip(*rows, strict=True))
        ended = terminated | truncated | (self._clock >= self.horizon)
        self._playing = [env for env, over in zip(self._playing, ended, strict=True) if not over]
        return Step(*self._read(results), reward, fell, terminated, ended)

    def survey(self) -> Survey:
        """Plays each random game twice, with other luck the second time, and compares."""
        rng, steps, has_chance = np.random.default_rng(0), [], False
        fates: dict[tuple[bytes, int], bool] = {}
        room = min(SURVEY_STEPS, max((32 << 20) // self.observations.width, 50))
        for seed in rng.integers(*TRAINING_SEEDS, size=(SURVEY_GAMES, 1)):
            if len(steps) == room:
                break
            same, luck = copy.deepcopy(rng), np.random.default_rng(len(steps))
            moves, game = self._play_at_random(seed, rng, room - len(steps))
            if not has_chance:
                _, again = self._play_at_random(seed, same, len(game), luck)
                has_chance = _outline(game) != _outline(again)
            for move, step in zip(moves, game, strict=True):
                has_chance |= fates.setdefault(move, step.fell[0]) != step.fell[0]
            steps += game
        return Survey(Step(*map(np.concatenate, zip(*steps, strict=True))), bool(has_chance))

    def picture(self) -> Any:
        return self._envs[0].render()

    def _play_at_random(
        self,
        seed: np.ndarray,
        rng: np.random.Generator,
        most: int,
        luck: np.random.Generator | None = None,
    ) -> tuple[list[tuple[bytes, int]], list[Step]]:
        (observation, allowed), moves, steps = self.reset(seed), [], []
        if luck:
            getattr(self._envs[0], "unwrapped", self._envs[0]).np_random = luck
        while self._playing and len(steps) < most:
            action = (rng.random(allowed.shape) + allowed).argmax(axis=1)
            moves.append((observation.tobytes(), action.item()))
            steps.append(self.step(action))
            observation, allowed = steps[-1][:2]
        return moves, steps

    def _read(self, results: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        rows = np.array([self.observations.row(result[0]) for result in results])
        return rows, np.array([self.actions.allowed(r[0], r[-1]) for r in results])


def _outline(game: list[Step]) -> list[tuple[bytes, float, bool]]:
    return [(step.observation.tobytes(), step.reward[0], step.ended[0]) for step in game]
