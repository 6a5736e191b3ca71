"""Networks, losses, replay and algorithms."""

from .algorithms.base import Algorithm, AlgorithmSettings
from .algorithms.distribution import Distribution
from .algorithms.dqn import DQN, DQNSettings
from .algorithms.ippo import IPPO
from .algorithms.iql import IQL, IQLSettings
from .algorithms.losses import lambda_returns
from .algorithms.mappo import MAPPO
from .algorithms.ppo import PPO, PPOSettings
from .algorithms.qmix import QMIX
from .algorithms.vdn import VDN
from .models.communication import Attention, Comm, CommNet, IC3Net, TarMAC
from .models.networks import NetworkSettings, build_network
from .replay import Batch, Replay, join

__all__ = [
    "DQN",
    "IPPO",
    "IQL",
    "MAPPO",
    "PPO",
    "QMIX",
    "VDN",
    "Algorithm",
    "AlgorithmSettings",
    "Attention",
    "Batch",
    "Comm",
    "CommNet",
    "DQNSettings",
    "Distribution",
    "IC3Net",
    "IQLSettings",
    "NetworkSettings",
    "PPOSettings",
    "Replay",
    "TarMAC",
    "build_network",
    "join",
    "lambda_returns",
]
