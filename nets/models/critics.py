"""Critics. Each maps a team's `Decision` and the game's state [G, T, S] to values [G, T, ...]."""

from typing import override

import torch
from torch import Tensor, nn

from .networks import mlp
from .overview import Overview, elapsed
from .team import Decision, TeamNet

_WIDTH = 128
_GAME_PACE = 0.3  # The overview has the most numbers, so it is the first to be overfitted.


class Critic(nn.Module):
    """A subclass says what it reads."""

    def __init__(self, inputs: int, values: int) -> None:
        super().__init__()
        self.layers, self.value = mlp(inputs, _WIDTH, 64), nn.Linear(64, values)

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
        shares = decision.alive.unsqueeze(3) / decision.alive.shape[2]
        pooled = (decision.hidden * shares.to(decision.hidden.dtype)).sum(dim=2)
        return torch.cat([pooled, state.to(pooled.dtype)], dim=2)


class CentralCritic(Critic):
    """Each member's value, from what it sees and remembers and from an overview of the game.

    The first layer has a part for each, so that the overview is read once for all members.
    """

    def __init__(self, net: TeamNet) -> None:
        super().__init__(_WIDTH, 1)
        self.overview, self._has_memory = Overview(net), bool(net.memory_size)
        self.own = nn.Linear(net.senses.features + net.head.in_features * self._has_memory, _WIDTH)
        self.game = nn.Linear(self.overview.width, _WIDTH, bias=False)
        self.start_at_zero()

    @override
    def read(self, decision: Decision, state: Tensor) -> Tensor:
        own = decision.inputs
        own = torch.cat([own, decision.hidden.detach()], dim=3) if self._has_memory else own
        game = self.game(self.overview(decision, state)) * _GAME_PACE
        return (self.own(own) + game.unsqueeze(2)).relu()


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
