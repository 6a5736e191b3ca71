"""Networks, losses, replay and learners."""

from .dqn import DQN, DQNSettings
from .networks import NetworkSettings, build_network
from .replay import Batch, Replay, join

__all__ = ["DQN", "Batch", "DQNSettings", "NetworkSettings", "Replay", "build_network", "join"]
