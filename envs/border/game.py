"""The border task of Cárdenas Guilcapi (2023): get close to the edge without falling off."""

from typing import override

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, field_validator

from .. import rendering
from ..api import BatchedEnv, TimeStep

SIZE = 21
NEAR, FAR = 2, 18  # The rows and columns of the ring.
HORIZON = 21
FALL_REWARD = -1600.0
MOVES = np.array([(drow, dcol) for drow in (-1, 0, 1) for dcol in (-1, 0, 1)])
STAY = 4
RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)
_GRID = np.indices((SIZE, SIZE)).transpose(1, 2, 0)


class Rules(BaseModel, frozen=True):
    zone: int = 9
    """The side of the square where episodes start."""

    @field_validator("zone")
    @classmethod
    def _fits(cls, zone: int) -> int:
        starts(zone)
        return zone


def distance(cells: np.ndarray) -> np.ndarray:
    """Steps from cells [..., 2] to the ring, [...]: 0 on it and negative beyond it."""
    return np.minimum(cells - NEAR, FAR - cells).min(axis=-1)


def reward(cells: np.ndarray) -> np.ndarray:
    """The pay for arriving at cells [..., 2], [...]."""
    d = distance(cells)
    return np.where(d < 0, FALL_REWARD, 100 / (np.maximum(d, 0) + 1))


def starts(zone: int = 9) -> np.ndarray:
    """The cells of the central square, [zone², 2]."""
    if zone not in range(1, FAR - NEAR, 2):
        raise ValueError(f"zone must be an odd number from 1 to {FAR - NEAR - 1}, not {zone}")
    return _GRID[np.abs(_GRID - SIZE // 2).max(axis=-1) <= zone // 2]


_LEGEND = [
    rendering.Key("E", WHITE, "the explorer"),
    rendering.Key("#", rendering.RED, "the border, beyond which it falls"),
    rendering.Key("+", rendering.BLUE, "where it may start"),
]


class Border(BatchedEnv):
    """Each game starts on a random cell of the zone, or on its own of the cells `fixed` [B, 2]."""

    names = ("explorer",)

    def __init__(
        self, games: int, rng: np.random.Generator, rules: Rules, fixed: np.ndarray | None = None
    ) -> None:
        super().__init__(games, rng)
        self.observation_space = spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
        self.action_space = spaces.Discrete(len(MOVES))
        self._starts, self._fixed = starts(rules.zone), fixed
        self._background = np.zeros((SIZE, SIZE, 3), np.uint8)
        self._background[distance(_GRID) == 0] = RED
        self._background[*self._starts.T] = BLUE
        self._cells, self._clock = np.zeros((games, 2), int), np.zeros(games, int)

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        if self._fixed is None:
            picks = self.rng.integers(len(self._starts), size=which.sum())
            self._cells[which] = self._starts[picks]
        else:
            self._cells[which] = self._fixed[which]
        self._clock = self._clock * ~which
        return TimeStep(self._draw(), clock=self._clock).filled(len(MOVES))

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        self._cells = cells = (self._cells + MOVES[actions[:, 0]]).clip(0, SIZE - 1)
        self._clock, fell = self._clock + 1, distance(cells) < 0
        ends = fell, ~fell & (self._clock >= HORIZON)
        pay, info = reward(cells)[:, None], {"fall": fell}
        return TimeStep(self._draw(), pay, *ends, info=info, clock=self._clock).filled(len(MOVES))

    @override
    def render(self) -> rendering.Scene:
        ground = rendering.floor(SIZE)
        for colour, shade in ((RED, rendering.RED), (BLUE, rendering.BLUE)):
            ground = rendering.tint(ground, shade, 0.45 * (self._background == colour).all(axis=-1))
        agent = rendering.Piece(rendering.cell_of(self._cells[0]), "E", WHITE)
        kinds = [(self._background == colour).all(axis=-1) for colour in (RED, BLUE)]
        marks, notes = (
            np.select(kinds, ["#", "+"], "·"),
            ["fell"] * int(distance(self._cells[0]) < 0),
        )
        return rendering.Scene(ground, [agent], notes, marks=marks, legend=_LEGEND)

    def _draw(self) -> np.ndarray:
        """[B, 1, row, col, rgb]"""
        images = np.repeat(self._background[None, None], self.games, axis=0)
        images[np.arange(self.games), 0, *self._cells.T] = WHITE
        return images
