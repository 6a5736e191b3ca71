"""One member's network, in two halves with the talk between them. Shapes: R rows, N members."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...envs.spaces import INDEX
from ..algorithms.losses import FORBIDDEN
from .communication import Comm
from .member_encoders import MemberEncoder
from .memory import Gru
from .networks import mlp


class Layers(NamedTuple):
    """What a member's network is built from."""

    comm: Comm
    encoder: list[int]
    hidden: int
    has_memory: bool = False
    own_encoder: nn.Module | None = None
    first_log_std: float = 0.0


class Speech(NamedTuple):
    inputs: Tensor
    """The view as the encoder got it."""
    f: Tensor
    message: Tensor
    sent: Tensor
    memory: Tensor


class Choice(NamedTuple):
    outputs: Tensor
    """Q-values or logits, and means and log standard deviations, as `Heads` lays them out."""
    hidden: Tensor
    memory: Tensor


class MemberNet(nn.Module):
    """A controller calls `speak` and `decide`, with the wire between.

    With memory, each half has a GRU, so that a member can say what it saw earlier and remember
    what it was told. Both take the whole `memory` [games, members, M], and return their own part.
    """

    def __init__(self, inputs: MemberEncoder, layers: Layers) -> None:
        super().__init__()
        comm, encoder, hidden, has_memory, own_encoder, first_log_std = layers
        self.senses = inputs  # Stored weights have this name, as the setting does.
        self.comm, self.members, self.heads = comm, len(inputs.members), inputs.members.heads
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
        self.speaking_memory = encoder[-1] * (has_memory and not comm.raw and not comm.silent)
        self.memory_size = self.speaking_memory + hidden * has_memory
        self.before_speaking = Gru(self.speaking_memory) if self.speaking_memory else None
        self.before_deciding = Gru(hidden) if has_memory else None
        if self.heads.numbers:
            self.log_std = nn.Parameter(
                torch.full((self.members, self.heads.numbers), first_log_std)
            )

    def speak(self, view: Tensor, memory: Tensor) -> Speech:
        """From views [R, width]."""
        inputs = f = self.senses(view)
        remembered = inputs[:, :0]
        if not self.comm.raw:
            f = self.encoder(inputs)
            if self.before_speaking:
                remembered = self.before_speaking(f, view, memory[..., : self.speaking_memory])
                f = f + remembered
            if located := self.senses.located:
                f = torch.cat([f, inputs[:, -located:].to(f.dtype)], dim=1)
        message, gate = self.comm.transmit(f := view if self.comm.raw else f)
        return Speech(inputs, f, message, gate.reshape(len(f)) > 0, remembered)

    def decide(
        self, view: Tensor, f: Tensor, messages: Tensor, heard: Tensor, memory: Tensor
    ) -> Choice:
        context = self.comm.receive(f, messages, heard)
        x = self._in_order(context, view) if self.comm.raw else torch.cat([f, context], dim=1)
        hidden = self.trunk(x)
        remembered = hidden[:, :0]
        if self.before_deciding:
            remembered = self.before_deciding(hidden, view, memory[..., self.speaking_memory :])
            hidden = hidden + remembered
        outputs = self.head(hidden)
        if self.comm.raw:
            rows = torch.arange(len(view), device=view.device)
            outputs = outputs.unflatten(1, (self.members, -1))[rows, view[:, INDEX].long()]
        outputs = self.senses.actions(outputs.float(), view)
        if numbers := self.heads.numbers:
            outputs = torch.cat([outputs[:, :-numbers], self.log_std[view[:, INDEX].long()]], dim=1)
        outputs = outputs.masked_fill(~self.senses.members.allowed(view), FORBIDDEN)
        return Choice(outputs, hidden, remembered)

    def _in_order(self, views: Tensor, own: Tensor) -> Tensor:
        """Everyone's features in the team's order, from views [R, N, width] in cyclic order."""
        rows = torch.arange(len(views), device=views.device).unsqueeze(1)
        order = torch.arange(self.members, device=views.device) - own[:, INDEX, None].long()
        features = self.senses(views[rows, order % self.members].flatten(0, 1))
        return features.view(len(views), self.members * self.senses.features)
