"""From a group's views to one input, and from its joint action to each member's.

Shapes: B games, G members of the group, A actions of a member, J joint actions.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ...envs.spaces import Members
from ..algorithms.exploration import best


class Arrangement(NamedTuple):
    """How an encoder has ordered the members and turned each game."""

    order: np.ndarray
    """[B, G]: the member in each place."""
    moves: np.ndarray
    """[B, A]: the real action for each action in the turned game."""
    masks: np.ndarray | None = None
    """[B, G, A], in a game that has any."""

    def real_moves(self, moves: np.ndarray) -> np.ndarray:
        """Actions [B, G] by place in the turned game, to real ones [B, G] by member."""
        real = np.empty_like(moves)
        np.put_along_axis(real, self.order, np.take_along_axis(self.moves, moves, axis=1), axis=1)
        return real


class GroupEncoder:
    """Concatenates the members' observations, with no symmetry."""

    heads = 1
    """How many rewards the group learns from: one, or one for each member."""

    def __init__(self, members: Members, size: int) -> None:
        self.members = members
        self.moves = tuple(actions.count for actions in members.actions[:size])
        self.joint_actions = math.prod(self.moves)
        self.space: spaces.Space = spaces.Tuple(own for own, _ in members.spaces[:size])

    def __call__(self, views: np.ndarray) -> tuple[np.ndarray, Arrangement]:
        """Views [G, B, width] to the input [B, columns]."""
        members, (size, games) = self.members, views.shape[:2]
        inputs = np.concatenate([members.observed(own, i) for i, own in enumerate(views)], axis=1)
        order, moves = (np.tile(np.arange(n), (games, 1)) for n in (size, members.most_actions))
        return inputs, Arrangement(order, moves, members.allowed(views).swapaxes(0, 1))

    def joint_mask(self, masks: np.ndarray) -> np.ndarray:
        """[B, J]"""
        each = (masks[:, place, :count] for place, count in enumerate(self.moves))
        return reduce(lambda a, b: (a[:, :, None] & b[:, None]).reshape(len(a), -1), each)

    def best_moves(self, q: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """Values [B, J] to each member's part of the best joint action that is allowed, [B, G]."""
        joint = q.argmax(axis=1) if masks is None else best(q, self.joint_mask(masks))
        return np.stack(np.unravel_index(joint, self.moves), axis=1)
