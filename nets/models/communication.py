"""How team-mates talk. Shapes: B receivers, N senders, F features, D the size of a message."""

import math
from typing import override

import torch
from torch import Tensor, nn


class Comm(nn.Module):
    """What to say, and what to make of what was heard. Controllers and trainer call the same two.

    `messages[:, 0]` is the receiver's own, which it always hears. The others follow in cyclic
    order, and one that was not heard is all zeros.
    """

    silent = False
    """It never sends, so nobody waits for it."""
    raw = False
    """Its `f` is the raw observation, and its context is everyone's."""
    gated = False
    """The network adds a gate that learns, as it does for any model under a cost of talking."""
    recurrent = False
    """With memory, `f` begins with a state that has also taken in what was heard before."""

    # The network sets these.
    located = 0
    """This many of the last features are the agent's position."""
    memory_size = 0
    """This many of the first features are the state, if it is recurrent and has memory."""
    round, rounds = 0, 1
    """Which of a step's rounds of talk this is, from 0, and how many there are."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.features = features

    def transmit(self, f: Tensor) -> tuple[Tensor, Tensor]:
        """Features [B, F] to a message [B, D] and a gate [B]. A gate of 0 or less sends nothing.

        A gate that has a gradient learns, as if it were a factor on the message.
        """
        return f, torch.ones(len(f), dtype=torch.bool, device=f.device)

    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        """Features [B, F], messages [B, N, D] and `heard` [B, N], to a context [B, C]."""
        raise NotImplementedError

    def remember(self, f: Tensor, context: Tensor) -> Tensor:
        """The state [B, memory_size] after a round. Unless this is overridden, a GRU makes it."""
        raise NotImplementedError

    def auxiliary_loss(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        """[B], for each round. The learner adds its mean over the living members to its loss."""
        raise NotImplementedError

    def attention(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        """The weight of each sender, [B, heads, N]. This one is equal among the others heard."""
        others = heard.index_fill(1, heard.new_zeros(1, dtype=torch.long), False).to(f.dtype)
        return (others / others.sum(dim=1, keepdim=True).clamp(min=1)).unsqueeze(1)

    def mix(self, weights: Tensor, f: Tensor, theirs: Tensor) -> Tensor:
        """Each head's weighted sum of features [B, N, F], with positions made relative."""
        mixed = (weights.to(theirs.dtype).unsqueeze(3) * theirs.unsqueeze(1)).sum(dim=2)
        if self.located:
            origin = nn.functional.pad(
                f[:, None, -self.located :], (self.features - self.located, 0)
            )
            mixed = mixed - origin * weights.sum(dim=2, keepdim=True).to(origin.dtype)
        return mixed.flatten(1)


class Attention(Comm):
    """Choi, Lee and Zhang: a_ij = softmax_j(R_i · T_j), and C_i = Σ_j a_ij F_j, with j = i too.

    R and T each have a hidden layer. If they are `linear`, they have none and their product is
    scaled as in a Transformer, so that the weights do not harden so early.
    """

    def __init__(self, features: int, heads: int = 1, keys: int = 16, linear: bool = False) -> None:
        super().__init__(features)
        self.heads, self.keys, self._linear = heads, keys, linear
        self.receiver, self.transmitter = (
            nn.Linear(features, heads * keys)
            if linear
            else nn.Sequential(nn.Linear(features, 32), nn.ReLU(), nn.Linear(32, heads * keys))
            for _ in range(2)
        )

    @override
    def transmit(self, f: Tensor) -> tuple[Tensor, Tensor]:
        _, gate = super().transmit(f)
        return torch.cat([self.transmitter(f), f], dim=1), gate

    @override
    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        transmitters, features = messages.split([self.heads * self.keys, self.features], dim=2)
        return self.mix(self.attention(f, transmitters, heard), f, features)

    @override
    def attention(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        t = messages[..., : self.heads * self.keys].unflatten(2, (self.heads, self.keys))
        r = self.receiver(f).unflatten(1, (1, self.heads, self.keys))
        r = r / self.keys**0.5 if self._linear else r
        scores = (r * t).sum(dim=3).transpose(1, 2)
        return scores.masked_fill(~heard.unsqueeze(1), -math.inf).softmax(dim=2)


class CommNet(Comm):
    """Sukhbaatar, Szlam and Fergus: the mean of the others' features."""

    @override
    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        return self.mix(self.attention(f, messages, heard), f, messages)


class TarMAC(Comm):
    """Das et al. (2019): a receiver's query is matched with each message's signature, its own too.

    It departs from the paper in hearing a message within the step in which it is sent.
    """

    recurrent = True

    def __init__(self, features: int, keys: int = 16, values: int = 32) -> None:
        super().__init__(features)
        self.keys = keys
        self.query, self.say = nn.Linear(features, keys), nn.Linear(features, keys + values)

    @override
    def transmit(self, f: Tensor) -> tuple[Tensor, Tensor]:
        return self.say(f), super().transmit(f)[1]

    @override
    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        weights = self.attention(f, messages, heard).transpose(1, 2).to(messages.dtype)
        return (weights * messages[..., self.keys :]).sum(dim=1)

    @override
    def attention(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        scores = (self.query(f).unsqueeze(1) * messages[..., : self.keys]).sum(dim=2)
        return (scores / self.keys**0.5).masked_fill(~heard, -math.inf).softmax(1).unsqueeze(1)


class IC3Net(CommNet):
    """Singh, Jain and Sukhbaatar (2019): CommNet, in which each member chooses when to speak.

    It departs from the paper as `TarMAC` does, and has a GRU for its LSTM. Its gate learns from
    the team's advantage and not its own, and also from the listeners' gradient.
    """

    gated = recurrent = True

    def __init__(self, features: int) -> None:
        super().__init__(features)
        self.transform = nn.Linear(features, features)

    @override
    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        return self.transform(super().receive(f, messages, heard))


class Silence(Comm):
    silent = True

    @override
    def transmit(self, f: Tensor) -> tuple[Tensor, Tensor]:
        return f[:, :0], ~super().transmit(f)[1]

    @override
    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        return f[:, :0]


class Concat(Comm):
    """Raw observations travel, and one network maps them all to everyone's outputs."""

    raw = True

    @override
    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        return messages
