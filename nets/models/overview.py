"""What a central critic or a mixer reads. No member sees it."""

from typing import override

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from .encoders import SpaceEncoder
from .team import Decision, TeamNet


class Overview(nn.Module):
    """The game's state if it has one, and else all observations. Then who is alive, and the time.

    The state is standardised by the first batch.
    """

    is_fitted: Tensor

    def __init__(self, net: TeamNet) -> None:
        super().__init__()
        size = net.senses.state_size
        self.state = SpaceEncoder(spaces.Box(-np.inf, np.inf, (size,))) if size else None
        self.register_buffer("is_fitted", torch.tensor(False))
        self.width = (size or net.members * net.senses.features) + net.members + 1

    @override
    def forward(self, decision: Decision, state: Tensor) -> Tensor:
        """[G, T, width]"""
        if self.state and not self.is_fitted:
            self.state.fit(state.flatten(0, 1).cpu().numpy())
            self.is_fitted.fill_(True)
        game = self.state(state) if self.state else decision.inputs.flatten(2)
        return torch.cat([game, decision.alive, elapsed(decision)[:, :, 0]], dim=2)


def elapsed(decision: Decision) -> Tensor:
    """[G, T, N, 1]. Many games end at a time limit that their observations do not show."""
    return (decision.clock.float() / 25).asinh().unsqueeze(3)
