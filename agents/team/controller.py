"""One member of the team."""

from collections import deque
from typing import Any, override

import numpy as np
import torch

from ...broker import Message
from ...envs.links import EVEN_LUCK, MOST_LUCK, arrives
from ...envs.spaces import ALIVE, CLOCK, INDEX
from ...nets import Distribution
from ...nets.algorithms.exploration import choose_all
from ...nets.models.member import Choice
from ...nets.models.team import TeamNet
from ..rl.channel import Channel
from ..rl.sides import Side, split
from ..rl.tasks import make_task
from ..rl.world import Player
from .model import TeamSettings
from .talk import Talk, pack, under_way, unpack
from .world import trainers

TALK = "talk"


def weights_topic(side: Side) -> str:
    return "weights" if side.is_everyone else f"weights/{side.name}"


class Controller(Player):
    """Sees only its own view, tells its side what it chooses to, and acts on what reaches it.

    A link's loss, delay and range are applied here, at the receiving end.
    """

    Settings = TeamSettings
    settings: TeamSettings

    @override
    def setup(self) -> None:
        super().setup()
        task = make_task(self.settings.env, self.settings.play)
        team, sides = self.peers("controller-*"), split(task.members, self.settings.play.sides)
        self.index = index = team.index(self.name)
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
        self.talk: dict[str, deque[Talk]] = {other: deque() for other in self.others}
        self.step = self.round = 0
        self.links: Any = None  # This step's, once they are drawn.
        self.saying: list[Talk] = []  # In this step.
        self.said: deque[Talk] = deque(maxlen=self.net.history * bool(self.net.comm.memory_size))
        self.memory = np.zeros((0, self.net.memory_size), np.float32)  # Soon, a row for each game.
        self.memories: deque[np.ndarray] = deque(maxlen=self.net.history + 1)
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
        """As far through the step as the talk that has come allows."""
        while len(self.asked) == len(self.worlds) and self._has_talk():
            question = self.question()
            if not self._has_weights(question["version"]):
                return
            view, net = question["view"], self.net.of(self.place)
            rows = view[alive := view[:, ALIVE] > 0]
            rows[:, INDEX] = self.place
            living, near = self._tensor(rows), question.get("near")
            if len(self.memory) != len(alive):
                self.memory = np.zeros((len(alive), self.net.memory_size), np.float32)
            if self.links is None:
                self.links = self._draw_links(view[:, CLOCK], near)
            if not self.spoken:
                self._speak(self._encode(living, alive), alive)
                continue
            f, own = (x.to(self.device) for x in self.spoken)
            could = self.channel.due(view[:, CLOCK]) & (True if near is None else near)
            context = net.listen(f, *self._listen(own, alive, could), self.round)
            self.round = (self.round + 1) % self.settings.links.rounds
            if self.round:
                self._speak(net.revise(f, context), alive)
            else:
                self._act(net.decide(living, f, context, self._recall(alive)), alive)

    def _has_talk(self) -> bool:
        """Whether all that it is waiting for has come."""
        last = self._place_of(delay=0)
        return not self.spoken or all(len(talk) > last for talk in self.talk.values())

    def _place_of(self, delay: int) -> int:
        """In a sender's queue, of this round's talk from so many steps ago."""
        steps = min(self.step, self.net.longest_delay) - delay
        return steps * self.settings.links.rounds + self.round

    def _has_weights(self, version: int) -> bool:
        if news := self.weights.pop(version, None):
            self.net.load_state_dict(news["weights"])
            self.version, self.epsilon = version, news["epsilon"]
            if version:
                self.log(**self.counts)
        return self.version == version

    def _draw_links(self, clock: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        luck = self.rng.integers(1, MOST_LUCK + 1, len(clock)) if self.net.gate else EVEN_LUCK
        return self.channel.links(clock, near, self.settings.links.rounds, luck)

    def _encode(self, living: torch.Tensor, alive: np.ndarray) -> torch.Tensor:
        self.memories.append(self.memory)
        encoding = self.net.of(self.place).encode(living, self._recall(alive))
        self._remember(alive, slice(self.net.speaking_memory), encoding.memory)
        return encoding.f

    def _speak(self, f: torch.Tensor, alive: np.ndarray) -> None:
        luck = self._tensor(self.links[alive, self.index])
        message, gate, _ = self.net.of(self.place).speak(f, luck, self.round)
        self.spoken = f, message
        if not self.net.comm.silent:
            sent = alive.copy()
            sent[alive] = gate.cpu().numpy()
            talk = pack(sent, message[gate].cpu().numpy(), self.settings.links.bits)
            self.publish(f"{TALK}/{self.name}", talk)
            self.counts["bytes_sent"] += talk["messages"].nbytes
            self.saying.append(talk)

    def _act(self, choice: Choice, alive: np.ndarray) -> None:
        chosen, chance = self.choose(choice.outputs.cpu().numpy())
        action = np.zeros((len(alive), *chosen.shape[1:]), self.net.heads.dtype)
        log_probability = np.zeros(len(alive), np.float32)
        action[alive], log_probability[alive] = chosen, chance
        answer = {"action": action, "log_probability": log_probability, "delivered": self.links}
        if self.net.memory_size and self.step % self.settings.play.rollout == 0:
            answer["memory"] = self._start_of_rollout()
        self._remember(alive, slice(self.net.speaking_memory, None), choice.memory)
        self.answer(answer)
        for talk in self.talk.values() if self.step >= self.net.longest_delay else ():
            for _ in range(self.settings.links.rounds):
                talk.popleft()
        self.said += self.saying
        self.spoken, self.links, self.saying, self.step = None, None, [], self.step + 1

    def _start_of_rollout(self) -> np.ndarray:
        """The trainer replays the speaking from as far back as a delay reaches."""
        links, first, size = self.settings.links, self.net.speaking_memory, self.net.message_size
        parts = [self.memories[0][:, :first], self.memory[:, first:]]
        if self.said.maxlen:
            parts.append(under_way(self.said, links.rounds, len(self.memory), size, links.bits))
        return np.hstack(parts)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def _recall(self, alive: np.ndarray) -> torch.Tensor:
        return self._tensor(self.memory[alive, None])

    def _remember(self, alive: np.ndarray, part: slice, memory: torch.Tensor) -> None:
        if self.net.memory_size:
            self.memory = self.memory * alive[:, None]
            self.memory[alive, part] = memory.cpu().numpy()

    def _listen(
        self, own: torch.Tensor, alive: np.ndarray, could: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Messages [R, N, D], and which were heard [R, N], for the games where it is alive.

        One that `could` [games, senders] have come, and has not, counts as lost.
        """
        first, games = own.cpu().numpy(), np.flatnonzero(alive)
        could, delivered = could[games], arrives(self.links[games], self.round)
        messages = np.zeros((len(games), 1 + len(self.senders), first.shape[1]), first.dtype)
        heard = np.zeros(messages.shape[:2], bool)
        messages[:, 0], heard[:, 0] = first, True
        for place, (sender, name) in enumerate(zip(self.senders, self.others, strict=False), 1):
            if (delay := self.channel.delays[sender]) > self.step:
                continue
            talk = self.talk[name][self._place_of(delay)]
            sent = talk["sent"][games] & could[:, sender]
            heard[:, place] = arrived = sent & delivered[:, sender]
            messages[arrived, place] = unpack(talk, games[arrived], self.settings.links.bits)
            self.counts["heard"] += int(arrived.sum())
            self.counts["lost"] += int(sent.sum() - arrived.sum())
        return self._tensor(messages), self._tensor(heard)
