"""The combat game of Choi, Lee and Zhang: a team of learners against a scripted one.

Arrays have the games last, [U, B], where NumPy is fast at reducing over units. The first half of
the U units are the learners, and the second half their enemies.
"""

from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)], np.int16)
IDLE, UP, DOWN, LEFT, RIGHT, ATTACK = range(6)  # `ATTACK + k` is aimed at opponent k.
HIT_DEALT, HIT_TAKEN, WIN = 0.1, -0.05, 1.0
BLOCK = 5
OWN = ("row", "col", "hp", "index", "clock")
"""An observation has these, then for each unit its hit points, then its rows and its columns
away. All three are 0 for a unit that is out of sight."""


class Rules(BaseModel, frozen=True, extra="forbid"):
    spawn: Literal["blocks", "scatter"] = "blocks"
    """Each team starts in a block, or scattered over the grid."""
    size: int = Field(default=15, ge=2 * BLOCK, le=100)
    """The side of the grid."""
    team: int = Field(default=5, ge=1, le=BLOCK**2)
    """The members of each team."""
    hp: int = Field(default=3, ge=1, le=100)
    """Each unit's hit points."""
    sight: int = Field(default=2, ge=1, le=20)
    """How many cells a member sees round its own."""
    reach: int = Field(default=1, ge=1)
    """How far a unit can hit."""
    horizon: int = Field(default=80, ge=1, le=10_000)
    """The most steps of a game."""

    @model_validator(mode="after")
    def _sees_what_it_hits(self) -> Self:
        if self.reach > self.sight:
            raise ValueError("reach cannot be greater than sight")
        return self

    @property
    def actions(self) -> int:
        return ATTACK + self.team

    @property
    def observation_size(self) -> int:
        return len(OWN) + 3 * 2 * self.team

    @property
    def highest(self) -> int:
        """Of the numbers in an observation."""
        return max(self.size, self.hp, self.team, self.horizon, self.sight)

    @property
    def dtype(self) -> type[np.signedinteger[Any]]:
        return np.int8 if self.highest < 128 else np.int16

    @property
    def names(self) -> list[str]:
        return [f"controller-{number + 1}" for number in range(self.team)]


class CombatGames:
    """The pieces of a batch of games, and the rules that move them."""

    def __init__(self, rules: Rules, games: int, rng: np.random.Generator) -> None:
        self.rules, self.rng = rules, rng
        self.learners, self.enemies = slice(rules.team), slice(rules.team, None)
        self.row, self.col, self.hp = np.zeros((3, 2 * rules.team, games), np.int16)
        self.clock = np.zeros(games, np.int16)

    def reset(self, which: np.ndarray) -> None:
        spawn = self._blocks if self.rules.spawn == "blocks" else self._scatter
        self.row[:, which], self.col[:, which] = spawn(int(which.sum()))
        self.hp[:, which], self.clock[which] = self.rules.hp, 0
        self.measure()

    def measure(self) -> None:
        """Works out what follows from the positions. Call it after changing them by hand."""
        self.alive = self.hp > 0
        # [from, to, B]
        self.down, self.right = self.row - self.row[:, None], self.col - self.col[:, None]
        self.distance = np.maximum(np.abs(self.down), np.abs(self.right))
        both = self.alive & self.alive[:, None]
        self.sees = both & (self.distance <= self.rules.sight)
        self.reaches = both & (self.distance <= self.rules.reach)
        last, beside = self.rules.size - 1, both & (self.distance == 1)
        walls = (self.row == 0, self.row == last, self.col == 0, self.col == last)
        in_line = beside & (self.right == 0), beside & (self.down == 0)
        ways = (self.down < 0, self.down > 0, self.right < 0, self.right > 0)
        taken = [(in_line[i // 2] & way).any(axis=1) for i, way in enumerate(ways)]
        self.free = ~(np.stack(walls) | np.stack(taken)) & self.alive  # [4 moves, U, B]

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Takes the learners' actions [U / 2, B], and returns their reward for hits, [B].

        An action that is not allowed counts as idle.
        """
        actions = np.concatenate(
            [actions, self.pursue(self.enemies, self.learners)], dtype=np.int16
        )
        dealt = self._attack(actions, self.learners, self.enemies)
        taken = self._attack(actions, self.enemies, self.learners)
        self._move(actions)
        self.clock += 1
        self.measure()
        return HIT_DEALT * dealt + HIT_TAKEN * taken

    def results(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether each game is won, and whether it has ended."""
        standing, opposed = (self.alive[x].any(axis=0) for x in (self.learners, self.enemies))
        return standing & ~opposed, ~standing | ~opposed | (self.clock >= self.rules.horizon)

    def pursue(self, side: slice, opponents: slice) -> np.ndarray:
        """The enemy's script, for either side: attack, or close in, or wander. [U / 2, B]"""
        spotted = self.sees[side, opponents].any(axis=0)
        order = self.distance[side, opponents] * self.rules.team + self._indices()
        nearest = np.where(spotted, order, np.iinfo(np.int16).max).min(axis=1) % self.rules.team
        aimed = nearest[:, None] == self._indices()
        down = (self.down[side, opponents] * aimed).sum(axis=1, dtype=np.int16)
        right = (self.right[side, opponents] * aimed).sum(axis=1, dtype=np.int16)
        moves = np.where(spotted.any(axis=0), self.approach(side, down, right), self._wander(side))
        return np.where(self.reaches[side, opponents].any(axis=1), ATTACK + nearest, moves)

    def approach(self, side: slice, down: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Moves toward offsets: along the longer axis if free, else the other, else idle."""
        up_free, down_free, left_free, right_free = self.free[:, side]
        vertical = UP * ((down < 0) & up_free) + DOWN * ((down > 0) & down_free)
        sideways = LEFT * ((right < 0) & left_free) + RIGHT * ((right > 0) & right_free)
        lead = 2 * (np.abs(down) - np.abs(right)) + self.rng.integers(2, size=down.shape) > 0
        return np.where((vertical > 0) & (lead | (sideways == 0)), vertical, sideways)

    def observe(self) -> np.ndarray:
        """[U / 2, size, B]"""
        us, sees = self.learners, self.sees[self.learners]
        alive = self.alive[us]
        index, clock = np.broadcast_arrays(self._indices(), self.clock)
        own = [self.row[us] * alive, self.col[us] * alive, self.hp[us], index, clock]
        units = [self.hp * sees, self.down[us] * sees, self.right[us] * sees]
        return np.concatenate([np.stack(own, axis=1), *units], axis=1, dtype=self.rules.dtype)

    def allowed(self) -> np.ndarray:
        """[U / 2, actions, B]"""
        moves, idle = self.free[:, self.learners], np.ones_like(self.alive[self.learners, None])
        attacks = self.reaches[self.learners, self.enemies]
        return np.concatenate([idle, moves.swapaxes(0, 1), attacks], axis=1)

    def state_dict(self) -> dict[str, Any]:
        return {"row": self.row, "col": self.col, "hp": self.hp, "clock": self.clock}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: np.ascontiguousarray(value) for name, value in state.items()})
        self.measure()

    def _attack(self, actions: np.ndarray, side: slice, opponents: slice) -> np.ndarray:
        """Returns the hits, without overkill. `reaches` is from before any attack of the step."""
        aimed = (actions[side, None] == ATTACK + self._indices()) & self.reaches[side, opponents]
        hits = np.minimum(aimed.sum(axis=0, dtype=np.int16), self.hp[opponents])
        self.hp[opponents] -= hits
        return hits.sum(axis=0)

    def _move(self, actions: np.ndarray) -> None:
        goes = (actions == np.arange(UP, ATTACK)[:, None, None]) & self.free & (self.hp > 0)
        up, down, left, right = goes.astype(np.int16)
        row, col, moving = self.row + down - up, self.col + right - left, goes.any(axis=0)
        cell = np.where(moving, row * self.rules.size + col, -1)
        luck = self.rng.random(cell.shape)
        beaten = ((cell == cell[:, None]) & (luck > luck[:, None])).any(axis=1)
        self.row, self.col = np.where(beaten, self.row, row), np.where(beaten, self.col, col)

    def _wander(self, side: slice) -> np.ndarray:
        passed = self.free[:, side].cumsum(axis=0, dtype=np.int16)
        pick = self.rng.random(passed.shape[1:], np.float32) * passed[-1]
        return np.where(passed[-1] > 0, UP + (passed <= pick).sum(axis=0, dtype=np.int16), IDLE)

    def _indices(self) -> np.ndarray:
        return np.arange(self.rules.team, dtype=np.int16)[:, None]

    def _distinct(self, games: int, side: int, units: int) -> np.ndarray:
        """Different cells of a square, [2, units, games]."""
        cells = self.rng.random((games, side * side)).argsort(axis=1)[:, :units]
        return np.stack(np.divmod(cells.T, side))

    def _scatter(self, games: int) -> np.ndarray:
        return self._distinct(games, self.rules.size, 2 * self.rules.team)

    def _blocks(self, games: int) -> np.ndarray:
        corners = np.zeros((2, 2, 1, games), int)  # [team, row or column, 1, games]
        while (overlap := (np.abs(corners[0] - corners[1]) < BLOCK).all(axis=(0, 1))).any():
            shape = corners[..., overlap].shape
            corners[..., overlap] = self.rng.integers(self.rules.size - BLOCK + 1, size=shape)
        teams = [corner + self._distinct(games, BLOCK, self.rules.team) for corner in corners]
        return np.concatenate(teams, axis=1)
