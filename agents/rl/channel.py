"""Simulated unreliable links. They touch only the talk between agents, never control."""

import re
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from ...broker.errors import BadInput
from ..settings import Section


class Link(Section):
    loss: float | None = Field(default=None, ge=0, le=1)
    delay: int | None = Field(default=None, ge=0, le=100)
    """In steps or, for pairs, in rounds."""
    burst: float | None = Field(default=None, ge=1)
    """The mean length of a run of losses, if longer than chance would make it."""


class LinkSettings(Link):
    between: dict[str, Link] = Field(default_factory=dict)
    """Single links. "2-1" is from the second agent to the first."""

    @field_validator("between")
    @classmethod
    def _names_links(cls, between: dict[str, Link]) -> dict[str, Link]:
        for key in between:
            if not re.fullmatch(r"([1-9]\d*)-(?!\1$)[1-9]\d*", key):
                raise ValueError(f"{key} is not a link: name a sender and a receiver, as in 2-1")
        return between

    def table(self, field: str, agents: int) -> np.ndarray:
        """One field for every link, [receiver, sender]. An agent always hears itself at once."""
        table = np.full(
            (agents, agents), getattr(self, field) or 0, int if field == "delay" else float
        )
        for key, link in self.between.items():
            sender, receiver = (int(number) - 1 for number in key.split("-"))
            if max(sender, receiver) >= agents:
                raise BadInput(f"links.between.{key} names an agent beyond the {agents} there are")
            if (value := getattr(link, field)) is not None:
                table[receiver, sender] = value
        np.fill_diagonal(table, 0)
        return table


class Channel:
    """Decides what reaches whom, for one receiver or for a slice of them.

    Each link of each game is Gilbert's channel of two states, up and down. Results are
    [games, receivers if several, senders].
    """

    def __init__(
        self, settings: LinkSettings, agents: int, receivers: int | slice, rng: np.random.Generator
    ) -> None:
        self.delays = settings.table("delay", agents)[receivers]
        self._loss = loss = settings.table("loss", agents)[receivers]
        burst = np.maximum(settings.table("burst", agents)[receivers], 1)
        self._stays_down = np.where(loss > 0, np.maximum(1 - 1 / burst, loss), 0)
        self._goes_down = loss * (1 - self._stays_down) / np.maximum(1 - loss, 1e-12)
        self._rng = rng
        self._down: np.ndarray | None = None

    def due(self, clock: np.ndarray) -> np.ndarray:
        """False where a delayed message would be from before the game's episode began."""
        return np.greater_equal.outer(clock, self.delays)

    def delivers(self, clock: np.ndarray) -> np.ndarray:
        """Whose messages arrive in this step. Call it once a step."""
        return self.due(clock) & self.are_up(len(clock))

    def are_up(self, games: int) -> np.ndarray:
        """Moves every link on by one step."""
        if not self._loss.any():
            return np.ones((games, *self._loss.shape), bool)
        was = self._down
        chance = self._loss if was is None else np.where(was, self._stays_down, self._goes_down)
        self._down = down = self._rng.random((games, *self._loss.shape)) < chance
        return ~down

    def keep(self, games: np.ndarray) -> None:
        self._down = None if self._down is None else self._down[games]

    def state_dict(self) -> dict[str, Any]:
        return {"down": self._down, "rng": self._rng}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._down, self._rng = state["down"], state["rng"]
