"""A whole team's networks, unrolled with gradients flowing through the messages and through time.

A frame is a member's view and then, for each sender, whether the channel let it hear that one in
that step. Shapes: G games, T steps, N members.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...envs.spaces import ALIVE, CLOCK
from .member import Layers, MemberNet
from .member_encoders import MemberEncoder


class Decision(NamedTuple):
    """Each array is [G, T, N, ...], unless it says otherwise."""

    alive: Tensor
    outputs: Tensor
    """Q-values or logits, and means and log standard deviations, as `Heads` lays them out."""
    hidden: Tensor
    inputs: Tensor
    """Each member's observation, as features."""
    clock: Tensor
    hearing: tuple[Tensor, Tensor, Tensor]
    """What `Comm.receive` was given, with the first three axes as one."""
    memory: Tensor
    """[G, N, M]: what `unroll` takes for frames that begin one step later."""


class TeamNet(MemberNet):
    """It is every member's network if they share parameters, and otherwise the first member's."""

    delays: Tensor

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
        """How many earlier frames `unroll` takes."""

    def of(self, member: int) -> Any:
        return self.others[member - 1] if member and self.others else self

    def unroll(self, frames: Tensor, memory: Tensor) -> Decision:
        """Frames [G, delay + T, N, ...] to the decisions of the last T steps.

        The dead are computed too, and ignored: kernels are much faster when shapes do not change.
        """
        views, delivered = frames.split([self.senses.members.width, self.members], dim=3)
        alive, past = views[..., ALIVE] > 0, self.longest_delay
        spoken = self.each(MemberNet.speak, views.flatten(0, 2), memory=memory)
        inputs, f, _, sent, before = (x.unflatten(0, alive.shape) for x in spoken)
        source, message = self._sources(alive & sent, delivered), spoken[2]
        messages = nn.functional.pad(message, (0, 0, 0, 1)).index_select(0, source.flatten())
        hearing = (
            f[:, past:].flatten(0, 2),
            messages.unflatten(0, source.shape),
            source < len(message),
        )
        views, alive = views[:, past:], alive[:, past:]
        chosen = self.each(MemberNet.decide, views.flatten(0, 2), *hearing, memory=memory)
        outputs, hidden, after = (x.unflatten(0, alive.shape) for x in chosen)
        memory = torch.cat([before[:, 0], after[:, 0]], dim=2).detach()
        return Decision(
            alive, outputs, hidden, inputs[:, past:], views[..., CLOCK], hearing, memory
        )

    def each(self, method: Callable[..., Any], *rows: Tensor, memory: Tensor) -> Sequence[Tensor]:
        """Calls it with each row's own network. The rows go round the members in turn."""
        if not self.others:
            return method(self, *rows, memory)
        count = self.members
        results = [
            method(self.of(m), *(x[m::count] for x in rows), memory[:, m : m + 1])
            for m in range(count)
        ]
        return [torch.stack(parts, dim=1).flatten(0, 1) for parts in zip(*results, strict=True)]

    def _sources(self, sent: Tensor, delivered: Tensor) -> Tensor:
        """For each receiver, the row of each message that it hears, [G × T × N, N].

        The row after the last stands for silence.
        """
        past, n, silence = self.longest_delay, self.members, sent.numel()
        rows = torch.arange(silence, device=sent.device).view_as(sent)
        receiver = torch.arange(n, device=sent.device).unsqueeze(1)
        sender = (receiver + receiver.T[:, 1:]) % n
        delay = self.delays[receiver, sender]
        step = torch.arange(past, sent.shape[1], device=sent.device).view(-1, 1, 1) - delay
        arrives = delivered[:, past:, receiver, sender] > 0
        theirs = rows.where(sent, silence)[:, step, sender].where(arrives, silence)
        return torch.cat([rows[:, past:].unsqueeze(3), theirs], dim=3).flatten(0, 2)
