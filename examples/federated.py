"""Federated averaging over lossy links, among participants who come and go:

agentctl up examples/federated.toml

One joins in round 10, one leaves in round 20, and one is killed and restarts alone.
"""

import itertools
import os
import signal

import numpy as np
from pydantic import BaseModel

from agentctl.agents import Agent
from agentctl.broker import Message

TRUTH = np.array([2.0, -1.0, 0.5, 3.0])  # The weights that the data follows.


class Participant(Agent):
    """Takes a few steps of gradient descent on data that never leaves its process."""

    class Settings(BaseModel):
        leaves_in_round: int | None = None
        is_killed_after_rounds: int | None = None

    def setup(self) -> None:
        self.advertise("training")
        self.x = self.rng.normal(self.rng.normal(size=4), size=(200, 4))
        self.y = self.x @ TRUTH + self.rng.normal(0, 0.1, 200)
        self.rounds = 0
        self.fixtures(in_this_process=itertools.count())

    def on_request(self, message: Message) -> None:
        if next(self.in_this_process) == self.settings.is_killed_after_rounds:
            os.kill(os.getpid(), signal.SIGKILL)
        number, weights = message.content
        for _ in range(5):
            weights = weights - 0.02 * self.x.T @ (self.x @ weights - self.y) / len(self.y)
        self.reply(message, weights)
        self.rounds += 1
        self.log(rounds=self.rounds)
        if number >= (self.settings.leaves_in_round or np.inf):
            self.leave()


class Coordinator(Agent):
    """Averages whatever has come by the deadline, from whoever is there."""

    def setup(self) -> None:
        self.weights, self.round = np.zeros(4), 0

    def on_start(self) -> None:
        self.round += 1
        if self.round == 10:
            self.spawn("latecomer", Participant)
        self.ask(self.peers(service="training"), [self.round, self.weights], self.average, 0.1)

    def average(self, answers: dict[str, Message]) -> None:
        if updates := [own.content for own in answers.values() if own.performative == "inform"]:
            self.weights = np.mean(updates, axis=0)
        self.log(round=self.round, updates=len(updates), error=abs(self.weights - TRUTH).max())
        self.on_start() if self.round < 100 else self.finish()

    def on_membership(self, joined: list[str], left: list[str]) -> None:
        print(f"round {self.round}: joined {joined}, left {left}")
