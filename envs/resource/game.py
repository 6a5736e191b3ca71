"""The resource game of Köhler, Stålvinge and Furquet (2021): collect, but mind who is watching.

Shapes: B games, M collectors, N resources, K observers.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)], np.int16)
UP, DOWN, LEFT, RIGHT, IDLE = range(5)


class Rules(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    experiment: Literal[1, 2, 3] = 1
    """Which of the paper's three."""
    size: int = Field(default=5, ge=2, le=100)
    """The side of the grid."""
    collectors: int = Field(default=2, ge=1, le=100)
    """How many there are."""
    resources: int = Field(default=2, ge=1, le=100)
    """How many there are."""
    observers: int | None = Field(default=None, ge=0, le=1000)
    """Unless set, none in experiment 1 and five in the others."""
    respawn: bool | None = None
    """Unless set, true in experiments 1 and 2. Otherwise the last resource ends the episode."""
    radius: NonNegativeInt = 1
    """How near a collector or an observer must be to count for a resource."""
    horizon: int = Field(default=50, ge=1)
    """The steps of an episode."""
    r_d: float = -1.0
    """What every step pays."""
    r_e: float = 10.0
    """What a resource pays, before those near it are counted."""
    p: float = 1.0
    """How many observers one collector is worth."""
    alpha: float = 6.0
    """What a resource loses for each observer too many."""
    beta: float = 0.0
    """What it gains for each collector to spare."""
    reward: Literal["shared", "contribution"] | None = None
    """Unless set, shared. A run with several groups takes that to mean within each group."""
    state: Literal["compact", "explicit"] = "compact"
    """Agent-0 sees how many observers are near each resource, or where each stands."""

    @property
    def observer_count(self) -> int:
        return (0 if self.experiment == 1 else 5) if self.observers is None else self.observers

    @property
    def respawns(self) -> bool:
        return self.experiment != 3 if self.respawn is None else self.respawn

    @property
    def observation_size(self) -> int:
        watch = self.resources if self.state == "compact" else 2 * self.observer_count
        return 2 * self.collectors + 3 * self.resources + watch

    @property
    def names(self) -> list[str]:
        return [f"collector-{number + 1}" for number in range(self.collectors)]

    def pay(self, allies: Any, watchers: Any) -> np.ndarray:
        """What a resource pays, by the numbers of collectors and observers near it."""
        lead = self.p * allies - watchers
        return self.r_e + np.where(lead <= 0, self.alpha, self.beta) * lead

    def near(self, cells: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How many of others [..., J, 2] are within the radius of each of cells [..., I, 2]."""
        gaps = np.abs(cells[..., :, None, :] - others[..., None, :, :])
        return (np.maximum(gaps[..., 0], gaps[..., 1]) <= self.radius).sum(axis=-1)


class Sight(NamedTuple):
    """One collector's observation, taken apart."""

    collectors: np.ndarray
    """[B, M, 2]: itself, then those after it in cyclic order."""
    resources: np.ndarray
    present: np.ndarray
    watchers: np.ndarray
    """[B, N] in the compact state, else empty."""
    observers: np.ndarray
    """[B, K, 2] in the explicit state, else empty."""

    @classmethod
    def of(cls, observation: np.ndarray, rules: Rules) -> Sight:
        m, n, games = rules.collectors, rules.resources, len(observation)
        ends = np.cumsum([2 * m, 2 * n, n, n if rules.state == "compact" else 0])
        collectors, resources, present, watchers, observers = np.split(observation, ends, axis=1)
        cells = [x.reshape(games, x.shape[1] // 2, 2) for x in (collectors, resources, observers)]
        return cls(cells[0], cells[1], present.astype(bool), watchers, cells[2])


class ResourceGames:
    """The pieces of a batch of games, and the rules that move them."""

    def __init__(self, rules: Rules, games: int, rng: np.random.Generator) -> None:
        self.rules, self.rng = rules, rng
        self.collectors = np.zeros((games, rules.collectors, 2), np.int16)
        self.resources = np.zeros((games, rules.resources, 2), np.int16)
        self.observers = np.zeros((games, rules.observer_count, 2), np.int16)
        self.present = np.ones((games, rules.resources), bool)
        self.clock = np.zeros(games, np.int64)
        self.fixed_observers: np.ndarray | None = None
        """Cells [K, 2] for every game, to compare a policy with the solver on one layout."""

    def reset(self, which: np.ndarray) -> None:
        for pieces in (self.collectors, self.resources, self.observers):
            self._scatter(pieces, which)
        if self.fixed_observers is not None:
            self.observers[which] = self.fixed_observers
        self.present[which], self.clock[which] = True, 0

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes actions [B, M]. Returns each collector's part of the team's reward, [B, M], and
        its share of each resource that was collected, [B, M, N]."""
        rules = self.rules
        self.collectors = np.clip(self.collectors + MOVES[actions], 0, rules.size - 1)
        same = self.collectors[:, :, None] == self.resources[:, None]
        standing = same[..., 0] & same[..., 1] & self.present[:, None]
        collected = standing.any(axis=1)
        shares = standing / np.maximum(standing.sum(axis=1, keepdims=True), 1)
        pay = rules.pay(rules.near(self.resources, self.collectors), self.watchers())
        contributions = np.einsum("bmn,bn->bm", shares, pay) + rules.r_d / rules.collectors
        if rules.respawns:
            self._scatter(self.resources, collected)
        else:
            self.present &= ~collected
        self.clock += 1
        return contributions, shares

    def watchers(self) -> np.ndarray:
        return self.rules.near(self.resources, self.observers) * self.present

    def observe(self) -> np.ndarray:
        """Each collector's observation, [B, M, D]. `Sight` gives the layout."""
        watch = self.watchers() if self.rules.state == "compact" else self.observers
        common = [self.resources * self.present[..., None], self.present, watch]
        views = [
            [np.roll(self.collectors, -i, axis=1), *common] for i in range(self.rules.collectors)
        ]
        flat = [[x.reshape(len(x), x[0].size) for x in view] for view in views]
        return np.stack([np.concatenate(view, axis=1, dtype=np.int16) for view in flat], 1)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STATE}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in _STATE:
            if state[name].shape != getattr(self, name).shape:
                raise ValueError(f"the games in progress have another shape of {name}")
            setattr(self, name, state[name])

    def _scatter(self, pieces: np.ndarray, which: np.ndarray) -> None:
        pieces[which] = self.rng.integers(self.rules.size, size=pieces[which].shape)


_STATE = ("collectors", "resources", "observers", "present", "clock")
