"""Traffic Junction (Sukhbaatar et al., 2016), in the version of Singh et al. (IC3Net, 2019).

A member is a slot, which holds one car after another. Arrays are [B games, N slots].
"""

from typing import Any, Literal, override

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, Field

from ..api import BatchedEnv, TimeStep
from .roads import LEVELS, Level, routes

GO, BRAKE = range(2)
DELAY, CRASH = -0.01, -10.0
OWN = ("has_car", "is_new", "last_action", "route", "row", "col")
"""An observation has these, then the number of cars on each cell in sight, row by row. An empty
slot's is all zeros."""


class Rules(BaseModel, frozen=True, extra="forbid"):
    level: Literal["easy", "medium", "hard"]
    """The roads, and the usual traffic on them."""
    vision: int = Field(default=0, ge=0, le=17)
    """How many cells a car sees round its own."""
    cars: int | None = Field(default=None, ge=1, le=100)
    """The most at one time. Unless set, it is the level's."""
    arrival_rate: float | None = Field(default=None, gt=0, le=1)
    """The chance of a new car at each entry in each step. Unless set, it is the level's."""
    brake_cost: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    """What a car pays for a step in which it stays. The published game has no such cost."""

    @property
    def chosen(self) -> Level:
        own = self.model_dump(include={"cars", "arrival_rate"}, exclude_none=True)
        return LEVELS[self.level]._replace(**own)


class Junction(BatchedEnv):
    """`info` has `success`, which is no collision so far, and how many cars have `arrived`."""

    def __init__(self, games: int, rng: np.random.Generator, rules: Rules) -> None:
        super().__init__(games, rng)
        self.level, self.routes, self.vision = rules.chosen, routes(rules.level), rules.vision
        self.brake_cost = rules.brake_cost
        self.names = [f"controller-{number + 1}" for number in range(self.level.cars)]
        highest = max(len(self.routes.lengths), self.level.size, self.level.cars)
        width = len(OWN) + (2 * self.vision + 1) ** 2
        self.observation_space = spaces.Box(0, highest, (width,), np.uint8)
        self.action_space = spaces.Discrete(2)
        shape = games, self.level.cars
        self.has_car, self.has_crashed = np.zeros(shape, bool), np.zeros(games, bool)
        self.route, self.place, self.age, self.last_action = (np.zeros(shape, int) for _ in "1234")
        self.clock, self.arrived = np.zeros(games, int), np.zeros(games, int)

    @override
    def reset(self, which: np.ndarray) -> TimeStep:
        self.has_car[which] = self.has_crashed[which] = False
        self.clock[which] = self.arrived[which] = 0
        return self._show()

    @override
    def step(self, actions: np.ndarray) -> TimeStep:
        self.clock += 1
        self.age += self.has_car
        self.last_action[:] = actions
        self.place += self.has_car & (actions == GO)
        brakes = self.has_car & (actions == BRAKE)
        arrives = self.has_car & (self.place == self.routes.lengths[self.route])
        self.has_car &= ~arrives
        self.arrived += arrives.sum(axis=1)
        self._add_cars()
        step = self._show()
        crashes = step.observation[..., len(OWN) + 2 * self.vision * (self.vision + 1)] > 1
        self.has_crashed |= crashes.any(axis=1)
        return step._replace(
            reward=DELAY * step.age + CRASH * crashes - self.brake_cost * brakes,
            truncated=self.clock >= self.level.horizon,
            info={"success": ~self.has_crashed, "arrived": self.arrived.copy()},
        )

    @override
    def state_dict(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}

    def _add_cars(self) -> None:
        each = len(self.routes.lengths) // self.routes.entries
        for entry in range(self.routes.entries):
            comes = self.rng.random(self.games) < self.level.arrival_rate
            games = np.flatnonzero(comes & ~self.has_car.all(axis=1))
            is_free = ~self.has_car[games]
            new = games, (self.rng.random(is_free.shape) + is_free).argmax(axis=1)
            self.route[new] = entry * each + self.rng.integers(each, size=len(games))
            self.has_car[new], self.last_action[new] = True, GO
            self.place[new] = self.age[new] = 0

    def _show(self) -> TimeStep:
        has_car, cells = self.has_car.copy(), self.routes.cells[self.route, self.place]
        own = np.stack([has_car, self.age == 0, self.last_action, self.route], axis=2)
        seen = np.concatenate([own, cells, self._cars_in_sight(cells)], axis=2) * has_car[..., None]
        step = TimeStep(seen.astype(np.uint8), alive=has_car, clock=self.clock.copy())
        return step._replace(position=cells, age=self.age * has_car).filled(2)

    def _cars_in_sight(self, cells: np.ndarray) -> np.ndarray:
        """The games' grids are laid end to end, each with a margin."""
        reach = np.arange(-self.vision, self.vision + 1)
        side = self.level.size + 2 * self.vision
        own = (cells.clip(0) + self.vision) @ [side, 1] + np.arange(self.games)[:, None] * side**2
        counts = np.bincount(own[self.has_car], minlength=self.games * side**2)
        return counts[own[..., None] + np.add.outer(reach * side, reach).ravel()]
