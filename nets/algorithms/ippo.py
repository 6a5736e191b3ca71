"""IPPO (de Witt et al., 2020): PPO for each member, with a critic that sees no more than it."""

from typing import override

from torch import nn

from ..models.critics import LocalCritic
from ..models.team import TeamNet
from .ppo import PPO, PPOSettings


class IPPO(PPO):
    """PPO in which each member's critic reads only what that member has seen and heard."""

    @override
    def make_critic(self, net: TeamNet, settings: PPOSettings) -> nn.Module:
        return LocalCritic(net, settings.share_trunk)
