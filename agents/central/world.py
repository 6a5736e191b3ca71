"""The process that holds the games."""

from typing import Any

import numpy as np

from ...broker.mistakes import BadInput
from ...envs.resource import ResourceGames, Rules, Step, collector_names
from ..roles import Host, Play
from ..settings import Section
from .groups import groups


class World(Host):
    """Tells each collector its state and its reward, and steps on their actions."""

    class Settings(Section):
        env: Rules = Rules()
        play: Play = Play()

    settings: Settings

    def setup(self) -> None:
        super().setup()
        self.players = collector_names(self.settings.env)
        if self.peers("collector-*") != self.players:
            raise BadInput("set the number of collectors with --set env.collectors=N")
        self.games = ResourceGames(self.settings.env, self.settings.play.games, self.rng)
        self.group_size = len(self.players) // len(groups(self))

    def on_start(self) -> None:
        self.ask([{"state": state} for state in self.games.observe()])

    def play(self, answers: list[Any]) -> None:
        step = self.games.step(np.stack(answers, axis=1))
        outcome = {"terminated": step.terminated, "ended": step.ended}
        last_states = (
            self.games.observe()[:, step.ended] if step.ended.any() else [None] * len(answers)
        )
        self.games.reset(step.ended)
        self.count(step.ended)
        news = zip(self.games.observe(), self._rewards(step).T, last_states, strict=True)
        self.ask([{"state": s, "reward": r, "last": last, **outcome} for s, r, last in news])

    def _rewards(self, step: Step) -> np.ndarray:
        """[games, collectors]: each gets its own part, its group's sum, or the team's."""
        rules = self.settings.env
        size = {"contribution": 1, None: self.group_size, "shared": rules.collectors}[rules.reward]
        sums = step.contributions.reshape(len(step.ended), -1, size).sum(axis=2, dtype=np.float32)
        return np.repeat(sums, size, axis=1)
