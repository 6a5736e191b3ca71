"""Two scripted teams, as baselines. No learner sees their moves."""

import math
from itertools import permutations

import numpy as np

from .game import DOWN, IDLE, LEFT, RIGHT, UP, ResourceGames


def nearest(games: ResourceGames) -> np.ndarray:
    """Each collector goes to the resource nearest to it. Returns actions [B, M]."""
    return _towards(games, _distances(games).argmin(axis=2))


def one_each(games: ResourceGames) -> np.ndarray:
    """Collectors and resources pair off so that the sum of the distances is least."""
    distances = _distances(games)
    _, collectors, resources = distances.shape
    slots = max(collectors, resources)  # Spare collectors join others.
    if math.perm(slots, collectors) > 5040:
        raise ValueError("this script tries every pairing, so it takes 7 of each at most")
    pairings = np.array(list(permutations(range(slots), collectors))) % resources
    costs = distances[:, np.arange(collectors), pairings].sum(axis=2)
    own = pairings[costs.argmin(axis=1)]
    is_there = np.take_along_axis(games.present, own, axis=1)
    return _towards(games, np.where(is_there, own, distances.argmin(axis=2)))


def _distances(games: ResourceGames) -> np.ndarray:
    steps = np.abs(games.collectors[:, :, None] - games.resources[:, None]).sum(axis=-1)
    return np.where(games.present[:, None], steps, 2 * games.rules.size)


def _towards(games: ResourceGames, resource: np.ndarray) -> np.ndarray:
    offset = np.take_along_axis(games.resources, resource[..., None], axis=1) - games.collectors
    down, right = offset[..., 0], offset[..., 1]
    down = np.where(np.abs(down) >= np.abs(right), down, 0)  # Along the longer axis.
    return np.select([down < 0, down > 0, right < 0, right > 0], [UP, DOWN, LEFT, RIGHT], IDLE)
