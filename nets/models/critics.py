"""Critics. Each maps a team's `Decision` and the game's state [G, T, S] to values [G, T, ...]."""

from typing import override

import torch
from torch import Tensor, nn

from .networks import mlp
from .overview import Overview, elapsed
from .team import Decision, TeamNet


class Critic(nn.Module):
    """A subclass says what it reads."""

    def __init__(self, inputs: int, values: int) -> None:
        super().__init__()
        self.layers, self.value = mlp(inputs, 128, 64), nn.Linear(64, values)

    def read(self, decision: Decision, state: Tensor) -> Tensor:
        raise NotImplementedError

    def start_at_zero(self) -> None:
        """Where rewards are rare, its first random values would be all that the policy follows."""
        for parameter in self.value.parameters():
            nn.init.zeros_(parameter)

    @override
    def forward(self, decision: Decision, state: Tensor) -> Tensor:
        hidden = self.layers(self.read(decision, state))
        with torch.autocast(hidden.device.type, enabled=False):  # Advantages are small differences.
            return self.value(hidden.float()).flatten(2)


class PooledCritic(Critic):
    """The team's one value, from the mean of its members' hidden layers and the state."""

    def __init__(self, net: TeamNet) -> None:
        super().__init__(net.head.in_features + net.senses.state_size, 1)

    @override
    def read(self, decision: Decision, state: Tensor) -> Tensor:
        pooled = _pooled(decision)
        return torch.cat([pooled, state.to(pooled.dtype)], dim=2)


class CentralCritic(Critic):
    """Each member's value, from an overview of the game and what the members remember."""

    def __init__(self, net: TeamNet) -> None:
        overview, remembered = Overview(net), net.head.in_features * bool(net.memory_size)
        super().__init__(overview.width + remembered, net.members)
        self.overview, self._has_memory = overview, bool(remembered)
        self.start_at_zero()

    @override
    def read(self, decision: Decision, state: Tensor) -> Tensor:
        game = self.overview(decision, state)
        return torch.cat([game, _pooled(decision).detach()], dim=2) if self._has_memory else game


class LocalCritic(Critic):
    """Each member's value, from only what that member has seen and heard."""

    def __init__(self, net: TeamNet, share_trunk: bool) -> None:
        super().__init__(net.senses.features + net.head.in_features + 2, 1)
        self._share_trunk = share_trunk
        self.start_at_zero()

    @override
    def read(self, decision: Decision, state: Tensor) -> Tensor:
        hidden = decision.hidden if self._share_trunk else decision.hidden.detach()
        alive = decision.alive.unsqueeze(3)
        return torch.cat([decision.inputs, hidden * alive, alive, elapsed(decision)], dim=3)


def _pooled(decision: Decision) -> Tensor:
    shares = decision.alive.unsqueeze(3) / decision.alive.shape[2]
    return (decision.hidden * shares.to(decision.hidden.dtype)).sum(dim=2)
