"""Exact answers for the border task, by dynamic programming. They only score a policy."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .game import FAR, HORIZON, MOVES, NEAR, SIZE, distance, reward, starts

_SAFE = np.indices((FAR - NEAR + 1,) * 2).reshape(2, -1).T + NEAR
_NEXT = _SAFE[:, None] + MOVES


@cache
def optimal_return(zone: int = 9) -> float:
    """The best mean return over all starts."""
    return _mean_return(zone, np.max)


def random_return(zone: int = 9) -> float:
    """The mean return of uniformly random actions."""
    return _mean_return(zone, np.mean)


def fatal_pairs() -> np.ndarray:
    """Every (row, col, action) that falls, [N, 3]."""
    cell, action = np.nonzero(distance(_NEXT) < 0)
    return np.column_stack([_SAFE[cell], action])


def _mean_return(zone: int, over_actions: Callable[..., np.ndarray]) -> float:
    value = np.zeros((SIZE, SIZE))  # It stays 0 beyond the ring, where a game is over.
    for _ in range(HORIZON):
        q = reward(_NEXT) + value[_NEXT[..., 0], _NEXT[..., 1]]
        value[tuple(_SAFE.T)] = over_actions(q, axis=-1)
    return float(value[tuple(starts(zone).T)].mean())
