"""The process that holds the games."""

from typing import Annotated, Any, override

import numpy as np

from ...envs.resource import Rules
from ..rl import world
from ..rl.external import External, unless_named
from ..settings import Section
from .groups import groups


class World(world.World):
    """Tells each collector its state and its reward, and steps on their actions."""

    class Settings(Section):
        env: Annotated[External | Rules, unless_named(Rules)] = Rules()
        play: world.Play = world.Play()

    PLAYERS = "collector"

    @override
    def setup(self) -> None:
        super().setup()
        self.group_size = len(self.players) // len(groups(self))
        self.outcomes: list[dict[str, np.ndarray]] = [{}] * len(self.players)

    @override
    def questions(self) -> list[Any]:
        outcomes, self.outcomes = self.outcomes, []
        return [{"view": view, **own} for view, own in zip(self.views, outcomes, strict=True)]

    @override
    def play(self, answers: list[Any]) -> None:
        """`last` is the view at the end of each game that has ended, and has begun again."""
        step, valid = self.advance(np.stack(answers, axis=1))
        flags = {"terminated": step.terminated, "ended": step.ended, "valid": valid}
        rewards = self.task.group_rewards(step, self.group_size).T
        lasts = self.task.members.views(step.take(step.ended))
        each = zip(rewards, lasts, strict=True)
        self.outcomes = [{"reward": reward, "last": last, **flags} for reward, last in each]
        self.begin_again(step, step.ended)
