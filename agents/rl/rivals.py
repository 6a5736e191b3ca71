"""Finding out from random play whose rewards oppose, and so what the sides are."""

import itertools
import re
import time

import numpy as np

from ...envs.episodes import Move, play
from .sides import Globs
from .tasks import Task

_ROUNDS, _STEPS, _SECONDS = 600, 6400, 5  # Random play ends at the first of these.
_STEPS_IF_SHARED = 300


def opposed(task: Task) -> np.ndarray:
    """[N, N]: one's reward mostly falls when the other's rises, and their returns differ too."""
    count = len(task.members)
    if count == 1:
        return np.zeros((1, 1), bool)
    changes, returns = _random_play(task)
    large = changes * (
        np.abs(changes) > changes.std(axis=0)
    )  # Dense shaping can hide a rare catch.
    in_steps = _move_apart(changes) | _move_apart(large)
    spread = returns - returns.mean(axis=0)
    return in_steps & (spread.T @ spread < 0)


def _move_apart(changes: np.ndarray) -> np.ndarray:
    signs = np.sign(changes)
    both, lead = np.abs(signs).T @ np.abs(signs), -signs.T @ signs
    # `lead` is how many more changes were opposite than alike. It must be beyond chance.
    return (lead > 0.3 * both) & (lead > (2.5 + np.log10(len(lead))) * np.sqrt(both))


def name_sides(names: list[str], rivals: np.ndarray) -> Globs | None:
    """Members with the same rivals are a side. None, unless each side opposes all the others."""
    groups: dict[bytes, list[int]] = {}
    for member, own in enumerate(rivals):
        groups.setdefault(own.tobytes(), []).append(member)
    if any(not rivals[a[0], b[0]] for a, b in itertools.combinations(groups.values(), 2)):
        return None
    members = [[names[row] for row in rows] for rows in groups.values()]
    for labels in (map(_common_name, members), (own[0] for own in members)):
        sides = dict(zip(labels, members, strict=True))
        if len(sides) == len(members) and all(re.fullmatch(r"(?!team$)[\w-]+", s) for s in sides):
            return sides
    return {f"side-{number}": own for number, own in enumerate(members, 1)}


def _common_name(names: list[str]) -> str:
    stems = {name.rstrip("0123456789_-") for name in names}
    return stems.pop() if len(stems) == 1 else names[0]


def _random_play(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """How the rewards changed from each step to the next, [S, N], and the returns, [E, N].

    Changes are used as a dense reward drifts slowly, so that two can oppose for long by chance.
    """
    rng, began = np.random.default_rng(0), time.monotonic()
    games = task.games(task.most_at_once(task.cheap_batch), rng)
    changes, returns, last = [], [], np.zeros((games.games, len(task.members)))
    steps, is_shared, is_done = 0, True, False
    while not is_done:
        returns.append(earned := np.zeros_like(last))
        for move in play(games, lambda step, _: task.members.heads.random(step.mask, rng)):
            changes.append(_change(move, last))
            earned[move.rows] += (reward := move.after.reward)
            steps, is_shared = steps + len(reward), is_shared and (reward == reward[:, :1]).all()
            is_clear = is_shared and steps >= _STEPS_IF_SHARED and last.any()
            is_long = len(changes) >= _ROUNDS or steps >= _STEPS
            if is_done := is_clear or is_long or time.monotonic() - began > _SECONDS:
                break
            if move.after.clock[0] % 200 == 0:  # A long game gives several returns.
                returns.append(earned := np.zeros_like(last))
    return np.concatenate(changes), np.concatenate(returns)


def _change(move: Move, last: np.ndarray) -> np.ndarray:
    change, last[move.rows] = move.after.reward - last[move.rows], move.after.reward
    return change
