"""Acting for a team that talks, through the code that its trainer unrolls."""

import copy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self, override

import numpy as np
import torch

from ....broker.errors import BadInput
from ....envs import TimeStep
from ....envs.episodes import Episodes
from ....envs.links import EVEN_LUCK, MOST_LUCK
from ....envs.spaces import CLOCK, Members
from ....nets.algorithms.exploration import SAMPLED_EPSILON, choose_all
from ....nets.models.member import MemberNet
from ....nets.models.team import Decision, Exchange
from ..channel import Channel, TeamLinks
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
    def attention(self) -> np.ndarray:
        return self.talk()["attention"][:, -1]

    @override
    @torch.inference_mode()
    def talk(self) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        count, shape = len(self.actor.members), (len(self.frames[-1]), self.actor.links.rounds)
        for side, decision in self.decisions.items():
            net, rows = self.actor.nets[side], self.actor.sides[side].rows
            for (k, exchange), place in product(enumerate(decision.talk), range(len(rows))):
                own = _own_talk(net.of(place), exchange, place, k, decision.alive[:, 0, place])
                for key, x in own.items():
                    by_sender = key in ("heard", "attention")
                    rest = (count,) if by_sender else x.shape[1:]
                    whole = found.setdefault(key, np.zeros((*shape, count, *rest), x.dtype))
                    whole[:, k, rows[place], np.roll(rows, -place) if by_sender else ...] = x
        return found


def _own_talk(
    net: MemberNet, exchange: Exchange, place: int, k: int, alive: torch.Tensor
) -> dict[str, np.ndarray]:
    """In the last step. The attention is the mean over the heads."""
    f, (message, sent, _), messages, heard = exchange
    f, message, sent, messages, heard = (
        x[:, -1, place] for x in (f, message, sent, messages, heard)
    )
    net.comm.round, alive = k, alive[:, None]
    attention = net.comm.attention(f, net.read(messages, heard), heard).mean(dim=1).float()
    own = {"sent": sent, "message": (message > 0 if net.code else message) * sent[:, None]}
    own |= {"heard": heard & alive, "attention": attention * alive}
    return {key: x.cpu().numpy() for key, x in own.items()}


@dataclass(frozen=True, kw_only=True)
class TeamActor(Actor):
    """`nets` has one for each side, or None for a side that plays at random."""

    members: Members
    sides: list[Side]
    links: TeamLinks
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
        near, rounds = self.links.near(step), self.links.rounds
        links = memory.channel.links(views[..., CLOCK], near, rounds, self._luck(step, memory.rng))
        frame = np.concatenate([views, links.astype(views.dtype)], axis=2)
        earlier = memory.frames[1:] if memory.frames else [frame * 0] * self._history
        memory.frames = [*earlier, frame]
        frames, actions = np.stack(memory.frames, axis=1), heads.first(step.mask)
        for number, (side, net) in enumerate(zip(self.sides, self.nets, strict=True)):
            if net is None:
                actions[:, side.rows] = heads.random(step.mask[:, side.rows], memory.rng)
                continue
            last, device = memory.decisions.get(number), net.delays.device
            with torch.inference_mode():
                shape = len(frame), net.members, net.carried
                start = last.memory if last else torch.zeros(shape, device=device)
                decision = net.unroll(torch.from_numpy(side.frames(frames)).to(device), start)
            memory.decisions[number], outputs = decision, decision.outputs[:, 0].cpu().numpy()
            actions[:, side.rows] = choose_all(heads, outputs, self._epsilon(number), memory.rng)
            for message, sent, _ in (exchange.speech for exchange in decision.talk):
                size = self.links.bits or 8 * message.shape[3] * message.itemsize
                memory.bytes_sent += int(sent[:, -1].sum()) * size / 8
        return actions

    @override
    def over(self, **links: Any) -> Self:
        if learnt := sorted(links.keys() - {"loss", "delay", "burst", "range"}):
            raise BadInput(
                f"a trained policy can have another loss, delay or range, not {learnt[0]}"
            )
        unset = dict.fromkeys(links.keys() - {"range"})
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
    def score(self, episodes: Episodes, memories: list[Memory]) -> dict[str, Any]:
        sent = sum(memory.bytes_sent for memory in memories)
        result: dict[str, Any] = {"bytes_per_step": sent / int(episodes.lengths.sum())}
        if len(self.sides) == 1:
            return result
        returns = {side.name: episodes.returns[:, side.rows].mean(axis=1) for side in self.sides}
        result["sides"] = {name: float(x.mean()) for name, x in returns.items()}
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

    @property
    def _history(self) -> int:
        return self.links.history(len(self.members))

    def _luck(self, step: TimeStep, rng: np.random.Generator) -> np.ndarray:
        """A gate is drawn if its side's actions are."""
        luck = np.full(step.alive.shape, EVEN_LUCK)
        for number, (side, net) in enumerate(zip(self.sides, self.nets, strict=True)):
            if net is not None and net.gate and self._epsilon(number) is None:
                luck[:, side.rows] = rng.integers(1, MOST_LUCK + 1, (len(luck), len(side.rows)))
        return luck

    def _epsilon(self, side: int) -> float | None:
        way = self.ways[side] if self.ways else None
        if not (self.samples if way is None else way):
            return 0
        return SAMPLED_EPSILON if self.gives_values else None
