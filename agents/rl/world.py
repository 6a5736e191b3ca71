"""What the roles of the built-in systems share."""

from typing import Any, override

import numpy as np
from pydantic import PositiveInt

from ...broker import Message
from ..agent import Agent
from ..budget import Budget
from ..settings import Section


def content_of(reply: Message) -> Any:
    """A round cannot go on without its answer, so any but an inform ends the run."""
    if reply.performative != "inform":
        raise RuntimeError(f"{reply.performative} from {reply.sender}: {reply.content}")
    return reply.content


class Play(Section):
    games: PositiveInt = 1024
    """How many are played side by side. A round is one step of each."""
    steps: PositiveInt = 5_000_000
    """With no budget, the run ends after this many."""
    members: PositiveInt | None = None
    """How many agents an external environment has. `up` finds that out."""
    horizon: PositiveInt | None = None
    """Where an external game is truncated. Unless set, its own `max_cycles`, or else 500."""


class Evaluation(Section):
    every: PositiveInt = 250_000
    """In steps."""
    games: PositiveInt = 500
    last_games: PositiveInt = 2000
    """For the evaluation that ends the run."""

    def is_due(self, steps_before: int, steps: int) -> bool:
        return steps // self.every > steps_before // self.every


class Host(Agent):
    """A world: it asks all its `players` each round, and steps once it has every answer."""

    players: list[str]
    games: Any

    @override
    def setup(self) -> None:
        self.answers: dict[str, Any] = {}
        self.resting = False
        self.round = self.episodes = self.steps = 0

    @override
    def on_reply(self, message: Message) -> None:
        if message.sender in self.players:
            self.answers[message.sender] = content_of(message)
            if len(self.answers) == len(self.players):
                self.resting = self.take_answers([self.answers[name] for name in self.players])
                self._go_on()

    @override
    def on_resume(self) -> None:
        if self.resting:
            self._go_on()

    @override
    def on_request(self, message: Message) -> None:
        self.reply(message, {"round": self.round, "episodes": self.episodes, "steps": self.steps})

    @override
    def load_state_dict(self, saved: Any, /) -> None:
        super().load_state_dict(saved)
        if restarted := getattr(self.games, "restarted", 0):
            self.log(restarted_games=restarted)

    def take_answers(self, answers: list[Any]) -> bool:
        """Runs once a round, before `play`. Returns whether the run may end here."""
        return True

    def play(self, answers: list[Any]) -> None:
        """Steps the games, then calls `count` and `ask`."""
        raise NotImplementedError

    def count(self, ended: np.ndarray) -> None:
        self.round += 1
        self.steps += len(ended)
        self.episodes += int(ended.sum())

    def ask(self, contents: list[Any]) -> None:
        for player, content in zip(self.players, contents, strict=True):
            self.request(player, content, conversation_id=f"round-{self.round}")

    def _go_on(self) -> None:
        budget = self.budget or Budget(steps=self.settings.play.steps)
        if self.resting and budget.is_spent(self.episodes, self.steps, self.run_seconds):
            self.finish()  # The answers stay, and `resume` begins with them.
            return
        self.resting = False
        self.play([self.answers.pop(name) for name in self.players])
