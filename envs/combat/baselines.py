"""Scripted learners, as baselines. Each returns actions [U / 2, B]. No learner sees their moves."""

from collections.abc import Callable

import numpy as np

from ..actions import random_actions
from ..episodes import play, tally
from .env import CombatBatch
from .game import ATTACK, IDLE, CombatGames

type Team = Callable[[CombatGames], np.ndarray]


def idle(games: CombatGames) -> np.ndarray:
    return np.full(games.hp[games.learners].shape, IDLE)


def random(games: CombatGames) -> np.ndarray:
    return random_actions(games.allowed().swapaxes(1, 2), games.rng)


def stand_and_fire(games: CombatGames) -> np.ndarray:
    reaches = games.reaches[games.learners, games.enemies]
    return np.where(reaches.any(axis=1), ATTACK + reaches.argmax(axis=1), IDLE)


def mirror(games: CombatGames) -> np.ndarray:
    """The enemy's own script."""
    return games.pursue(games.learners, games.enemies)


def rally(games: CombatGames, shared_sight: bool = True) -> np.ndarray:
    """Gather, hold, and all fire at the weakest. Go to the help of an ally who is in a fight."""
    us, them = games.learners, games.enemies
    known = games.alive[us] & games.alive[us, None] if shared_sight else games.sees[us, us]
    reaches = games.reaches[us, them]
    count = np.maximum(known.sum(axis=1), 1)
    down, right = (
        np.rint((x[us, us] * known).sum(axis=1) / count) for x in (games.down, games.right)
    )
    spotted = games.sees[us, them].any(axis=0) if shared_sight else games.sees[us, them]
    engaged = np.asarray(spotted & (known[:, :, None] & reaches).any(axis=1))
    foe = np.where(engaged, games.distance[us, them], 99).argmin(axis=1)[:, None]
    to_foe = (np.take_along_axis(x[us, them], foe, axis=1)[:, 0] for x in (games.down, games.right))
    moves = np.where(
        engaged.any(axis=1), games.approach(us, *to_foe), games.approach(us, down, right)
    )
    weakest = np.where(reaches, games.hp[them], 999).argmin(axis=1)
    return np.where(reaches.any(axis=1), ATTACK + weakest, moves)


def win_rate(team: Team, games: CombatBatch) -> float:
    return float(tally([play(games, lambda _, rows: team(games.board).T[rows])]).info["won"].mean())
