"""The process that holds the games."""

from typing import Annotated, Any, override

import numpy as np

from ...broker.errors import BadInput
from ...envs import TimeStep, combat, junction
from ...envs.episodes import Trajectory
from ..agent import Agent
from ..rl import world
from ..rl.channel import TeamLinks
from ..rl.external import External, unless_named
from ..rl.sides import Side, split
from ..settings import Section


class WorldSettings(Section):
    env: Annotated[
        External | combat.Rules | junction.Rules, unless_named(combat.Rules, level=junction.Rules)
    ] = combat.Rules()
    play: world.TeamPlay = world.TeamPlay()
    links: TeamLinks = TeamLinks()


class World(world.World):
    """Gives each controller its own view, steps on their actions, and tells the trainer all.

    Controllers play one rollout behind the trainer, so both work at once. The lag is fixed, so it
    does not matter which of them is faster.
    """

    Settings = WorldSettings
    settings: WorldSettings
    PLAYERS = "controller"
    sides: dict[str, Side]

    @override
    def setup(self) -> None:
        super().setup()
        members, games, width = self.views.shape
        # Frames before the first step, for a delay to reach back to. Nobody is alive in them.
        self.history = self.settings.links.history(members)
        nothing = np.zeros((games, members, width + members), self.views.dtype)
        self.frames = [nothing] * self.history
        self.moves: list[dict[str, np.ndarray]] = []
        self.memory = np.zeros((games, members, 0), np.float32)  # From before the first frame.
        sides = split(self.task.members, self.settings.play.sides)
        if len(sides) != len(trainers(self)):
            raise BadInput(f"{len(sides)} sides need as many trainers: change agents.trainer.count")
        self.fixtures(sides=dict(zip(trainers(self), sides, strict=True)))

    @override
    def bytes_a_game(self) -> int:
        members = len(self.players)
        frames = self.settings.links.history(members) + self.settings.play.rollout + 1
        return frames * members * (super().bytes_a_game() + members * 8)

    @override
    def see(self, step: TimeStep) -> None:
        super().see(step)
        self.state, self.near = step.state, self.settings.links.near(step)

    @override
    def questions(self) -> list[Any]:
        # The weights change one step into a rollout, as that step completes the one before.
        version = max((self.round - 1) // self.settings.play.rollout - 1, 0)
        questions = [{"view": view, "version": version} for view in self.views]
        if self.near is None:
            return questions
        return [own | {"near": self.near[:, member]} for member, own in enumerate(questions)]

    @override
    def take_answers(self, answers: list[Any]) -> bool:
        delivered = np.stack([answer["delivered"] for answer in answers]).astype(self.views.dtype)
        self.frames.append(np.concatenate([self.views, delivered], axis=2).swapaxes(0, 1))
        if is_whole := len(self.moves) == self.settings.play.rollout:
            self._send_rollout()
        if "memory" in answers[0]:
            self.memory = np.stack([answer["memory"] for answer in answers], axis=1)
        return is_whole

    @override
    def play(self, answers: list[Any]) -> None:
        move = {
            key: np.stack([a[key] for a in answers], 1) for key in ("action", "log_probability")
        }
        step, valid = self.advance(move["action"])
        move |= {"state": self.state, "reward": step.reward, "valid": valid}
        move |= {"terminated": step.terminated, "ended": step.ended}
        self.moves.append(move | {key: step.info[key] for key in self.task.shaping})
        self.begin_again(step, step.terminated)
        if self.round < (stagger := self.settings.play.stagger):
            games = len(self.over)
            self.over = self.over | (np.arange(games) * stagger // games == self.round)

    def _send_rollout(self) -> None:
        steps = {key: np.stack([move[key] for move in self.moves], 1) for key in self.moves[0]}
        steps["state"] = np.concatenate([steps["state"], self.state[:, None]], axis=1)
        info = {key: steps.pop(key) for key in self.task.shaping}
        whole = Trajectory(np.stack(self.frames, 1), memory=self.memory, info=info, **steps)
        for trainer, side in self.sides.items():
            self.inform(trainer, side.trajectory(whole)._asdict())
        self.frames, self.moves = self.frames[-1 - self.history :], []


def trainers(agent: Agent) -> list[str]:
    """One for each side, in the sides' order."""
    return agent.peers("trainer") or agent.peers("trainer-[0-9]*")
