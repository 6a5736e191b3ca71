"""Four CartPole learners, and an agent that averages their parameters after every round."""

import gymnasium
import numpy as np
import torch
from torch import nn

from agentctl.agents import Agent, Budget
from agentctl.broker import Message
from agentctl.nets import DQN, DQNSettings

ROUND = 500  # Steps, at least, between two averages.


class Learner(Agent):
    def setup(self) -> None:
        # Each episode starts from a seed, so between two of them the environment holds no state.
        self.fixtures(env=gymnasium.make("CartPole-v1"))
        net = nn.Sequential(
            nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
        )
        settings = DQNSettings(rate=2e-3, reward_scale=0.1, copy_every_updates=25, advantage=0.5)
        self.dqn = DQN(net, settings, self.device)
        self.steps = 0
        self.subscribe("result")

    def on_request(self, message: Message) -> None:
        if message.content:
            self.dqn.net.load_state_dict(message.content)
        returns, until = [], self.steps + ROUND
        while self.steps < until:
            returns.append(self.play())
        self.log(steps=self.steps, score=np.mean(returns))
        self.reply(message, (self.dqn.net.state_dict(), self.steps))

    def on_inform(self, message: Message) -> None:
        self.dqn.net.load_state_dict(message.content)
        self.save_policy(self.dqn.net)

    def play(self) -> float:
        observation, _ = self.env.reset(seed=int(self.rng.integers(2**31)))
        total, ended = 0.0, False
        while not ended:
            wanders = self.rng.random() < max(1 - self.steps / 3000, 0.05)
            q = self.rng.random(2) if wanders else self.dqn.values(observation[None])[0]
            following, reward, terminated, truncated, _ = self.env.step(action := int(q.argmax()))
            step = {"observation": observation, "action": action, "reward": reward}
            step |= {"terminated": terminated, "next": following}
            self.dqn.replay.add({key: np.array([value]) for key, value in step.items()})
            self.steps += 1
            if self.steps % 4 == 0:
                self.dqn.practise(self.rng)
            observation, total, ended = following, total + reward, terminated or truncated
        return total


class Averager(Agent):
    def on_start(self, mean: dict[str, torch.Tensor] | None = None) -> None:
        self.ask(self.peers("learner-*"), mean, then=self.average)

    on_resume = on_start

    def average(self, answers: dict[str, Message]) -> None:
        weights, steps = zip(*(answer.content for answer in answers.values()), strict=True)
        mean = {key: torch.stack([own[key] for own in weights]).mean(0) for key in weights[0]}
        if (self.budget or Budget(steps=30_000)).is_spent(0, min(steps), self.run_seconds):
            self.publish("result", mean)
            self.finish()
        else:
            self.on_start(mean)
