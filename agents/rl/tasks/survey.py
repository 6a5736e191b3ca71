"""A short, fixed stretch of random play. It sets scales and choices, and is not learnt from."""

import copy
import itertools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....envs.api import TRAINING_SEEDS, TimeStep
from ....envs.episodes import Move, play

if TYPE_CHECKING:
    from .base import Task

_STEPS, _GAMES = 300, 30  # Few, as a step or a reset can take a tenth of a second.


class Survey(NamedTuple):
    """What random play showed, with a row for each of its S steps."""

    before: TimeStep
    reward: np.ndarray
    """[S]: the mean over the members."""
    rewards: np.ndarray
    """[S, N]"""
    fell: np.ndarray
    has_chance: bool
    """Whether an action's outcome can vary, so that one fall does not condemn it."""


def survey(task: Task) -> Survey:
    """Where falls matter, each game is played again with other luck, and the two are compared."""
    starts, choices, has_chance = np.random.default_rng(0), np.random.default_rng(0), False
    choices.integers(*TRAINING_SEEDS, size=_GAMES)  # The draws that `starts` will make.
    room = min(_STEPS, max((32 << 20) // (task.members.width * len(task.members)), 50))
    moves: list[Move] = []
    for _ in range(_GAMES):
        if len(moves) < room:
            same, luck = copy.deepcopy((starts, choices)), np.random.default_rng(len(moves))
            moves += (game := _play(task, starts, choices, room - len(moves)))
            if task.has_falls and task.is_deterministic is None and not has_chance:
                has_chance = _outline(game) != _outline(_play(task, *same, len(game), luck))
    fell = np.array([task.has_falls and move.after.info["fall"][0] for move in moves], bool)
    fates: dict[bytes, bool] = {}
    for move, fate in zip(moves, fell, strict=True):
        key = move.before.observation.tobytes() + move.action.tobytes()
        has_chance |= fates.setdefault(key, fate) != fate
    columns = zip(*(move.before for move in moves), strict=True)
    before = TimeStep._make({} if type(x[0]) is dict else np.concatenate(x) for x in columns)
    rewards = np.concatenate([move.after.reward for move in moves])
    return Survey(before, rewards.mean(axis=1), rewards, fell, bool(has_chance))


def _play(
    task: Task,
    starts: np.random.Generator,
    choices: np.random.Generator,
    most: int,
    luck: np.random.Generator | None = None,
) -> list[Move]:
    def act(step: TimeStep, _: np.ndarray) -> np.ndarray:
        if luck and not step.clock[0]:
            task.change_luck(game, luck)
        return task.members.heads.random(step.mask, choices)

    game = task.games(1, starts)
    return list(itertools.islice(play(game, act), most))


def _outline(game: list[Move]) -> list[bytes]:
    shown = ((move.after.observation, move.after.reward, move.after.ended) for move in game)
    return [part.tobytes() for parts in shown for part in parts]
