"""A group's joint action, and its joint input in an external environment.

Shapes: B games, G members of the group, J joint actions.
"""

from functools import reduce
from typing import Any

import numpy as np
from gymnasium import spaces

from ...envs.adapters.roster import Roster
from ..rl.exploration import best
from .inputs import Frame


class Joiner:
    """It stands where the resource game has an `Encoder`, and turns nothing."""

    def __init__(self, roster: Roster, size: int) -> None:
        self._roster = roster
        self.moves = tuple(actions.count for actions in roster.actions[:size])
        self.space = spaces.Tuple(own.space for own in roster.observations[:size])

    def __call__(self, states: np.ndarray) -> tuple[np.ndarray, Frame]:
        """Views [G, B, width] to the input [B, columns]."""
        roster, (size, games) = self._roster, states.shape[:2]
        inputs = np.concatenate([roster.observed(own, i) for i, own in enumerate(states)], axis=1)
        order, moves = (np.tile(np.arange(n), (games, 1)) for n in (size, roster.most_actions))
        masks = [mask[:, :n] for mask, n in zip(roster.allowed(states), self.moves, strict=True)]
        return inputs, Frame(order, moves, masks)


def joint_mask(masks: list[np.ndarray]) -> np.ndarray:
    """Each member's mask to the group's, [B, J]."""
    return reduce(lambda a, b: (a[:, :, None] & b[:, None]).reshape(len(a), -1), masks)


def best_moves(q: np.ndarray, frame: Frame, moves: tuple[int, ...]) -> np.ndarray:
    """Values [B, J] to each member's part of the best joint action that is allowed, [B, G]."""
    joint: Any = best(q, joint_mask(frame.masks)) if frame.masks else q.argmax(axis=1)
    return np.stack(np.unravel_index(joint, moves), axis=1)
