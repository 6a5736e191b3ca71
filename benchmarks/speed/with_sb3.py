"""Stable-Baselines3's DQN. Its CPU-seconds are those of the whole process, as agentctl's are."""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.wrappers import TransformReward
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from work import CARTPOLE_STEPS, answer

sys.path.append(str(Path(__file__).parents[2]))  # For `envs`, which needs no torch or ZeroMQ.
from envs.border.env import BorderEnv
from envs.border.game import Border, Rules, starts
from envs.border.solver import optimal_return
from envs.episodes import play, tally

COMMON = {"batch_size": 64, "train_freq": 1, "learning_starts": 64, "device": "cpu"}
MOST_STEPS = 60_000


class Convolutions(BaseFeaturesExtractor):
    def __init__(self, observation_space: Any) -> None:
        super().__init__(observation_space, 32 * 5 * 5)
        blocks = [
            (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
            for a, b in [(3, 16), (16, 32)]
        ]
        self.layers = nn.Sequential(*blocks[0], *blocks[1], nn.Flatten())
        self.to(memory_format=torch.channels_last)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.layers(image)


def share_of_optimum(model: DQN) -> float:
    games = Border(len(cells := starts()), np.random.default_rng(0), Rules(), cells)

    def act(step: Any, _: Any) -> np.ndarray:
        return model.predict(step.observation[:, 0], deterministic=True)[0][:, None]

    return tally([play(games, act)]).returns.mean() / optimal_return(9)


def border() -> float:
    """To its first 99%, or to `MOST_STEPS`, without the time of the evaluations."""
    env = make_vec_env(lambda: TransformReward(BorderEnv(), lambda r: r / 100), 8)
    network = {"features_extractor_class": Convolutions, "net_arch": [64]}
    tuned = {"gamma": 0.95, "learning_rate": 1e-3, "target_update_interval": 400}
    tuned |= {"buffer_size": 20_000, "exploration_fraction": 0.1, "exploration_final_eps": 0.1}
    model, evaluating = DQN("CnnPolicy", env, policy_kwargs=network, **tuned, **COMMON), 0.0

    def goes_on(*_: Any) -> bool:
        nonlocal evaluating
        if model.num_timesteps % 400:
            return True
        began = time.process_time()
        share = share_of_optimum(model)
        evaluating += time.process_time() - began
        return bool(share < 0.99)

    model.learn(MOST_STEPS, goes_on)
    return time.process_time() - evaluating


def cartpole() -> float:
    DQN("MlpPolicy", make_vec_env("CartPole-v1", 8), **COMMON).learn(CARTPOLE_STEPS)
    return CARTPOLE_STEPS / time.process_time()


if __name__ == "__main__":
    torch.set_num_threads(1)
    answer(lambda name: {"border": border, "cartpole": cartpole}[name]())
