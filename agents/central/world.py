"""The process that holds the games."""

from typing import Any

import numpy as np
from pydantic import PositiveInt

from ...broker import Message
from ...broker.mistakes import BadInput
from ...envs.resource import ResourceGames, Rules, Step, collector_names
from ..agent import Agent
from ..rounds import content_of
from ..settings import Section
from .groups import groups


class Play(Section):
    games: PositiveInt = 1024
    """How many are played side by side. A round is one step of each."""
    steps: PositiveInt = 5_000_000
    """With no budget, the run ends after this many."""


class World(Agent):
    """Asks every collector for its actions, and steps once it has them all."""

    class Settings(Section):
        env: Rules = Rules()
        play: Play = Play()

    settings: Settings

    def setup(self) -> None:
        if self.peers("collector-*") != collector_names(self.settings.env):
            raise BadInput("set the number of collectors with --set env.collectors=N")
        self.games = ResourceGames(self.settings.env, self.settings.play.games, self.rng)
        self.group_size = self.settings.env.collectors // len(groups(self))
        self.actions: dict[str, np.ndarray] = {}
        self.round = self.episodes = self.steps = 0

    def on_start(self) -> None:
        self._ask([{}] * self.settings.env.collectors)

    def on_reply(self, message: Message) -> None:
        if message.sender.startswith("collector-"):
            self.actions[message.sender] = content_of(message)
            self._go_on()

    def on_resume(self) -> None:
        self._go_on()

    def on_request(self, message: Message) -> None:
        self.reply(message, {"round": self.round, "episodes": self.episodes, "steps": self.steps})

    def _go_on(self) -> None:
        names = collector_names(self.settings.env)
        if len(self.actions) < len(names):
            return
        if self._is_over():
            self.finish()  # The actions stay, and `resume` begins with them.
            return
        step = self.games.step(np.stack([self.actions.pop(name) for name in names], axis=1))
        ended = step.ended
        last_states = self.games.observe()[:, ended] if ended.any() else [None] * len(names)
        self.games.reset(ended)
        self.round += 1
        self.steps += len(ended)
        self.episodes += int(ended.sum())
        outcomes = [
            {"reward": reward, "terminated": step.terminated, "ended": ended, "last": last}
            for reward, last in zip(self._rewards(step).T, last_states, strict=True)
        ]
        self._ask(outcomes)

    def _is_over(self) -> bool:
        if self.budget:
            return self.budget.is_spent(self.episodes, self.steps, self.run_seconds)
        return self.steps >= self.settings.play.steps

    def _rewards(self, step: Step) -> np.ndarray:
        """[games, collectors]: each gets its own part, its group's sum, or the team's."""
        rules = self.settings.env
        size = {"contribution": 1, None: self.group_size, "shared": rules.collectors}[rules.reward]
        sums = step.contributions.reshape(len(step.ended), -1, size).sum(axis=2, dtype=np.float32)
        return np.repeat(sums, size, axis=1)

    def _ask(self, outcomes: list[dict[str, Any]]) -> None:
        states = zip(
            collector_names(self.settings.env), self.games.observe(), outcomes, strict=True
        )
        for name, state, outcome in states:
            self.request(name, {"state": state, **outcome}, conversation_id=f"round-{self.round}")
