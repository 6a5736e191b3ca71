"""The process that learns for the whole team."""

import math
from typing import Any, Literal, override

import numpy as np
from pydantic import Field

from ...broker import Message
from ...envs.adapters.matches import Arena
from ...envs.combat.game import WIN
from ...nets import DQN, PPO, Batch, DQNSettings, Learner, PPOSettings
from ...nets.algorithms.losses import reward_unit
from ..agent import Agent
from ..policy import Policy
from ..rl import arena
from ..rl.exploration import Epsilon
from ..rl.world import Evaluation
from ..settings import Section
from .controller import WEIGHTS
from .judge import team_policy
from .model import TeamSettings
from .senses import Mixed
from .world import SUMMARY


class Training(Section):
    learner: Literal["ppo", "dqn"] = "ppo"
    hits_fade_over: int = Field(default=0, ge=0)
    """The rewards for hits fade out over this many steps, leaving the win. With 0 they stay."""


class Trainer(Agent):
    """Learns end to end, through the messages that were delivered, and publishes the weights."""

    class Settings(TeamSettings):
        training: Training = Training()
        ppo: PPOSettings
        dqn: DQNSettings
        epsilon: Epsilon = Epsilon()
        evaluation: Evaluation = Evaluation()

    settings: Settings
    judge: Policy
    reward_unit: float

    @override
    def setup(self) -> None:
        settings, task, unit = self.settings, self.settings.task(), 1.0
        senses = settings.senses(task)
        if isinstance(task, Arena) and isinstance(senses, Mixed):
            views, rewards = arena.survey(task)
            senses.fit(views)
            unit = reward_unit(rewards, getattr(settings, settings.training.learner).gamma)
        net = settings.network(senses)
        self.learner: Learner[Any] = (
            PPO(net, SUMMARY, settings.ppo, self.device)
            if settings.training.learner == "ppo"
            else DQN(net, settings.dqn, self.device)
        )
        judge = team_policy(self.learner.policy, task, settings.links)
        self.fixtures(judge=judge, reward_unit=unit)
        self.version = self.episodes = self.steps = 0
        self.evaluation_seed = int(self.rng.integers(2**32, 2**63))

    @override
    def on_start(self) -> None:
        self._publish_weights()

    @override
    def on_inform(self, message: Message) -> None:
        if message.sender != "world":
            return
        rollout, evaluation = message.content, self.settings.evaluation
        rollout["reward"] = self._rewards(rollout).astype(np.float32)
        self.learner.learn(rollout, self.rng)
        before = self.steps
        self.version += 1
        self.steps += rollout["terminated"].size
        self.episodes += int(rollout["ended"].sum())
        self._publish_weights()
        if evaluation.is_due(before, self.steps):
            self._evaluate(evaluation.games)

    @override
    def on_request(self, message: Message) -> None:
        self.reply(message, {"episodes": self.episodes, "steps": self.steps})

    @override
    def on_stop(self) -> None:
        self._evaluate(self.settings.evaluation.last_games)

    @property
    @override
    def policy_name(self) -> str:
        return "team"

    @classmethod
    @override
    def as_policy(cls, agents: list[Trainer], nets: list[Any]) -> Policy:
        return agents[0].judge

    def _rewards(self, rollout: Batch) -> np.ndarray:
        if "reward" in rollout:
            return rollout["reward"] / self.reward_unit
        fade = max(1 - self.steps / (self.settings.training.hits_fade_over or math.inf), 0)
        return fade * rollout.pop("hits") + WIN * rollout.pop("won")

    def _publish_weights(self) -> None:
        is_greedy = isinstance(self.learner, DQN)
        epsilon = self.settings.epsilon.after(self.episodes, self.steps) if is_greedy else None
        weights = self.learner.net.state_dict()
        self.publish(WEIGHTS, {"version": self.version, "weights": weights, "epsilon": epsilon})

    def _evaluate(self, games: int) -> None:
        result = self.judge.evaluate(games, self.evaluation_seed + self.steps)
        self.log(episodes=self.episodes, steps=self.steps, **result)
        self.save_policy(self.learner.policy)
