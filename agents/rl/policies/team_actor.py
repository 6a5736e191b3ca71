"""Acting for a team that talks, through the code that its trainer unrolls."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np
import torch

from ....envs import TimeStep
from ....envs.episodes import Episodes
from ....envs.spaces import Members
from ....nets.algorithms.exploration import SAMPLED_EPSILON, choose_all
from ....nets.models.team import Decision
from ..channel import Channel, LinkSettings
from ..sides import Side
from .actors import Actor, Memory


class TeamMemory(Memory):
    def __init__(self, rng: np.random.Generator, actor: TeamActor) -> None:
        super().__init__(rng)
        self.actor, self.frames = actor, list[np.ndarray]()
        self.channel = Channel(actor.links, len(actor.members), slice(None), rng.spawn(1)[0])
        self.decisions: dict[int, Decision] = {}  # Each side's last.

    @override
    def keep(self, games: np.ndarray) -> None:
        self.channel.keep(games)
        self.frames = [frame[games] for frame in self.frames]
        for side, decision in self.decisions.items():
            self.decisions[side] = decision._replace(memory=decision.memory[games])

    @override
    @torch.inference_mode()
    def attention(self) -> np.ndarray:
        """The mean over the heads."""
        count = len(self.actor.members)
        whole = np.zeros((len(self.frames[-1]), count, count), np.float32)
        for side, decision in self.decisions.items():
            net, rows = self.actor.nets[side], self.actor.sides[side].rows
            for place, row in enumerate(rows):
                hearing = (x[place :: len(rows)] for x in decision.hearing)
                weights = net.of(place).comm.attention(*hearing).mean(dim=1)
                weights = weights * decision.alive[:, 0, place, None]
                whole[:, row, np.roll(rows, -place)] = weights.cpu().numpy()
        return whole


@dataclass(frozen=True, kw_only=True)
class TeamActor(Actor):
    """`nets` has one for each side, or None for a side that plays at random."""

    members: Members
    sides: list[Side]
    links: LinkSettings
    gives_values: bool
    scored: Side | None = None
    """The side whose return is the score, and whose actions a policy gives."""
    ways: tuple[bool | None, ...] = ()
    """Whether each side samples, where that is not as `samples` says."""

    @override
    def begin(self, rng: np.random.Generator) -> TeamMemory:
        return TeamMemory(rng, self)

    @override
    def act(self, step: TimeStep, memory: TeamMemory) -> np.ndarray:
        heads, views = self.members.heads, self.members.views(step).swapaxes(0, 1)
        frame = np.concatenate([views, memory.channel.delivers(step.clock)], axis=2)
        earlier = memory.frames[1:] if memory.frames else [frame * 0] * memory.channel.delays.max()
        memory.frames = [*earlier, frame]
        frames, actions = np.stack(memory.frames, axis=1), heads.first(step.mask)
        for number, (side, net) in enumerate(zip(self.sides, self.nets, strict=True)):
            if net is None:
                actions[:, side.rows] = heads.random(step.mask[:, side.rows], memory.rng)
                continue
            last, device = memory.decisions.get(number), net.delays.device
            with torch.inference_mode():
                shape = len(frame), net.members, net.memory_size
                start = last.memory if last else torch.zeros(shape, device=device)
                decision = net.unroll(torch.from_numpy(side.frames(frames)).to(device), start)
            memory.decisions[number], outputs = decision, decision.outputs[:, 0].cpu().numpy()
            actions[:, side.rows] = choose_all(heads, outputs, self._epsilon(number), memory.rng)
        return actions

    @override
    def over(self, **links: Any) -> Self:
        unset = dict.fromkeys(links)
        between = {key: link.model_copy(update=unset) for key, link in self.links.between.items()}
        changed = self.links.model_copy(update=links | {"between": between})
        nets = copy.deepcopy(self.nets)
        for net in filter(None, nets):
            net.set_delays(torch.from_numpy(changed.table("delay", len(self.members))))
        return replace(self, nets=nets, links=changed)

    @override
    def acting(self, ways: list[bool]) -> Self:
        each = tuple(ways) if len(ways) == len(self.sides) > 1 else ()
        return replace(self, samples=any(ways), ways=each)

    @override
    def score(self, episodes: Episodes) -> dict[str, Any]:
        if len(self.sides) == 1:
            return {}
        returns = {side.name: episodes.returns[:, side.rows].mean(axis=1) for side in self.sides}
        result: dict[str, Any] = {"sides": {name: float(x.mean()) for name, x in returns.items()}}
        if side := self.scored:
            own = returns[side.name]
            result["score"], result["team_return"] = (
                float(own.mean()),
                float(own.mean()) * len(side.rows),
            )
            result["standard_error"] = float(own.std() / np.sqrt(len(own)))
        return result | {"rivals": "random" if None in self.nets else "trained"}

    @override
    def own(self, actions: Any) -> Any:
        if not (side := self.scored) or side.is_everyone:
            return actions
        if isinstance(actions, dict):
            return {name: x for name, x in actions.items() if name in side.members.names}
        if isinstance(actions, np.ndarray):
            return actions[:, side.rows]
        return type(actions)(actions[row] for row in side.rows)

    def _epsilon(self, side: int) -> float | None:
        way = self.ways[side] if self.ways else None
        if not (self.samples if way is None else way):
            return 0
        return SAMPLED_EPSILON if self.gives_values else None
