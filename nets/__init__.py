"""Networks, losses, replay and learners."""

from .algorithms.base import Learner
from .algorithms.dqn import DQN, DQNSettings
from .algorithms.ppo import PPO, PPOSettings
from .models.communication import Attention, Comm
from .models.networks import NetworkSettings, build_network
from .replay import Batch, Replay, join

__all__ = [
    "DQN",
    "PPO",
    "Attention",
    "Batch",
    "Comm",
    "DQNSettings",
    "Learner",
    "NetworkSettings",
    "PPOSettings",
    "Replay",
    "build_network",
    "join",
]
