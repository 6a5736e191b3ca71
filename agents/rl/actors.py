"""Acting for all the members of a game in one process, as evaluation and a saved policy do."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np
import torch

from ...envs import TimeStep
from ...nets.algorithms.exploration import SAMPLED_EPSILON, choose, epsilon_greedy
from ...nets.models.groups import GroupEncoder
from ...nets.models.team import Decision
from ..policy import outputs
from .channel import Channel, LinkSettings


class Memory:
    """What an actor carries from step to step of a batch of episodes."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def keep(self, games: np.ndarray) -> None:
        """The other games have left the batch."""

    def attention(self) -> np.ndarray | None:
        """In the last step, [games, receiver, sender]."""
        return None


@dataclass(frozen=True)
class Actor:
    """Chooses all members' actions from `nets`, greedily unless it `samples`.

    This base serves a lone member with a Q-network.
    """

    nets: list[Any]
    samples: bool = False

    def begin(self, rng: np.random.Generator) -> Memory:
        return Memory(rng)

    def act(self, step: TimeStep, memory: Any) -> np.ndarray:
        """[B, N]"""
        q = outputs(self.nets[0], step.observation[:, 0])
        return choose(q, step.mask[:, 0], self.samples * SAMPLED_EPSILON, memory.rng)[:, None]

    def over(self, **links: Any) -> Self | None:
        """The same actor with the `loss` or the `delay` of every link replaced, if it talks."""
        return None


@dataclass(frozen=True, kw_only=True)
class GroupActor(Actor):
    """Each of the networks chooses the joint action of one group."""

    encoder: GroupEncoder

    @override
    def act(self, step: TimeStep, memory: Memory) -> np.ndarray:
        encoder, moves = self.encoder, []
        groups = np.split(encoder.members.views(step), len(self.nets))
        for net, views in zip(self.nets, groups, strict=True):
            inputs, arranged = encoder(views)
            q = outputs(net, inputs).sum(axis=1)
            moves.append(arranged.real_moves(encoder.best_moves(q, arranged.masks)))
        epsilon = self.samples * SAMPLED_EPSILON
        return epsilon_greedy(np.concatenate(moves, axis=1), step.mask, epsilon, memory.rng)


class TeamMemory(Memory):
    decision: Decision

    def __init__(self, rng: np.random.Generator, net: Any, links: LinkSettings) -> None:
        super().__init__(rng)
        self.net, self.channel = net, Channel(links, net.members, slice(None), rng.spawn(1)[0])
        self.frames: list[np.ndarray] = []

    @override
    def keep(self, games: np.ndarray) -> None:
        self.channel.keep(games)
        self.frames = [frame[games] for frame in self.frames]

    @override
    def attention(self) -> np.ndarray:
        """The mean over the heads."""
        members, alive = self.net.members, self.decision.alive[:, 0, :, None]
        with torch.inference_mode():
            weights = self.net.comm.attention(*self.decision.hearing).mean(dim=1)
            cyclic = (weights.unflatten(0, (-1, members)) * alive).cpu().numpy()
        return np.stack([np.roll(cyclic[:, i], i, axis=1) for i in range(members)], axis=1)


@dataclass(frozen=True, kw_only=True)
class TeamActor(Actor):
    """The members talk over a simulated channel, through the code that the trainer unrolls."""

    links: LinkSettings
    gives_values: bool

    @override
    def begin(self, rng: np.random.Generator) -> TeamMemory:
        return TeamMemory(rng, self.nets[0], self.links)

    @override
    def act(self, step: TimeStep, memory: TeamMemory) -> np.ndarray:
        [net] = self.nets
        views = net.senses.members.views(step).swapaxes(0, 1)
        frame = np.concatenate([views, memory.channel.delivers(step.clock)], axis=2)
        earlier = memory.frames[1:] if memory.frames else [frame * 0] * net.longest_delay
        memory.frames = [*earlier, frame]
        with torch.inference_mode():
            frames = torch.from_numpy(np.stack(memory.frames, axis=1)).to(net.delays.device)
            memory.decision = net.unroll(frames)
        epsilon = (SAMPLED_EPSILON if self.gives_values else None) if self.samples else 0
        return choose(memory.decision.outputs[:, 0].cpu().numpy(), step.mask, epsilon, memory.rng)

    @override
    def over(self, **links: Any) -> Self:
        unset = dict.fromkeys(links)
        between = {key: link.model_copy(update=unset) for key, link in self.links.between.items()}
        changed, net = self.links.model_copy(update=links | {"between": between}), self.nets[0]
        net = copy.deepcopy(net)
        net.set_delays(torch.from_numpy(changed.table("delay", net.members)).to(net.delays.device))
        return replace(self, nets=[net], links=changed)
