"""From the states of a group's collectors to Agent-0's input, and from its choice to their moves.

Shapes: B games, G collectors in the group, N resources.
"""

from typing import Literal, override

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel

from ...envs.resource.game import MOVES, Rules, Sight
from ...envs.spaces import Members
from .groups import Arrangement, GroupEncoder

_MAX_WATCHERS = 8  # More than this count as this many.


class InputSettings(BaseModel, frozen=True):
    form: Literal["raw", "scaled", "one-hot"] = "one-hot"
    """Coordinates and counts as they are, divided by their greatest values, or one-hot with the
    offsets and distances between the pieces."""
    symmetry: bool = True
    """Turn each state into one standard member of the family that only differ by a mirror, a
    rotation or the order of the pieces."""


class ResourceEncoder(GroupEncoder):
    def __init__(self, members: Members, group: int, rules: Rules, settings: InputSettings) -> None:
        super().__init__(members, group)
        self._rules, self._group, self._settings = rules, group, settings
        self.heads = group if rules.reward == "contribution" else 1
        parts = self._parts(self._sight(np.zeros((group, 1, rules.observation_size), np.int16)))
        self.sizes = [size for values, size in parts for _ in range(values[0].size)]
        """How many values each column of the input can take."""
        self.categories = self.sizes if settings.form == "one-hot" else None
        self.space = spaces.Box(0, np.array(self.sizes, np.float32) - 1)

    @override
    def __call__(self, views: np.ndarray) -> tuple[np.ndarray, Arrangement]:
        sight, games = self._sight(self.members.observed(views)), views.shape[1]
        order = np.broadcast_to(np.arange(self._group), (games, self._group))
        moves = np.broadcast_to(np.arange(len(MOVES)), (games, len(MOVES)))
        if self._settings.symmetry:
            sight, order = self._sorted(sight)
            sight, moves = self._turned(sight)
        parts = [values.reshape(games, values[0].size) for values, _ in self._parts(sight)]
        columns = np.concatenate(parts, axis=1, dtype=np.int16)
        if self._settings.form == "scaled":
            columns = columns / np.maximum(np.array(self.sizes, np.float32) - 1, 1)
        return columns, Arrangement(order, moves)

    def _sight(self, states: np.ndarray) -> Sight:
        """The first collector's, with each of the group placed where it says that it stands."""
        sight = Sight.of(states[0], self._rules)
        own = states[:, :, :2].transpose(1, 0, 2)
        others = sight.collectors[:, self._group :]
        return sight._replace(collectors=np.concatenate([own, others], axis=1))

    def _sorted(self, sight: Sight) -> tuple[Sight, np.ndarray]:
        """First the collector nearest to a resource, and first the resource nearest to that one."""
        rows, far = np.arange(len(sight.present))[:, None], 2 * self._rules.size
        own, others = np.split(sight.collectors, [self._group], axis=1)
        steps = np.where(sight.present[:, None], _steps(own, sight.resources), far)
        order = (steps.min(axis=2) + steps.mean(axis=2) / far).argsort(axis=1, kind="stable")
        by = (steps[rows[:, 0], order[:, 0]] - steps.mean(axis=1) / far).argsort(
            axis=1, kind="stable"
        )
        collectors = np.concatenate([own[rows, order], others], axis=1)
        watchers = sight.watchers[rows, by] if sight.watchers.size else sight.watchers
        resources, present = sight.resources[rows, by], sight.present[rows, by]
        return Sight(collectors, resources, present, watchers, sight.observers), order

    def _turned(self, sight: Sight) -> tuple[Sight, np.ndarray]:
        """Mirrors until the first resource lies down and right of the first collector, and at
        least as far down as right. The other pieces, then the walls, settle any tie."""
        last, first = self._rules.size - 1, sight.collectors[:, :1]
        offsets = [
            (sight.resources - first) * sight.present[..., None],
            sight.collectors[:, 1 : self._group] - first,
            last / 2 - first,
        ]
        offsets = np.concatenate(offsets, axis=1)
        lean = np.einsum("bik,i->bk", offsets, (4.0 * last + 1) ** -np.arange(offsets.shape[1]))
        mirror, transpose = lean < 0, np.abs(lean[:, 0]) < np.abs(lean[:, 1])

        def turn(cells: np.ndarray) -> np.ndarray:
            cells = np.where(mirror[:, None], last - cells, cells)
            return np.where(transpose[:, None, None], cells[..., ::-1], cells)

        turned = sight._replace(
            collectors=turn(sight.collectors),
            resources=turn(sight.resources) * sight.present[..., None],
            observers=turn(sight.observers),
        )
        return turned, _REAL_MOVES[transpose * 1, mirror[:, 0] * 1, mirror[:, 1] * 1]

    def _parts(self, sight: Sight) -> list[tuple[np.ndarray, int]]:
        """Arrays of whole numbers from 0, each with how many values it can take."""
        rules, size = self._rules, self._rules.size
        most = min(rules.observer_count, _MAX_WATCHERS)
        one_hot = self._settings.form == "one-hot"
        own, others = np.split(sight.collectors, [self._group], axis=1)
        parts = [(own if one_hot else sight.collectors, size), (sight.resources, size)]
        parts += [(sight.observers, size)]
        parts += [(np.minimum(sight.watchers, most), most + 1)] if most else []
        parts += [] if rules.respawns else [(sight.present, 2)]
        if one_hot:
            here, span = sight.present[:, None], 2 * size - 1
            offsets = sight.resources[:, None] - own[:, :, None] + size - 1
            parts += [(np.where(here[..., None], offsets, span), span + 1)]
            parts += [(np.where(here, _steps(own, sight.resources), span), span + 1)]
            parts += [(own[:, 1:] - own[:, :1] + size - 1, span)]
            if others.size:  # Of other groups it matters only how soon they can be there.
                parts += [(_steps(others, sight.resources).min(axis=1), span)]
        return parts


def _steps(cells: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The moves between each of cells [B, I, 2] and each of others [B, J, 2], [B, I, J]."""
    gaps = np.abs(cells[:, :, None] - others[:, None])
    return gaps[..., 0] + gaps[..., 1]


def _real_moves() -> np.ndarray:
    """[transposed, rows mirrored, columns mirrored, move in the turned game]"""
    table = np.zeros((2, 2, 2, len(MOVES)), np.int64)
    for transposed, rows, columns, move in np.ndindex(table.shape):
        real = MOVES[move, :: -1 if transposed else 1] * [1 - 2 * rows, 1 - 2 * columns]
        table[transposed, rows, columns, move] = MOVES.tolist().index(real.tolist())
    return table


_REAL_MOVES = _real_moves()
