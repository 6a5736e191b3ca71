"""A whole team's networks, unrolled with gradients flowing through the messages and through time.

A frame is a member's view and then its links in that step, as `envs/links.py` describes them.
Shapes: G games, T steps, N members, K rounds, D the size of a message.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...envs.links import arrives
from ...envs.spaces import ALIVE, CLOCK
from .communication import Comm
from .member import Layers, MemberNet, Speech
from .member_encoders import MemberEncoder
from .wire import as_if_heard, straight_through

_BY_STEP = 6  # So many of a decision's fields have steps.
_LEAST_GATE = 0.02  # A cost closes a gate no further, so that it can still learn to open.


class Exchange(NamedTuple):
    """One round of talk. Each array is [G, T, N, ...], after any steps that a later round needs."""

    f: Tensor
    speech: Speech
    messages: Tensor
    """[G, T, N, N, D]: each member's own, and then the others' in cyclic order."""
    heard: Tensor


class Decision(NamedTuple):
    """Each array is [G, T, N, ...], unless it says otherwise."""

    alive: Tensor
    outputs: Tensor
    """Q-values or logits, and means and log standard deviations, as `Heads` lays them out."""
    hidden: Tensor
    inputs: Tensor
    """Each member's observation, as features."""
    clock: Tensor
    """The steps since each member's episode began."""
    gates: Tensor
    """The log of the probability that its drawn gates came out as they did. With none, it is 0."""
    talk: list[Exchange]
    """Each round's. With a recurrent `Comm`, it is only of the first step."""
    memory: Tensor
    """[G, N, M]: what `unroll` takes for frames that begin one step later."""

    def steps(self, start: int, end: int | None) -> Decision:
        return Decision(*(x[:, start:end] for x in self[:_BY_STEP]), *self[_BY_STEP:])  # pyright: ignore

    def ends(self, terminated: Tensor, reward: Tensor) -> Tensor:
        """[G, T, N or 1]: where a return ends, for the T steps that led here.

        A member's own also ends where it begins a new episode in a game that goes on.
        """
        is_own = reward.shape[2] > 1
        return terminated[..., None] | (self.clock == 0) if is_own else terminated[..., None]


class TeamNet(MemberNet):
    """It is every member's network if they share parameters, and otherwise the first member's."""

    delays: Tensor
    own_losses: list[Tensor] | None = None
    """If a list, `unroll` adds the `Comm`'s own loss and the messages of a member's step to it."""

    def __init__(self, inputs: MemberEncoder, layers: Sequence[Layers], rows: list[int]) -> None:
        """`layers` has one entry, or one for each member. `rows` are their places in the game."""
        super().__init__(inputs, layers[0])
        self.others = nn.ModuleList(MemberNet(copy.deepcopy(inputs), own) for own in layers[1:])
        self._rows = rows

    def set_delays(self, delays: Tensor) -> None:
        """In steps, for all the game's members: [receiver, sender]."""
        own = delays[self._rows][:, self._rows].to(self.head.weight.device)
        self.register_buffer("delays", own, persistent=False)
        self.longest_delay = int(delays.max())
        self.history = self.longest_delay * self.comm.rounds
        """How many earlier frames `unroll` takes. Each round reaches one delay further back."""
        under_way = self.history * (self.message_size + 1) * bool(self.comm.memory_size)
        self.carried = self.memory_size + under_way
        """M. A recurrent `Comm`'s messages cannot be made again from a few frames, so those that
        are under way follow its memory, as [K, delay, D and whether it was sent]."""

    def of(self, member: int) -> Any:
        return self.others[member - 1] if member and self.others else self

    def unroll(self, frames: Tensor, memory: Tensor) -> Decision:
        """Frames [G, history + T, N, ...] to the decisions of the last T steps.

        The dead are computed too, and ignored: kernels are much faster when shapes do not change.
        """
        if not self.comm.memory_size:
            steps = [self._unroll(frames, memory)]
        else:
            steps: list[Decision] = []
            for frame in frames[:, self.history :].split(1, dim=1):
                steps.append(self._unroll(frame, steps[-1].memory if steps else memory))
        first = steps[0]._replace(memory=steps[0].memory.detach())
        if len(steps) == 1:
            return first
        columns = zip(*(step[:_BY_STEP] for step in steps), strict=True)
        return Decision(*(torch.cat(own, dim=1) for own in columns), *first[_BY_STEP:])  # pyright: ignore

    def each(self, method: Callable[..., Any], *arrays: Tensor, **rest: Any) -> Any:
        """Calls it with each member's network, on arrays [G, T, N, ...] as rows."""
        shape, memory = arrays[0].shape[:3], rest.get("memory")

        def call(member: int, own: slice) -> Any:
            more = {} if memory is None else {"memory": memory[:, own]}
            rows = (x[:, :, own].flatten(0, 2) for x in arrays)
            return method(self.of(member), *rows, **rest | more)

        def join(*parts: Tensor) -> Tensor:
            rows = torch.stack(parts, dim=1).flatten(0, 1) if self.others else parts[0]
            return rows.unflatten(0, shape)

        each = [slice(m, m + 1) for m in range(self.members)] if self.others else [slice(None)]
        results = [call(*pair) for pair in enumerate(each)]
        if isinstance(results[0], Tensor):
            return join(*results)
        return results[0]._make(map(join, *results, strict=True))

    def _unroll(self, frames: Tensor, memory: Tensor) -> Decision:
        views, links = frames.split([self.senses.members.width, self.members], dim=3)
        alive, luck = views[..., ALIVE] > 0, links.diagonal(dim1=2, dim2=3)
        inputs, f, before = self.each(MemberNet.encode, views, memory=memory)
        talk, under_way, context = list[Exchange](), list[Tensor](), f
        for k in range(self.comm.rounds):
            f = self.each(MemberNet.revise, f, context) if k else f
            speech = self.each(MemberNet.speak, f, _last(luck, f), round_=k)
            speech = speech._replace(sent=speech.sent & _last(alive, f))
            offers = _offers(speech, _last(alive, f))
            if self.comm.memory_size:
                offers = self._with_earlier(offers, memory, k, under_way)
            else:
                f = f[:, self.longest_delay :]
            exchange, context = self._exchange(f, speech, offers, arrives(_last(links, f), k), k)
            talk.append(exchange)
        views, alive, inputs = (_last(x, f) for x in (views, alive, inputs))
        outputs, hidden, after = self.each(MemberNet.decide, views, f, context, memory=memory)
        memory = torch.cat([before[:, 0], after[:, 0], *under_way], dim=2)
        if self.own_losses is not None and torch.is_grad_enabled():
            self._add_losses(self.own_losses, talk, alive)
        gates = outputs.new_zeros(alive.shape)
        for _, sent, chance in (exchange.speech for exchange in talk) if self.gate else ():
            gates = gates + _last(chance.where(sent, 1 - chance).clamp(min=1e-6).log(), alive)
        return Decision(alive, outputs, hidden, inputs, views[..., CLOCK], gates, talk, memory)

    def _with_earlier(
        self, offers: Offers, memory: Tensor, k: int, under_way: list[Tensor]
    ) -> Offers:
        """One step's, after those in `memory`. Adds those that are still `under_way` then."""
        shape = self.comm.rounds, self.longest_delay, self.message_size + 1
        earlier = memory[..., self.memory_size :].unflatten(2, shape)[:, :, k].transpose(1, 2)
        rows = torch.cat([earlier, torch.cat([offers.message, offers.sent[..., None]], dim=3)], 1)
        under_way.append(rows[:, 1:].transpose(1, 2).flatten(2))
        was_sent = earlier[..., -1] > 0
        sent, ready = (torch.cat([was_sent, x], dim=1) for x in offers[1:])
        return Offers(rows[..., :-1], sent, ready)

    def _exchange(
        self, f: Tensor, speech: Speech, offers: Offers, arrives: Tensor, k: int
    ) -> tuple[Exchange, Tensor]:
        """With the context that each member makes of it."""
        messages, heard = self._gather(offers.message, offers.sent, arrives)
        context = self.each(MemberNet.listen, f, messages, heard, round_=k)
        if speech.gate.requires_grad:
            offered, could = self._gather(offers.message, offers.ready, arrives)

            def listen(unsent: Tensor) -> Tensor:
                everything = messages.detach() + unsent
                return self.each(MemberNet.listen, f.detach(), everything, could, round_=k)

            context = as_if_heard(context, offered * ~heard.unsqueeze(4), listen)
        return Exchange(f, speech._make(_last(x, f) for x in speech), messages, heard), context

    def _gather(self, message: Tensor, sent: Tensor, arrives: Tensor) -> tuple[Tensor, Tensor]:
        """From each sender's messages [G, delay + T, N, D] to each receiver's, and which it heard.

        Each receiver takes the row of each message. The row after the last stands for silence.
        """
        past, n, silence = self.longest_delay, self.members, sent.numel()
        rows = torch.arange(silence, device=sent.device).view(sent.shape)
        receiver = torch.arange(n, device=sent.device).unsqueeze(1)
        sender = (receiver + receiver.T[:, 1:]) % n
        delay = self.delays[receiver, sender]
        step = torch.arange(past, sent.shape[1], device=sent.device).view(-1, 1, 1) - delay
        theirs = rows.where(sent, silence)[:, step, sender]
        theirs = theirs.where(arrives[:, :, receiver, sender], silence)
        source = torch.cat([rows[:, past:].unsqueeze(3), theirs], dim=3)
        padded = nn.functional.pad(message.flatten(0, 2), (0, 0, 0, 1))
        return padded.index_select(0, source.flatten()).unflatten(0, source.shape), source < silence

    def _add_losses(self, losses: list[Tensor], talk: list[Exchange], alive: Tensor) -> None:
        has_own = type(self.comm).auxiliary_loss is not Comm.auxiliary_loss
        if not has_own and not talk[0].speech.gate.requires_grad:
            return
        own = sent = torch.zeros(alive.shape, device=alive.device)
        for k, (f, speech, *hearing) in enumerate(talk):
            gate = speech.gate.float().clamp(min=_LEAST_GATE if self.gate else None, max=torch.inf)
            sent = sent + _last(straight_through(speech.sent.float(), gate), alive)
            if has_own:
                own = own + _last(self.each(_auxiliary_loss, f, *hearing, round_=k), alive)
        losses.append((torch.stack([own, sent]) * alive).sum((1, 2, 3)) / alive.sum().clamp(min=1))


class Offers(NamedTuple):
    """Every member's message in one round, [G, T, N, ...]."""

    message: Tensor
    sent: Tensor
    ready: Tensor
    """Those that an open gate would have sent."""


def _offers(speech: Speech, alive: Tensor) -> Offers:
    """A gate that learns gets the gradient of a factor on its message."""
    message, sent, gate = speech
    if gate.requires_grad:
        message = message * straight_through(torch.ones_like(gate), gate).to(message)[..., None]
    return Offers(message, sent, alive)


def _auxiliary_loss(
    net: MemberNet, f: Tensor, messages: Tensor, heard: Tensor, round_: int
) -> Tensor:
    net.comm.round = round_
    return net.comm.auxiliary_loss(f, net.read(messages, heard), heard).expand(len(f))


def _last(x: Tensor, like: Tensor) -> Tensor:
    """As many of its last steps as `like` has."""
    return x[:, x.shape[1] - like.shape[1] :]
