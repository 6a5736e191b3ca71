"""Networks, losses, replay and learners."""

from .comm import Comm
from .dqn import DQN, DQNSettings
from .learner import Learner
from .networks import NetworkSettings, build_network
from .ppo import PPO, PPOSettings
from .replay import Batch, Replay, join

__all__ = [
    "DQN",
    "PPO",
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
