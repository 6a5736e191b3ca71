"""Any PettingZoo parallel environment, played as a batch of games that never runs out."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .episodes import HORIZON, TRAINING_SEEDS
from .roster import Roster

SURVEY_STEPS = 500


class Step(NamedTuple):
    """Each is [B]."""

    reward: np.ndarray
    """The mean over the whole team, in which those who have left get 0."""
    terminated: np.ndarray
    ended: np.ndarray
    valid: np.ndarray
    """False for a step that only began a new game, and teaches nothing."""


class Match:
    """One game. Its state is its seed and its actions, as an environment has no `state_dict`."""

    def __init__(self, env: Any, roster: Roster, horizon: int) -> None:
        self.env, self._roster, self._horizon = env, roster, horizon

    def reset(self, seed: int) -> None:
        self.seed, self.history, self.is_over = seed, [], False
        seen, infos = self.env.reset(seed=seed)
        self._look(seen, infos, self.env.agents)

    def step(self, actions: list[int]) -> tuple[float, bool]:
        """The reward, and whether the game has terminated. After a truncation it `is_over`."""
        orders = self._roster.orders(actions, self.env.agents)
        seen, rewards, terminations, _, infos = self.env.step(orders)
        self.history.append(actions)
        self.is_over = not self.env.agents or len(self.history) >= self._horizon
        staying = self.env.agents
        if self.is_over:  # Those who are cut short stay in the last view, which still has a value.
            staying = [n for n in self._roster.names if n in seen and not terminations.get(n)]
        self._look(seen, infos, staying)
        return float(sum(rewards.values())) / len(actions), not staying

    def state_dict(self) -> list[Any]:
        return [self.seed, np.array(self.history, np.int16), self._digest()]

    def replay(self, seed: int, history: np.ndarray, digest: bytes) -> bool:
        """False if it came out otherwise this time. The game is then over."""
        self.reset(seed)
        for actions in history.tolist():
            allowed = self._roster.allowed(self.views)[range(len(actions)), actions]
            if self.is_over or not allowed.all():
                break
            self.step(actions)
        is_same = self._digest() == digest
        self.is_over |= not is_same
        return is_same

    def _look(self, seen: dict[Any, Any], infos: dict[Any, Any], present: list[Any]) -> None:
        seen = {name: seen[name] for name in present}
        self.views = self._roster.views(seen, infos, len(self.history))

    def _digest(self) -> bytes:
        return hashlib.sha256(self.views.tobytes()).digest()


class Arena:
    """Makes games of one environment, and keeps the instances for the next batch."""

    def __init__(self, name: str, make: Callable[..., Any], horizon: int | None) -> None:
        self.name, self._make, self._envs = name, make, [make()]
        self.roster = Roster(self._envs[0])
        self._horizon = horizon or getattr(self._envs[0].unwrapped, "max_cycles", None) or HORIZON

    def for_show(self) -> Arena:
        return Arena(self.name, partial(self._make, render_mode="rgb_array"), self._horizon)

    def matches(
        self, games: int, rng: np.random.Generator, seeds: tuple[int, int] = TRAINING_SEEDS
    ) -> Matches:
        """They take the place of any earlier batch."""
        self._envs += [self._make() for _ in range(games - len(self._envs))]
        matches = [Match(env, self.roster, self._horizon) for env in self._envs[:games]]
        return Matches(matches, rng, seeds)

    def survey(self) -> tuple[np.ndarray, np.ndarray]:
        """Views [members, steps, width] and rewards from random play, to set scales by."""
        rng, views, rewards = np.random.default_rng(0), [], []
        game, size = self.matches(1, rng), self.roster.width * len(self.roster.names)
        for _ in range(min(SURVEY_STEPS, max((32 << 20) // size, 30))):
            views.append(game.observe())
            allowed = self.roster.allowed(views[-1])
            rewards.append(game.step((rng.random(allowed.shape) + allowed).argmax(axis=2)).reward)
        return np.concatenate(views, axis=1), np.concatenate(rewards)


class Matches:
    """A game that terminates begins again at once. One that is truncated first shows its last
    view, for a learner to take its value, and spends the next step on beginning again."""

    def __init__(
        self, matches: list[Match], rng: np.random.Generator, seeds: tuple[int, int]
    ) -> None:
        self.matches, self.rng, self._seeds = matches, rng, seeds
        self.restarted = 0
        """How many games could not be replayed from a saved state."""
        for match in matches:
            self._begin(match)

    def __len__(self) -> int:
        return len(self.matches)

    def observe(self) -> np.ndarray:
        """[members, B, width]"""
        return np.stack([match.views for match in self.matches], axis=1)

    def step(self, actions: np.ndarray) -> Step:
        """Takes actions [members, B]."""
        rows = map(self._step, self.matches, actions.T.tolist(), strict=True)
        return Step(*map(np.array, zip(*rows, strict=True)))

    def keep(self, which: np.ndarray) -> None:
        self.matches = [match for match, kept in zip(self.matches, which, strict=True) if kept]

    def state_dict(self) -> dict[str, Any]:
        """The generator is its owner's to save."""
        return {"matches": [m.state_dict() for m in self.matches], "restarted": self.restarted}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        saved = zip(self.matches, state["matches"], strict=True)
        self.restarted = state["restarted"] + sum(not match.replay(*own) for match, own in saved)

    def _step(self, match: Match, actions: list[int]) -> tuple[float, bool, bool, bool]:
        if match.is_over:
            self._begin(match)
            return 0.0, False, False, False
        reward, terminated = match.step(actions)
        ended = match.is_over
        if terminated:
            self._begin(match)
        return reward, terminated, ended, True

    def _begin(self, match: Match) -> None:
        match.reset(int(self.rng.integers(*self._seeds)))
