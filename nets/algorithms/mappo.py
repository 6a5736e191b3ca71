"""MAPPO (Yu et al., 2022): PPO for each member, with a critic that sees the whole game."""

from typing import override

from torch import nn

from ..models.critics import CentralCritic, PooledCritic
from ..models.team import TeamNet
from .ppo import PPO, PPOSettings


class MAPPO(PPO):
    """The critic reads the paper's agent-specific state: the game's, and the member's own view."""

    @override
    def make_critic(self, net: TeamNet, settings: PPOSettings) -> nn.Module:
        self.needs_shared_reward = settings.share_trunk
        return PooledCritic(net) if settings.share_trunk else CentralCritic(net)
