"""The border task of Cárdenas Guilcapi (2023): get close to the edge without falling off."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from .. import rendering

SIZE = 21
NEAR, FAR = 2, 18  # The rows and columns of the ring.
HORIZON = 21
FALL_REWARD = -1600.0
MOVES = np.array([(drow, dcol) for drow in (-1, 0, 1) for dcol in (-1, 0, 1)])
STAY = 4
RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


class Step(NamedTuple):
    """What one step did to each of a batch of games."""

    observation: np.ndarray
    reward: np.ndarray
    fell: np.ndarray
    truncated: np.ndarray

    @property
    def terminated(self) -> np.ndarray:
        return self.fell

    @property
    def allowed(self) -> np.ndarray:
        return np.ones((len(self.fell), len(MOVES)), bool)

    @property
    def ended(self) -> np.ndarray:
        return self.fell | self.truncated


def distance(cells: np.ndarray) -> np.ndarray:
    """Steps from cells [..., 2] to the ring, [...]: 0 on it and negative beyond it."""
    return np.minimum(cells - NEAR, FAR - cells).min(axis=-1)


def reward(cells: np.ndarray) -> np.ndarray:
    """The pay for arriving at cells [..., 2], [...]."""
    d = distance(cells)
    return np.where(d < 0, FALL_REWARD, 100 / (np.maximum(d, 0) + 1))


class Border:
    """A batch of games that start together. A game leaves the batch when it ends."""

    def __init__(self, zone: int = 9) -> None:
        if zone not in range(1, FAR - NEAR, 2):
            raise ValueError(f"zone must be an odd number from 1 to {FAR - NEAR - 1}, not {zone}")
        self.observation_space = spaces.Box(0, 255, (SIZE, SIZE, 3), np.uint8)
        self.action_space = spaces.Discrete(len(MOVES))
        grid = np.indices((SIZE, SIZE)).transpose(1, 2, 0)
        central = np.abs(grid - SIZE // 2).max(axis=-1) <= zone // 2
        self.starts = grid[central]
        self._background = np.zeros((SIZE, SIZE, 3), np.uint8)
        self._background[distance(grid) == 0] = RED
        self._background[central] = BLUE
        self._cells = self.starts[:0]
        self._clock = 0

    def sample_starts(self, games: int, rng: np.random.Generator) -> np.ndarray:
        return self.starts[rng.integers(len(self.starts), size=games)]

    def begin(self, games: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The first observations of games from random starts, and the actions that each allows."""
        return self.reset(self.sample_starts(games, rng)), np.ones((games, len(MOVES)), bool)

    def reset(self, starts: np.ndarray) -> np.ndarray:
        """Begins one game on each of `starts` [B, 2] and returns their observations."""
        self._cells, self._clock = starts, 0
        return self.draw(starts)

    def step(self, actions: np.ndarray) -> Step:
        """Takes one action for each game that has not ended."""
        cells = self._cells + MOVES[actions]
        self._clock += 1
        fell = distance(cells) < 0
        truncated = ~fell & (self._clock >= HORIZON)
        self._cells = cells[~(fell | truncated)]
        return Step(self.draw(cells), reward(cells), fell, truncated)

    def draw(self, cells: np.ndarray) -> np.ndarray:
        """Images [B, row, col, rgb] with the agent on cells [B, 2]."""
        images = np.repeat(self._background[None], len(cells), axis=0)
        images[np.arange(len(cells)), cells[:, 0], cells[:, 1]] = WHITE
        return images

    def show(self, image: np.ndarray, *notes: str) -> rendering.Scene:
        ground = rendering.floor(SIZE)
        for colour, shade in ((RED, rendering.RED), (BLUE, rendering.BLUE)):
            ground = rendering.tint(ground, shade, 0.45 * (self._background == colour).all(axis=-1))
        agent = rendering.cell_of(np.argwhere((image == WHITE).all(axis=-1))[0])
        return rendering.Scene(ground, [rendering.Piece(agent, "E", WHITE)], notes)
