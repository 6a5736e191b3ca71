"""One member's network, with the talk in the middle of it. Shapes: R rows, N members."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...envs.spaces import ALIVE, CLOCK, INDEX
from ..algorithms.losses import FORBIDDEN
from .communication import Comm
from .member_encoders import MemberEncoder
from .memory import Gru
from .networks import mlp
from .wire import Code, Gate


class Layers(NamedTuple):
    """What a member's network is built from."""

    comm: Comm
    encoder: list[int]
    hidden: int
    has_memory: bool = False
    own_encoder: nn.Module | None = None
    first_log_std: float = 0.0
    rounds: int = 1
    bits: int | None = None
    has_gate: bool = False


class Encoding(NamedTuple):
    inputs: Tensor
    """The view as the encoder got it."""
    f: Tensor
    memory: Tensor


class Speech(NamedTuple):
    message: Tensor
    """As it crosses the wire."""
    sent: Tensor
    gate: Tensor
    """What decided `sent`. If it has a gradient, it learns."""


class Choice(NamedTuple):
    outputs: Tensor
    """Q-values or logits, and means and log standard deviations, as `Heads` lays them out."""
    hidden: Tensor
    memory: Tensor


class MemberNet(nn.Module):
    """A step is `encode`, then `speak` and `listen` with the wire between, and then `decide`.

    Each further round of talk begins with `revise`.

    With memory, there is a GRU on each side of the talk, so that a member can say what it saw
    earlier and remember what it was told. A recurrent `Comm` has one that does both.
    Methods take the whole `memory` [games, members, M], and return their own part.
    """

    def __init__(self, inputs: MemberEncoder, layers: Layers) -> None:
        super().__init__()
        comm, encoder, hidden, has_memory, own_encoder, *_ = layers
        self.senses = inputs  # Stored weights have this name, as the setting does.
        self.comm, self.members, self.heads = comm, len(inputs.members), inputs.members.heads
        comm.located, comm.rounds = inputs.located, layers.rounds
        size, context, has_gate = 0, 0, layers.has_gate
        if comm.raw:
            self.trunk = mlp(self.members * inputs.features, *encoder, hidden)
        else:
            self.encoder = mlp(inputs.features, *encoder) if own_encoder is None else own_encoder
            f = torch.zeros(1, comm.features)
            message, gate = comm.transmit(f)
            has_gate = has_gate and not gate.requires_grad  # Then it has its own.
            messages = message.unsqueeze(1).repeat(1, self.members, 1)
            heard, size = torch.ones(1, self.members, dtype=torch.bool), messages.shape[2]
            context = comm.receive(f, messages, heard).shape[1]
            self.trunk = mlp(comm.features + context, hidden)
        self.head = nn.Linear(hidden, inputs.outputs * (self.members if comm.raw else 1))
        has_memory = has_memory and not comm.memory_size
        self.speaking_memory = encoder[-1] * (has_memory and not comm.raw and not comm.silent)
        self.memory_size = comm.memory_size + self.speaking_memory + hidden * has_memory
        self.before_speaking = Gru(self.speaking_memory) if self.speaking_memory else None
        self.before_deciding = Gru(hidden) if has_memory else None
        if self.heads.numbers:
            shape = self.members, self.heads.numbers
            self.log_std = nn.Parameter(torch.full(shape, layers.first_log_std))
        self.gate = Gate(comm.features) if has_gate else None
        self.code = Code(size, layers.bits) if layers.bits else None
        self.message_size = layers.bits or size
        self.reviser: Any = None
        if comm.memory_size and type(comm).remember is Comm.remember:
            self.reviser = nn.GRUCell(comm.features - comm.memory_size + context, comm.memory_size)
        elif layers.rounds > 1 and not comm.memory_size:
            self.reviser = nn.Linear(comm.features + context, comm.features - comm.located)

    def encode(self, view: Tensor, memory: Tensor) -> Encoding:
        """From views [R, width]."""
        inputs = self.senses(view)
        remembered = inputs[:, :0]
        if self.comm.raw:
            return Encoding(inputs, view, remembered)
        f = self.encoder(inputs)
        if self.before_speaking:
            remembered = self.before_speaking(f, view, memory[..., : self.speaking_memory])
            f = f + remembered
        if located := self.senses.located:
            f = torch.cat([f, inputs[:, -located:].to(f.dtype)], dim=1)
        if size := self.comm.memory_size:
            f = torch.cat([memory[..., :size].flatten(0, 1) * (view[:, CLOCK, None] > 0), f], dim=1)
        return Encoding(inputs, f, remembered)

    def speak(self, f: Tensor, luck: Tensor, round_: int) -> Speech:
        self.comm.round = round_
        message, gate = self.comm.transmit(f)
        sent = (gate := gate.reshape(len(f))) > 0
        if self.gate:
            chance, opens = self.gate(f, luck)
            gate, sent = chance * sent, opens & sent
        return Speech(self.code(message) if self.code else message, sent, gate)

    def read(self, messages: Tensor, heard: Tensor) -> Tensor:
        """Messages [R, N, ...] from the wire, as the `Comm` takes them."""
        return self.code.read(messages) * heard.unsqueeze(2) if self.code else messages

    def listen(self, f: Tensor, messages: Tensor, heard: Tensor, round_: int) -> Tensor:
        self.comm.round = round_
        return self.comm.receive(f, self.read(messages, heard), heard)

    def revise(self, f: Tensor, context: Tensor) -> Tensor:
        """`f`, once it has taken in what was heard."""
        if size := self.comm.memory_size:
            memory, features = f[:, :size], f[:, size:]
            if self.reviser:
                memory = self.reviser(torch.cat([features, context], dim=1).float(), memory)
            return torch.cat(
                [memory if self.reviser else self.comm.remember(f, context), features], 1
            )
        change = self.reviser(torch.cat([f, context], dim=1)).tanh()
        return f + nn.functional.pad(change, (0, self.comm.located))

    def decide(self, view: Tensor, f: Tensor, context: Tensor, memory: Tensor) -> Choice:
        size = self.comm.memory_size
        f = self.revise(f, context) if size else f
        x = self._in_order(context, view) if self.comm.raw else torch.cat([f, context], dim=1)
        hidden = self.trunk(x)
        remembered = f[:, :size] * (view[:, ALIVE, None] > 0) if size else hidden[:, :0]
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
