"""Instances of an environment that plays one game at a time, stepped as a batch."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from numbers import Real
from typing import Any, override

import numpy as np

from ..api import TRAINING_SEEDS, BatchedEnv, TimeStep
from . import check
from .check import Mismatch
from .horizon import Horizon
from .interfaces import Result, Single
from .results import blank, positions, read
from .state import read_state

EARLIER = 8  # After so many episodes, hardly any game of Foraging depends on those before.
type Episode = tuple[int, Any]
"""Its seed, and the actions of each step: lists as it goes on, and then an array."""


class Pool(BatchedEnv):
    """An instance has no `state_dict`, so a game is saved as its seed and actions, and replayed.

    If a reset is known to depend on the game before it, that many `earlier` episodes are replayed
    too. They also are if a game comes out differently, unless it never repeats (`earlier` is None).
    """

    def __init__(
        self,
        name: str,
        envs: Sequence[Any],
        interface: Single,
        horizon: Horizon,
        rng: np.random.Generator,
        seeds: tuple[int, int] = TRAINING_SEEDS,
        earlier: int | None = 0,
    ) -> None:
        super().__init__(len(envs), rng)
        self.envs, self.members = envs, interface.members
        self._dtype = self.members.heads.dtype
        self._name, self._interface, self._horizon, self._seeds = name, interface, horizon, seeds
        self._earlier, kept = earlier or 0, 1 if earlier is None else 1 + EARLIER
        self._episodes = [deque[Episode](maxlen=kept) for _ in envs]
        self._latest = blank(interface, len(envs))
        self.is_over, self._lost = np.ones(len(envs), bool), np.zeros(len(envs), bool)

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        rows = np.flatnonzero(which).tolist()
        for row in rows:  # So that what the instance played for another batch no longer matters.
            while len(self._episodes[row]) < self._earlier:
                self._begin(row, int(self.rng.integers(*self._seeds)))
        seeds = self.rng.integers(*self._seeds, size=len(rows)).tolist()
        self.is_over[rows] = False
        return self._show(np.array(rows, int), self._each(rows, self._begin, seeds))

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        playing = (~self.is_over).nonzero()[0]
        rows, taken = playing.tolist(), actions[playing]
        for row, own in zip(rows, taken.tolist(), strict=True):
            self._episodes[row][-1][1].append(own)
        results = self._each(rows, self._advance, self._native(taken))
        step = self._show(playing, results)
        for row, result in zip(rows, results, strict=True):
            if result.terminated or result.truncated:
                (step.terminated if result.terminated else step.truncated)[row] = True
        if step.clock.max() >= self._horizon.steps:
            step.truncated[:] |= self._horizon.truncates(step.clock, step.ended | self.is_over)
        self.is_over |= (ended := step.ended)
        return step._replace(info=self._info(rows, results, ended.tolist()))

    @override
    def render(self) -> Any:
        env = getattr(self.envs[0], "unwrapped", self.envs[0])
        code = getattr(getattr(env, "render", None), "__code__", None)
        has_mode = code and "mode" in code.co_varnames[: code.co_argcount]
        return env.render(mode="rgb_array") if has_mode else self.envs[0].render()

    @override
    def state_dict(self) -> dict[str, Any]:
        episodes = [
            [[seed, np.asarray(actions, self._dtype)] for seed, actions in own]
            for own in self._episodes
        ]
        return {"episodes": episodes, "digests": self._digests(np.arange(self.games))}

    @override
    def load_state_dict(self, state: dict[str, Any]) -> None:
        saved = zip(range(self.games), state["episodes"], state["digests"], strict=True)
        for row, episodes, digest in saved:
            # What the game before has left behind may not show until the first step.
            least = 1 + max(self._earlier, not len(episodes[-1][1]))
            counts = sorted(
                {min(count, len(episodes)) for count in (least, least + 1, 1 + EARLIER)}
            )
            self._lost[row] = not any(self._replay(row, episodes[-n:], digest) for n in counts)
            self._episodes[row].clear()
            self._episodes[row].extend(map(tuple, episodes[:-1]))
            self._episodes[row].append((episodes[-1][0], episodes[-1][1].tolist()))
        self.is_over |= self._lost

    @override
    def lost_games(self) -> np.ndarray:
        return self._lost

    def _begin(self, row: int, seed: int) -> Result:
        if own := self._episodes[row]:
            own[-1] = own[-1][0], np.array(own[-1][1], self._dtype)
        own.append((seed, []))
        return self._interface.reset(self.envs[row], seed)

    def _advance(self, row: int, actions: Sequence[Any]) -> Result:
        return self._interface.step(self.envs[row], actions)

    def _replay(self, row: int, episodes: list[Any], digest: str) -> bool:
        """Whether the game then shows what it did when it was saved."""
        shown = None
        for seed, actions in episodes:
            shown = None
            with suppress(Exception):  # A game on another course may refuse the old actions.
                result = self._begin(row, seed)
                self._episodes[row][-1][1].extend(actions.tolist())
                for own in self._native(actions) if len(actions) else ():
                    result = self._advance(row, own)
                shown = self._show(np.array([row]), [result])
                has_ended = result.terminated or result.truncated
                self.is_over[row] = has_ended or len(actions) >= self._horizon.steps
        return shown is not None and self._digests(np.array([row])) == [digest]

    def _native(self, actions: np.ndarray) -> list[Sequence[Any]]:
        return list(zip(*self.members.native(actions), strict=True))

    def _each(
        self, rows: list[int], call: Callable[[int, Any], Result], arguments: list[Any]
    ) -> list[Result]:
        results = []
        try:
            for row, argument in zip(rows, arguments, strict=True):
                results.append(call(row, argument))
        except Exception:
            with self._naming(rows[len(results)]):
                raise
        return results

    def _show(self, rows: np.ndarray, results: list[Result]) -> TimeStep:
        old, (terminated, truncated) = self._latest, np.zeros((2, self.games), bool)
        clock = np.array([len(own[-1][1]) if own else 0 for own in self._episodes])
        self._latest = step = TimeStep(
            *(old.observation.copy(), np.zeros(old.alive.shape), terminated, truncated),
            *(old.mask.copy(), old.alive.copy(), old.state.copy(), {}, clock),
            *(positions(results, old.position, rows), old.age),
        )
        for row, result in zip(rows, results, strict=True) if step.state.size else ():
            # Once a game has ended, some environments have no state. The one before then stands.
            has_ended = result.terminated or result.truncated
            with suppress(Exception) if has_ended else self._naming(row):
                shape, state = self._interface.state_shape, read_state(self.envs[row])
                step.state[row] = check.numbers([state], shape, "state()")
        try:
            read(self._interface, results, step, rows)
        except Mismatch:  # Find the game. What one shows after it has terminated is never used.
            for row, result in zip(rows, results, strict=True):
                unseen = result._replace(observations=[None] * len(self.members))
                with self._naming(row):
                    read(
                        self._interface, [unseen if result.terminated else result], step, row[None]
                    )
        return step

    def _info(
        self, rows: list[int], results: list[Result], ended: list[bool]
    ) -> dict[str, np.ndarray]:
        """Falls at every step, and at a game's end each number or flag, as the members' mean."""
        info = defaultdict[str, np.ndarray](lambda: np.full(self.games, np.nan))
        for row, result in zip(rows, results, strict=True):
            if ended[row]:
                for key in {key: None for own in result.infos for key in own}:
                    values = [own.get(key) for own in result.infos]
                    if found := [v for v in values if isinstance(v, Real | np.bool_)]:
                        info[str(key)][row] = sum(map(float, found)) / len(found)
            elif "fall" in result.infos[0]:
                info["fall"][row] = bool(result.infos[0]["fall"])
        return dict(info)

    def _digests(self, rows: np.ndarray) -> list[str]:
        views = self.members.views(self._latest.take(rows)).swapaxes(0, 1)
        views = views.astype(np.float32) if views.dtype == np.float64 else views
        return [hashlib.sha256(own.tobytes()).hexdigest() for own in views]

    @contextmanager
    def _naming(self, row: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            seed, actions = self._episodes[row][-1]
            place = f"step {len(actions)} of {self._name}, in the game with seed {seed}"
            if isinstance(error, Mismatch):
                raise ValueError(f"at {place}, {error}") from None
            error.add_note(f"That was {place}.")
            raise
