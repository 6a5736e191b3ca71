"""Multi-step transitions, which carry a reward back several steps in one update."""

import numpy as np

from ..replay import Batch, join

_FROM_LAST_STEP = ("terminated", "next", "next_allowed")


class MultiStep:
    """Merges up to `length` steps in a row of each game in a batch.

    A transition stops short of a step that explored, as in Watkins's Q(λ), so that it is still the
    greedy policy's values that are learnt. Its column `further` counts its steps after the first.
    """

    def __init__(self, length: int, gamma: float) -> None:
        self._length, self.gamma = length, gamma
        self._open: Batch = {}
        self.greedy: np.ndarray | None = None
        """The best actions of the next step. If it is not set, that step counts as exploring."""

    def push(self, step: Batch, games: np.ndarray, ended: np.ndarray) -> Batch:
        """Takes one step of those `games`, in rising order. Returns the transitions now whole."""
        if self._length == 1:
            return step
        is_greedy, self.greedy = step["action"] == self.greedy, None
        new = step | {"further": np.zeros(len(games), np.int8), "game": games}
        both, count = join(self._open, new), len(self._open.get("game", ()))
        row = games.searchsorted(both["game"])
        is_cut = ~is_greedy[row] & (np.arange(len(row)) < count)
        grows = np.flatnonzero(~is_cut[:count])
        both["further"][grows] += 1
        both["reward"][grows] += self.gamma ** both["further"][grows] * step["reward"][row[grows]]
        for key in step.keys() & _FROM_LAST_STEP:
            both[key][grows] = step[key][row[grows]]
        is_whole = is_cut | ended[row] | (both["further"] == self._length - 1)
        self._open = {key: column[~is_whole] for key, column in both.items()}
        return {key: column[is_whole] for key, column in both.items() if key != "game"}
