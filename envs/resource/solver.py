"""Exact values of the resource game on small grids. They serve only to score a policy.

A value is an array with one axis of cells for each collector, then one for each resource. Where
resources do not respawn, their axes have one more entry, for "gone".
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from .game import MOVES, Rules

MAX_STATES = 30_000_000


def optimal_return(rules: Rules, observers: np.ndarray | None = None) -> float:
    """The best mean return, knowing the clock and where the observers [K, 2] stand."""
    return _mean_return(rules, observers, lambda values: reduce(np.maximum, values))


def known_optimum(rules: Rules) -> float | None:
    """Only with no observers is there one layout, and so one solution, for every game."""
    is_solvable = rules.size ** (2 * (rules.collectors + rules.resources)) <= MAX_STATES
    return optimal_return(rules) if is_solvable and not rules.observer_count else None


def random_return(rules: Rules, observers: np.ndarray | None = None) -> float:
    return _mean_return(rules, observers, lambda values: reduce(np.add, values) / len(values))


def _mean_return(
    rules: Rules, observers: np.ndarray | None, choose: Callable[[list[np.ndarray]], np.ndarray]
) -> float:
    m, n, cells = rules.collectors, rules.resources, rules.size**2
    if (states := cells ** (m + n)) > MAX_STATES:
        raise ValueError(
            f"the game has {states:,} states, and the solver's limit is {MAX_STATES:,}"
        )
    observers = np.zeros((0, 2), int) if observers is None else observers
    if len(observers) != rules.observer_count:
        raise ValueError(f"these rules need the cells of {rules.observer_count} observers")
    places = np.indices((rules.size,) * 2).reshape(2, -1).T
    moved = np.clip(places + MOVES[:, None], 0, rules.size - 1) @ [rules.size, 1]
    reward, collected, goes_on = _after_moving(rules, places, observers)
    value = np.zeros_like(reward)
    for _ in range(rules.horizon):
        for axis, taken in enumerate(collected, m):
            successor = (
                value.mean(axis, keepdims=True) if rules.respawns else value.take([-1], axis)
            )
            value = np.where(taken, successor, value)
        value += reward
        for axis in range(m):  # Moves are independent, so choose one collector's at a time.
            value = choose([value.take(to, axis) for to in moved])
        value *= goes_on
    return float(value[(slice(cells),) * (m + n)].mean(dtype=np.float64))


def _after_moving(
    rules: Rules, places: np.ndarray, observers: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """For each state: its reward, whether each resource is collected, and whether any is there."""
    m, gone = rules.collectors, len(places)
    axes = np.indices((gone,) * m + (gone + (not rules.respawns),) * rules.resources, sparse=True)
    close = np.pad(rules.near(places[:, None], places[:, None, None])[..., 0], (0, 1))
    watchers = np.pad(rules.near(places, observers), (0, 1))
    reward, collected = np.array(rules.r_d), []
    for resource in axes[m:]:
        collected.append(reduce(np.logical_or, [resource == collector for collector in axes[:m]]))
        allies = sum(close[resource, collector] for collector in axes[:m])
        reward = reward + collected[-1] * rules.pay(allies, watchers[resource])
    goes_on = reduce(np.logical_or, [resource != gone for resource in axes[m:]])
    return reward.astype(np.float32), collected, goes_on
