"""Simulated unreliable links. They touch only the talk between agents, never control."""

import re
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from ...broker.errors import BadInput
from ...envs import TimeStep
from ...envs.links import MOST_ROUNDS
from ..settings import Section


class Link(Section):
    loss: float | None = Field(default=None, ge=0, le=1)
    """The share of the messages that is lost."""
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


class TeamLinks(LinkSettings):
    """A team's, whose talk is learnt."""

    range: float | None = Field(default=None, ge=0)
    """A message reaches only those within this distance, in a straight line, as it arrives."""
    bits: int | None = Field(default=None, ge=1, le=4096)
    """The size of a message. Unless set, it is floats."""
    rounds: int = Field(default=1, ge=1, le=MOST_ROUNDS)
    """Of talk before each action."""
    talk_cost: float | None = Field(default=None, ge=0)
    """What a message costs its sender in training. If set, each member learns when to send."""

    def history(self, agents: int) -> int:
        """How many steps back the talk of one step reaches."""
        return int(self.table("delay", agents).max()) * self.rounds

    def near(self, step: TimeStep) -> np.ndarray | None:
        """Who is within whose range, [games, receivers, senders], if there is one."""
        if self.range is None:
            return None
        if not step.position.shape[2] or np.isnan(step.position[step.alive]).any():
            raise BadInput(
                'a range needs to know where members stand: give each an info["position"] of one '
                "to three numbers, from reset and step, and pass those infos to a saved policy"
            )
        position = step.position.astype(np.float32)
        gaps = np.square(position[:, :, None] - position[:, None]).sum(axis=3)
        return gaps <= np.float32(self.range) ** 2


class Channel:
    """Decides what reaches whom, for one receiver or for a slice of them.

    Each link of each game is Gilbert's channel of two states, up and down. Results are
    [games, receivers if several, senders].
    """

    def __init__(
        self, settings: LinkSettings, agents: int, receivers: int | slice, rng: np.random.Generator
    ) -> None:
        self._settings, self._receivers, self._rng = settings, receivers, rng
        self._down: np.ndarray | None = None
        self.resize(agents)

    def resize(self, agents: int) -> None:
        """If the number is a new one, any burst of losses ends."""
        settings, receivers = self._settings, self._receivers
        self.delays = settings.table("delay", agents)[receivers]
        self._loss = loss = settings.table("loss", agents)[receivers]
        burst = np.maximum(settings.table("burst", agents)[receivers], 1)
        self._stays_down = np.where(loss > 0, np.maximum(1 - 1 / burst, loss), 0)
        self._goes_down = loss * (1 - self._stays_down) / np.maximum(1 - loss, 1e-12)
        self._is_own = np.eye(agents, dtype=bool)[receivers]

    def due(self, clock: np.ndarray) -> np.ndarray:
        """False where a delayed message would be from before the receiver's episode began."""
        return clock[..., None] >= self.delays

    def delivers(self, clock: np.ndarray) -> np.ndarray:
        """Whose messages arrive in this round of talk. Call it once for each."""
        return self.due(clock) & self.are_up(len(clock))

    def links(
        self, clock: np.ndarray, near: np.ndarray | None, rounds: int, luck: Any
    ) -> np.ndarray:
        """One step's links as a frame has them. `clock` and `luck` are each receiver's."""
        links = sum(self.delivers(clock).view(np.int8) << k for k in range(rounds))
        links = links if near is None else links * near
        return np.where(self._is_own, np.asarray(luck)[..., None], links).astype(np.int8)

    def are_up(self, games: int) -> np.ndarray:
        """Moves every link on by one step."""
        if not self._loss.any():
            return np.ones((games, *self._loss.shape), bool)
        was = self._down
        was = was if was is not None and was.shape[1:] == self._loss.shape else None
        chance = self._loss if was is None else np.where(was, self._stays_down, self._goes_down)
        self._down = down = self._rng.random((games, *self._loss.shape)) < chance
        return ~down

    def keep(self, games: np.ndarray) -> None:
        self._down = None if self._down is None else self._down[games]

    def state_dict(self) -> dict[str, Any]:
        return {"down": self._down, "rng": self._rng}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._down, self._rng = state["down"], state["rng"]
