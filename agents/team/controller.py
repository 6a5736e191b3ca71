"""One member of the team."""

from collections import deque
from typing import Any, override

import numpy as np
import torch

from ...broker import Message
from ...envs.spaces import ALIVE, CLOCK, INDEX
from ...nets import Distribution
from ...nets.algorithms.exploration import choose_all
from ...nets.models.team import TeamNet
from ..rl.channel import Channel
from ..rl.sides import Side, split
from ..rl.tasks import make_task
from ..rl.world import Player
from .model import TeamSettings
from .world import trainers

TALK = "talk"


def weights_topic(side: Side) -> str:
    return "weights" if side.is_everyone else f"weights/{side.name}"


class Controller(Player):
    """Sees only its own view, tells its side what it chooses to, and acts on what reaches it.

    Its talk is `sent` [games], and a message for each game where that is true. A link's loss and
    delay are applied here, at the receiving end.
    """

    Settings = TeamSettings
    settings: TeamSettings

    @override
    def setup(self) -> None:
        super().setup()
        task = make_task(self.settings.env, self.settings.play)
        team, sides = self.peers("controller-*"), split(task.members, self.settings.play.sides)
        index = team.index(self.name)
        [(self.trainer, side)] = [
            x for x in zip(trainers(self), sides, strict=False) if index in x[1].rows
        ]
        self.net: TeamNet = self.settings.network(task, side).to(self.device).eval()
        self.place = side.rows.index(index)
        self.senders = side.rows[self.place + 1 :] + side.rows[: self.place]
        self.others = [] if self.net.comm.silent else [team[sender] for sender in self.senders]
        self.channel = Channel(self.settings.links, len(team), index, self.rng.spawn(1)[0])
        self.subscribe(weights_topic(side))
        for other in self.others:
            self.subscribe(f"{TALK}/{other}")
        self.weights: dict[int, Any] = {}
        self.version, self.epsilon = -1, None
        self.spoken: tuple[torch.Tensor, torch.Tensor] | None = None
        self.talk: dict[str, deque[Any]] = {other: deque() for other in self.others}
        self.step = 0
        self.memory = np.zeros((0, self.net.memory_size), np.float32)  # Soon, a row for each game.
        self.memories: deque[np.ndarray] = deque(maxlen=self.net.longest_delay + 1)
        self.counts = {"heard": 0, "lost": 0, "bytes_sent": 0}

    @override
    def on_round(self) -> None:
        self._go_on()

    @override
    def on_enquiry(self, message: Message) -> None:
        self.reply(message, self.counts)

    @override
    def on_inform(self, message: Message) -> None:
        if message.sender == self.trainer:
            self.weights[message.content["version"]] = message.content
        elif message.sender in self.talk:
            self.talk[message.sender].append(message.content)
        self._go_on()

    @override
    def on_stop(self) -> None:
        self.log(**self.counts)

    def choose(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An action for each row of the network's outputs, and the log of its probability."""
        action = choose_all(self.net.heads, outputs, self.epsilon, self.rng)
        pi = Distribution(self.net.heads, torch.from_numpy(outputs))
        return action, pi.log_probability(torch.from_numpy(action)).numpy()

    @torch.inference_mode()
    def _go_on(self) -> None:
        if len(self.asked) < len(self.worlds):
            return
        question = self.question()
        if not self._has_weights(question["version"]):
            return
        view = question["view"]
        if len(self.memory) != len(view):
            self.memory = np.zeros((len(view), self.net.memory_size), np.float32)
        rows = view[alive := view[:, ALIVE] > 0]
        rows[:, INDEX] = self.place
        living = torch.from_numpy(rows).to(self.device)
        self.spoken = self.spoken or self._speak(living, alive)
        needed = min(self.step, self.net.longest_delay) + 1
        if all(len(talk) >= needed for talk in self.talk.values()):
            self._act(living, alive, view[:, CLOCK], *(x.to(self.device) for x in self.spoken))

    def _has_weights(self, version: int) -> bool:
        if news := self.weights.pop(version, None):
            self.net.load_state_dict(news["weights"])
            self.version, self.epsilon = version, news["epsilon"]
            if version:
                self.log(**self.counts)
        return self.version == version

    def _speak(self, living: torch.Tensor, alive: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        self.memories.append(self.memory)
        _, f, message, gate, memory = self.net.of(self.place).speak(living, self._recall(alive))
        self._remember(alive, slice(self.net.speaking_memory), memory)
        if not self.net.comm.silent:
            sent, rows = alive.copy(), message[gate].cpu().numpy()
            sent[alive] = gate.cpu().numpy()
            self.publish(f"{TALK}/{self.name}", {"sent": sent, "messages": rows})
            self.counts["bytes_sent"] += rows.nbytes
        return f, message

    def _act(
        self,
        living: torch.Tensor,
        alive: np.ndarray,
        clock: np.ndarray,
        f: torch.Tensor,
        own: torch.Tensor,
    ) -> None:
        delivered = self.channel.delivers(clock)
        messages, heard = self._listen(own, alive, delivered, self.channel.due(clock))
        choice = self.net.of(self.place).decide(living, f, messages, heard, self._recall(alive))
        chosen, chance = self.choose(choice.outputs.cpu().numpy())
        action = np.zeros((len(alive), *chosen.shape[1:]), self.net.heads.dtype)
        log_probability = np.zeros(len(alive), np.float32)
        action[alive], log_probability[alive] = chosen, chance
        answer = {"action": action, "log_probability": log_probability, "delivered": delivered}
        if self.net.memory_size and self.step % self.settings.play.rollout == 0:
            # The trainer replays the speaking from as far back as a delay reaches.
            first = self.net.speaking_memory
            answer["memory"] = np.hstack([self.memories[0][:, :first], self.memory[:, first:]])
        self._remember(alive, slice(self.net.speaking_memory, None), choice.memory)
        self.answer(answer)
        for talk in self.talk.values() if self.step >= self.net.longest_delay else ():
            talk.popleft()
        self.spoken, self.step = None, self.step + 1

    def _recall(self, alive: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self.memory[alive, None]).to(self.device)

    def _remember(self, alive: np.ndarray, part: slice, memory: torch.Tensor) -> None:
        if self.net.memory_size:
            self.memory = self.memory * alive[:, None]
            self.memory[alive, part] = memory.cpu().numpy()

    def _listen(
        self, own: torch.Tensor, alive: np.ndarray, delivered: np.ndarray, due: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Messages [R, N, D], and which were heard [R, N], for the games where it is alive."""
        first, games = own.cpu().numpy(), np.flatnonzero(alive)
        messages = np.zeros((len(games), 1 + len(self.senders), first.shape[1]), first.dtype)
        heard = np.zeros(messages.shape[:2], bool)
        messages[:, 0], heard[:, 0] = first, True
        for place, (sender, name) in enumerate(zip(self.senders, self.others, strict=False), 1):
            if (delay := self.channel.delays[sender]) > self.step:
                continue
            talk = self.talk[name][min(self.step, self.net.longest_delay) - delay]
            sent = talk["sent"][games] & due[games, sender]
            heard[:, place] = arrived = sent & delivered[games, sender]
            messages[arrived, place] = talk["messages"][talk["sent"].cumsum()[games[arrived]] - 1]
            self.counts["heard"] += int(arrived.sum())
            self.counts["lost"] += int(sent.sum() - arrived.sum())
        return torch.from_numpy(messages).to(self.device), torch.from_numpy(heard).to(self.device)
