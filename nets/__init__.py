"""Networks, losses, replay and algorithms."""

from .algorithms.base import Algorithm
from .algorithms.dqn import DQN, DQNSettings
from .algorithms.ppo import PPO, PPOSettings
from .models.communication import Attention, Comm
from .models.networks import NetworkSettings, build_network
from .replay import Batch, Replay, join

__all__ = [
    "DQN",
    "PPO",
    "Algorithm",
    "Attention",
    "Batch",
    "Comm",
    "DQNSettings",
    "NetworkSettings",
    "PPOSettings",
    "Replay",
    "build_network",
    "join",
]
