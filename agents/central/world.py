"""The process that holds the games."""

from typing import Annotated, Any, override

import numpy as np

from ...broker.errors import BadInput
from ...envs.resource.game import ResourceGames, Rules, Step
from ..rl.arena import open_arena
from ..rl.external import External, unless_named
from ..rl.world import Host, Play
from ..settings import Section
from ..source.loading import trying
from .groups import groups


class World(Host):
    """Tells each collector its state and its reward, and steps on their actions."""

    class Settings(Section):
        env: Annotated[External | Rules, unless_named(Rules)] = Rules()
        play: Play = Play()

    settings: Settings

    @override
    def setup(self) -> None:
        super().setup()
        env, play = self.settings.env, self.settings.play
        self.players = self.peers("collector-*")
        self.group_size = len(self.players) // len(groups(self))
        if isinstance(env, External):
            with trying(f"play {env.id}"):
                self.games = open_arena(env, play).matches(play.games, self.rng)
        else:
            self.games = ResourceGames(env, play.games, self.rng)
        if len(self.players) != len(self.games.observe()):
            raise BadInput("set the number of collectors with --set env.collectors=N")

    @override
    def on_start(self) -> None:
        self.ask([{"state": state} for state in self.games.observe()])

    @override
    def play(self, answers: list[Any]) -> None:
        if isinstance(rules := self.settings.env, External):
            step = self.games.step(np.stack(answers))
            self.count(step.ended)
            self.ask([{"state": state, **step._asdict()} for state in self.games.observe()])
        else:
            self._collect(answers, rules)

    def _collect(self, answers: list[Any], rules: Rules) -> None:
        step = self.games.step(np.stack(answers, axis=1))
        outcome = {"terminated": step.terminated, "ended": step.ended}
        last_states = (
            self.games.observe()[:, step.ended] if step.ended.any() else [None] * len(answers)
        )
        self.games.reset(step.ended)
        self.count(step.ended)
        news = zip(self.games.observe(), self._rewards(step, rules).T, last_states, strict=True)
        self.ask([{"state": s, "reward": r, "last": last, **outcome} for s, r, last in news])

    def _rewards(self, step: Step, rules: Rules) -> np.ndarray:
        """[games, collectors]: each gets its own part, its group's sum, or the team's."""
        size = {"contribution": 1, None: self.group_size, "shared": rules.collectors}[rules.reward]
        sums = step.contributions.reshape(len(step.ended), -1, size).sum(axis=2, dtype=np.float32)
        return np.repeat(sums, size, axis=1)
