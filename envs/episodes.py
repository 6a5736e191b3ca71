"""Playing the games of a batch, and the records of what happened in them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .api import BatchedEnv, TimeStep


class Move(NamedTuple):
    """One step of the games that had not ended yet, which are the `rows` of the batch."""

    rows: np.ndarray
    before: TimeStep
    action: np.ndarray
    after: TimeStep


class Episodes(NamedTuple):
    """E finished episodes."""

    returns: np.ndarray
    """[E, N]"""
    lengths: np.ndarray
    info: dict[str, np.ndarray]
    """The last step's, [E]."""
    totals: dict[str, np.ndarray]
    """What was counted, summed over all their steps."""


class Trajectory[Array = np.ndarray](NamedTuple):
    """T steps of a team's G games, in which one episode follows another.

    A game that is truncated shows its last observation for one step, so that the team can talk
    about it and give it a value. That step is not `valid`, and teaches nothing.
    """

    frames: Array
    """[G, delay + T + 1, N, ...]: each member's view, then which senders it could hear."""
    state: Array
    """[G, T + 1, S]"""
    action: Array
    """[G, T, N, ...], as `Heads` lays it out."""
    log_probability: Array
    reward: Array
    """These two are [G, T, N]. A reward that all members learn from is [G, T, 1]."""
    terminated: Array
    ended: Array
    valid: Array
    """These three are [G, T]."""
    memory: Array
    """[G, N, M]: what the members remembered before the first frame. M may be 0."""
    info: dict[str, Array]
    """What the task needs to shape the reward, each [G, T]."""

    def apply[Other](self, change: Callable[[Array], Other]) -> Trajectory[Other]:
        """With each array changed, as by taking some games or making it a tensor."""
        arrays: list[Any] = list(self[:-1])
        info = {key: change(value) for key, value in self.info.items()}
        fields: list[Any] = [*map(change, arrays), info]
        return Trajectory(*fields)


def play(games: BatchedEnv, act: Callable[[TimeStep, np.ndarray], np.ndarray]) -> Iterator[Move]:
    """One episode in each game. `act` gets the games that go on, and their rows."""
    rows, before = np.arange(games.games), games.reset(np.ones(games.games, bool))
    actions: Any = None
    while len(rows):
        action = act(before, rows)
        actions = np.empty_like(action) if actions is None else actions
        actions[rows] = action
        after = games.step(actions)
        after = after if len(rows) == games.games else after.take(rows)
        yield Move(rows, before, action, after)
        ended = after.ended
        rows, before = (rows[~ended], after.take(~ended)) if ended.any() else (rows, after)


def tally(
    batches: Iterable[Iterable[Move]],
    count: Callable[[Move], Mapping[str, np.ndarray]] = lambda _: {},
    most_steps: float = np.inf,
) -> Episodes:
    """No further batch is begun once `most_steps` have been played."""
    returns, ends, totals, steps = [], list[TimeStep](), defaultdict[str, Any](int), 0
    for moves in batches:
        earned = 0.0
        for move in moves:
            earned, ended = earned + move.after.reward, move.after.ended
            for key, values in count(move).items():
                totals[key] += values.sum(axis=0)
            steps += len(ended)
            if ended.any():
                returns.append(earned[ended])
                ends.append(move.after._replace(observation=ended).take(ended))
                earned = earned[~ended]
        if steps >= most_steps:
            break
    keys = dict.fromkeys(key for end in ends for key, value in end.info.items() if value.ndim == 1)
    info = {
        key: np.concatenate([end.info.get(key, end.clock * np.nan) for end in ends]) for key in keys
    }
    lengths = np.concatenate([end.clock for end in ends])
    return Episodes(np.concatenate(returns), lengths, info, dict(totals))
