"""Ways to communicate, as users write them."""

import torch
from torch import nn

from agentctl.nets import Attention, Comm


class Muted(Attention):
    def transmit(self, f):
        message, gate = super().transmit(f)
        return message, ~gate


class Choosy(Comm):
    """A straight-through gate, and a mean that leaves out the silent."""

    first_urge = 1

    def __init__(self, features):
        super().__init__(features)
        self.say, self.urge = nn.Linear(features, 4), nn.Linear(features, 1)
        nn.init.constant_(self.urge.bias, self.first_urge)

    def transmit(self, f):
        chance = self.urge(f).sigmoid()
        gate = (chance > 0.5).float() + (chance - chance.detach())
        return self.say(f) * gate, gate[:, 0]

    def receive(self, f, messages, heard):
        return (messages * heard[..., None])[:, 1:].mean(dim=1)


class Shy(Choosy):
    first_urge = -4


class Relay(Comm):
    """It says what it remembers, which is what it has heard, and has a loss and an idle layer."""

    recurrent = True

    def __init__(self, features):
        super().__init__(features)
        self.say = nn.ModuleList(nn.Linear(features, 6) for _ in range(2))
        self.keep, self.idle = nn.Linear(features + 6, features), nn.Linear(1, 1)
        self.target = nn.Parameter(torch.zeros(()))

    def transmit(self, f):
        return self.say[self.round](f), f[:, -1] >= 0

    def receive(self, f, messages, heard):
        return messages[:, 1:].sum(dim=1)

    def remember(self, f, context):
        return self.keep(torch.cat([f, context], dim=1))[:, : self.memory_size].tanh()

    def auxiliary_loss(self, f, messages, heard):
        return (self.target - 1).square().expand(len(f))
