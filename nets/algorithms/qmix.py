"""QMIX (Rashid et al., 2018): the team's Q-value rises with each member's, as the state decides."""

import copy
from typing import override

from torch import Tensor, nn

from ..models.overview import Overview
from ..models.team import Decision, TeamNet
from .iql import IQL, IQLSettings

_WIDTH, _HYPER = 32, 64  # The sizes of the paper's journal version.


def monotonic_mix(q: Tensor, w1: Tensor, b1: Tensor, w2: Tensor, b2: Tensor) -> Tensor:
    """From q [..., N], w1 [..., N, E], b1 and w2 [..., E], and b2 [..., 1], to [..., 1]."""
    hidden = nn.functional.elu((q.unsqueeze(-1) * w1.abs()).sum(dim=-2) + b1)
    return (hidden * w2.abs()).sum(dim=-1, keepdim=True) + b2


class Mixer(nn.Module):
    """Hypernetworks, which make the weights of the mix from an overview of the game."""

    def __init__(self, game: int, members: int) -> None:
        super().__init__()
        self.w1, self.w2 = (
            _two_layers(game, _HYPER, members * _WIDTH),
            _two_layers(game, _HYPER, _WIDTH),
        )
        self.b1, self.b2 = nn.Linear(game, _WIDTH), _two_layers(game, _WIDTH, 1)

    @override
    def forward(self, q: Tensor, game: Tensor) -> Tensor:
        w1 = self.w1(game).unflatten(-1, (-1, _WIDTH))
        return monotonic_mix(q, w1, self.b1(game), self.w2(game), self.b2(game))


class QMIX(IQL):
    """The team's value is a mix of its members' Q-values that never falls when one rises."""

    needs_shared_reward = True
    PARTS = (*IQL.PARTS, "overview", "mixer", "target_mixer")

    def __init__(self, net: TeamNet, settings: IQLSettings, device: str) -> None:
        self.overview = Overview(net).to(device)
        self.mixer = Mixer(self.overview.width, net.members).to(device)
        self.target_mixer = copy.deepcopy(self.mixer).requires_grad_(False)
        super().__init__(net, settings, device, also_train=self.mixer)

    @override
    def mix(self, q: Tensor, decision: Decision, state: Tensor, is_target: bool) -> Tensor:
        return (self.target_mixer if is_target else self.mixer)(q, self.overview(decision, state))

    @override
    def copy_to_target(self, share: float) -> None:
        super().copy_to_target(share)
        self.pull(self.target_mixer, share, self.mixer)


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
