"""The process that learns for the whole team."""

import math
from typing import Any, Literal, override

import numpy as np
from pydantic import Field

from ...broker import Message
from ...envs.episodes import Trajectory
from ...nets import DQN, PPO, Algorithm, DQNSettings, PPOSettings
from ...nets.algorithms.exploration import Epsilon
from ..rl.actors import TeamActor
from ..rl.learner import Evaluation, Learner
from ..rl.tasks import make_task
from ..rl.world import joined, worlds
from ..settings import Section
from .controller import WEIGHTS
from .model import TeamSettings

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "dqn": DQN}
"""Each reads the table of settings that has its name."""


class Training(Section):
    learner: Literal["ppo", "dqn"] = "ppo"
    hits_fade_over: int = Field(default=0, ge=0)
    """The rewards for hits fade out over this many steps, leaving the win. With 0 they stay."""


class Trainer(Learner[Algorithm[Any]]):
    """Learns end to end, through the messages that were delivered, and publishes the weights."""

    class Settings(TeamSettings):
        training: Training = Training()
        ppo: PPOSettings
        dqn: DQNSettings
        epsilon: Epsilon = Epsilon()
        evaluation: Evaluation = Evaluation()

    settings: Settings

    @override
    def setup(self) -> None:
        settings, name = self.settings, self.settings.training.learner
        self.fixtures(task=(task := make_task(settings.env, settings.play)))
        inputs = task.member_encoder(settings.model)
        inputs.fit(lambda: task.members.views(task.survey.before))
        own = getattr(settings, name)
        self.learner = ALGORITHMS[name](settings.network(inputs), own, self.device)
        self.reward_unit = task.reward_unit(own.gamma)
        self.rollouts: dict[str, list[Any]] = {world: [] for world in worlds(self)}
        self.version = 0
        super().setup()

    @override
    def on_start(self) -> None:
        self._publish_weights()

    @override
    def on_inform(self, message: Message) -> None:
        if message.sender in self.rollouts:
            self.rollouts[message.sender].append(message.content)
            if all(self.rollouts.values()):
                self._learn(Trajectory(**joined([own.pop(0) for own in self.rollouts.values()])))

    @override
    def actor(self, nets: list[Any]) -> TeamActor:
        return TeamActor(nets, links=self.settings.links, gives_values=self.learner.gives_values)

    def _learn(self, trajectory: Trajectory) -> None:
        shaping = max(1 - self.steps / (self.settings.training.hits_fade_over or math.inf), 0)
        reward = self.task.team_reward(trajectory, shaping) / self.reward_unit
        shared = trajectory._replace(reward=reward.astype(np.float32)[..., None])
        metrics = self.learner.learn(shared, self.rng)
        for step in zip(trajectory.reward.mean(axis=2).T, trajectory.ended.T, strict=True):
            self.count(*step)
        self.version += 1
        self._publish_weights()
        self.after_learning(metrics)

    def _publish_weights(self) -> None:
        epsilon = self.settings.epsilon.after(self.episodes, self.steps)
        news = {"version": self.version, "weights": self.learner.net.state_dict()}
        self.publish(WEIGHTS, news | {"epsilon": epsilon if self.learner.gives_values else None})
