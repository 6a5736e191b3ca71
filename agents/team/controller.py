"""One member of the team."""

from collections import deque
from typing import Any, override

import numpy as np
import torch

from ...broker import Message
from ...nets.algorithms.losses import FORBIDDEN
from ...nets.models.team import TeamNet
from ..agent import Agent
from ..rl.exploration import best
from ..rl.links import Losses
from .model import TeamSettings

TALK, WEIGHTS = "talk", "weights"


class Controller(Agent):
    """Sees only its own view, tells the others what it chooses to, and acts on what reaches it.

    Its talk is `sent` [games], and a message for each game where that is true. A link's loss and
    delay are applied here, at the receiving end.
    """

    Settings = TeamSettings
    settings: TeamSettings

    @override
    def setup(self) -> None:
        self.net: TeamNet = self.settings.network(self.settings.senses(self.settings.task()))
        self.net.to(self.device).eval()
        team = self.peers("controller-*")
        index = team.index(self.name)
        self.senders = [(index + k) % len(team) for k in range(1, len(team))]
        self.others = [] if self.net.comm.silent else [team[sender] for sender in self.senders]
        self.delays = self.net.delays[index].tolist()
        self.losses = Losses(self.settings.links, len(team), index, self.rng.spawn(1)[0])
        self.subscribe(WEIGHTS)
        for other in self.others:
            self.subscribe(f"{TALK}/{other}")
        self.weights: dict[int, Any] = {}
        self.version, self.epsilon = -1, None
        self.asked: Message | None = None
        self.spoken: tuple[torch.Tensor, torch.Tensor] | None = None
        self.talk: dict[str, deque[Any]] = {other: deque() for other in self.others}
        self.step = 0
        self.counts = {"heard": 0, "lost": 0, "bytes_sent": 0}

    @override
    def on_request(self, message: Message) -> None:
        if message.sender != "world":
            self.reply(message, self.counts)
            return
        self.asked = message
        self._go_on()

    @override
    def on_inform(self, message: Message) -> None:
        if message.sender == "trainer":
            self.weights[message.content["version"]] = message.content
        elif message.sender in self.talk:
            self.talk[message.sender].append(message.content)
        self._go_on()

    @override
    def on_stop(self) -> None:
        self.log(**self.counts)

    def choose(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An action for each row of values or logits [R, A], and the log of its probability."""
        noise = self.rng.gumbel(size=outputs.shape).astype(np.float32)
        if self.epsilon is None:  # The best of the logits plus this noise is a draw from them.
            action = (outputs + noise).argmax(axis=1)
        else:
            wanders = self.rng.random((len(outputs), 1)) < self.epsilon
            action = best(np.where(wanders, noise, outputs), outputs > FORBIDDEN)
        log_pi = torch.from_numpy(outputs).log_softmax(dim=1).numpy()
        return action, log_pi[np.arange(len(action)), action]

    @torch.inference_mode()
    def _go_on(self) -> None:
        if not self.asked or not self._has_weights(self.asked.content["version"]):
            return
        view = self.asked.content["view"]
        alive = self.net.senses.alive(torch.from_numpy(view)).numpy()
        living = torch.from_numpy(view[alive]).to(self.device)
        self.spoken = self.spoken or self._speak(living, alive)
        needed = min(self.step, self.net.memory) + 1
        if all(len(talk) >= needed for talk in self.talk.values()):
            self._act(self.asked, living, alive, *(x.to(self.device) for x in self.spoken))

    def _has_weights(self, version: int) -> bool:
        if news := self.weights.pop(version, None):
            self.net.load_state_dict(news["weights"])
            self.version, self.epsilon = version, news["epsilon"]
            if version:
                self.log(**self.counts)
        return self.version == version

    def _speak(self, living: torch.Tensor, alive: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        f, message, gate = self.net.speak(living)
        if not self.net.comm.silent:
            sent, rows = alive.copy(), message[gate].cpu().numpy()
            sent[alive] = gate.cpu().numpy()
            self.publish(f"{TALK}/{self.name}", {"sent": sent, "messages": rows})
            self.counts["bytes_sent"] += rows.nbytes
        return f, message

    def _act(
        self,
        request: Message,
        living: torch.Tensor,
        alive: np.ndarray,
        f: torch.Tensor,
        own: torch.Tensor,
    ) -> None:
        delivered = self.losses.draw(len(alive))
        messages, heard = self._listen(own, alive, delivered, self.net.senses.clock(living))
        outputs = self.net.decide(living, f, messages, heard)[0].cpu().numpy()
        action, log_probability = np.zeros(len(alive), np.int16), np.zeros(len(alive), np.float32)
        action[alive], log_probability[alive] = self.choose(outputs)
        answer = {"action": action, "log_probability": log_probability, "delivered": delivered}
        self.reply(request, answer)
        for talk in self.talk.values() if self.step >= self.net.memory else ():
            talk.popleft()
        self.asked, self.spoken, self.step = None, None, self.step + 1

    def _listen(
        self, own: torch.Tensor, alive: np.ndarray, delivered: np.ndarray, clock: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Messages [R, N, D], and which were heard [R, N], for the games where it is alive."""
        first, games = own.cpu().numpy(), np.flatnonzero(alive)
        messages = np.zeros((len(games), 1 + len(self.senders), first.shape[1]), first.dtype)
        heard = np.zeros(messages.shape[:2], bool)
        messages[:, 0], heard[:, 0] = first, True
        for place, (sender, name) in enumerate(zip(self.senders, self.others, strict=False), 1):
            if (delay := self.delays[sender]) > self.step:
                continue
            talk = self.talk[name][min(self.step, self.net.memory) - delay]
            due = talk["sent"][games] & (clock.cpu().numpy() >= delay)
            heard[:, place] = arrived = due & delivered[games, sender]
            messages[arrived, place] = talk["messages"][talk["sent"].cumsum()[games[arrived]] - 1]
            self.counts["heard"] += int(arrived.sum())
            self.counts["lost"] += int(due.sum() - arrived.sum())
        return torch.from_numpy(messages).to(self.device), torch.from_numpy(heard).to(self.device)
