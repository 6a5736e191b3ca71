"""A team that speaks only when it has something to say:

agentctl up combat --comm examples/gated.py:Gated
"""

import torch
from torch import Tensor, nn

from agentctl.nets import Comm


class Gated(Comm):
    """Each member learns when to send 16 numbers. A receiver takes the mean of what it hears."""

    def __init__(self, features: int) -> None:
        super().__init__(features)
        self.say = nn.Linear(features, 16)
        self.urge = nn.Linear(features, 1)

    def transmit(self, f: Tensor) -> tuple[Tensor, Tensor]:
        # The urge also scales the message, which is how the gate gets a gradient.
        urge = torch.sigmoid(self.urge(f) + 0.5)
        return self.say(f) * urge, urge[:, 0] > 0.5

    def receive(self, f: Tensor, messages: Tensor, heard: Tensor) -> Tensor:
        return messages.sum(dim=1) / heard.sum(dim=1, keepdim=True)
