"""One network for every member of a team, in two halves with the talk between them.

A frame is a member's view and then, for each sender, whether the channel let it hear that one in
that step. Shapes: G games, T steps, N members, R rows, A actions.
"""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn

from ...envs.spaces import ALIVE, INDEX
from ..algorithms.losses import FORBIDDEN
from .communication import Comm
from .members import MemberEncoder
from .networks import dense


class Decision(NamedTuple):
    """Each array is [G, T, N, ...]."""

    alive: Tensor
    outputs: Tensor
    """For each action, a value for DQN or a logit for PPO."""
    hidden: Tensor
    hearing: tuple[Tensor, Tensor, Tensor]
    """What `Comm.receive` was given, with the first three axes as one."""


def mlp(*sizes: int) -> nn.Sequential:
    return nn.Sequential(*dense(*sizes))


class TeamNet(nn.Module):
    """A controller calls `speak` and `decide`, with the wire between. `unroll` does both for a
    whole team, with gradients flowing through the messages."""

    delays: Tensor

    def __init__(
        self,
        inputs: MemberEncoder,
        comm: Comm,
        encoder: list[int],
        hidden: int,
        delays: Tensor,
        own_encoder: nn.Module | None = None,
    ) -> None:
        """`delays` is [receiver, sender], in steps."""
        super().__init__()
        self.senses = inputs  # Stored weights have this name, as the setting does.
        self.comm, self.members = comm, len(delays)
        self.set_delays(delays)
        comm.located = inputs.located
        if comm.raw:
            self.trunk = mlp(self.members * inputs.features, *encoder, hidden)
        else:
            self.encoder = mlp(inputs.features, *encoder) if own_encoder is None else own_encoder
            f = torch.zeros(1, comm.features)
            messages = comm.transmit(f)[0].unsqueeze(1).repeat(1, self.members, 1)
            context = comm.receive(f, messages, torch.ones(1, self.members, dtype=torch.bool))
            self.trunk = mlp(comm.features + context.shape[1], hidden)
        self.head = nn.Linear(hidden, inputs.outputs * (self.members if comm.raw else 1))

    def set_delays(self, delays: Tensor) -> None:
        self.register_buffer("delays", delays, persistent=False)
        self.longest_delay = int(delays.max())
        """How many earlier steps a decision can depend on."""

    def speak(self, view: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Views [R, width] to their features, their messages, and whether each is sent."""
        if self.comm.raw:
            f = view
        else:
            features = self.senses(view)
            position = features[:, features.shape[1] - self.senses.located :]
            f = self.encoder(features)
            f = torch.cat([f, position.to(f.dtype)], dim=1)
        message, gate = self.comm.transmit(f)
        return f, message, gate.reshape(len(f)) > 0

    def decide(
        self, view: Tensor, f: Tensor, messages: Tensor, heard: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The outputs [R, A], and the last hidden layer."""
        context = self.comm.receive(f, messages, heard)
        if self.comm.raw:
            outputs, hidden = self._jointly(context, view[:, INDEX].long())
        else:
            outputs = self.head(hidden := self.trunk(torch.cat([f, context], dim=1)))
        outputs = self.senses.actions(outputs.float(), view)
        return outputs.masked_fill(~self.senses.members.allowed(view), FORBIDDEN), hidden

    def unroll(self, frames: Tensor) -> Decision:
        """Frames [G, delay + T, N, ...] to the decisions of the last T steps.

        The dead are computed too, and ignored: kernels are much faster when shapes do not change.
        """
        views, delivered = frames.split([self.senses.members.width, self.members], dim=3)
        alive, past = views[..., ALIVE] > 0, self.longest_delay
        f, message, sent = self.speak(views.flatten(0, 2))
        source = self._sources(alive & sent.view_as(alive), delivered)
        messages = nn.functional.pad(message, (0, 0, 0, 1)).index_select(0, source.flatten())
        f = f.unflatten(0, alive.shape)[:, past:].flatten(0, 2)
        hearing = (f, messages.unflatten(0, source.shape), source < len(message))
        results = self.decide(views[:, past:].flatten(0, 2), *hearing)
        outputs, hidden = (x.unflatten(0, alive[:, past:].shape) for x in results)
        return Decision(alive[:, past:], outputs, hidden, hearing)

    @override
    def forward(self, frames: Tensor) -> Tensor:
        """The last step's outputs, [G, N, A]. The dead have 0 for every action."""
        decision = self.unroll(frames)
        return (decision.outputs * decision.alive.unsqueeze(3))[:, -1]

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

    def _jointly(self, views: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        """Puts the views [R, N, width] in the team's order, and takes the receiver's outputs."""
        rows = torch.arange(len(views), device=views.device)
        order = (
            torch.arange(self.members, device=views.device) - index.unsqueeze(1)
        ) % self.members
        features = self.senses(views[rows.unsqueeze(1), order].flatten(0, 1))
        hidden = self.trunk(features.view(len(views), self.members * self.senses.features))
        return self.head(hidden).unflatten(1, (self.members, -1))[rows, index], hidden
